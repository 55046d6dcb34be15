// The builder's indexing, reductions and sorting.
#include <algorithm>

#include "graph/builder.h"
#include "graph/node.h"

namespace oarlock {
namespace {

Value as_indices(const Value& indices) {
  require(is_integer(indices.dtype()), "indices must be integers, not {}", indices.dtype());
  return cast(indices, DType::kInt64);
}

void require_ordered(const Value& x) {
  if (is_complex(x.dtype())) unsupported("{} numbers have no order", x.dtype());
}

Value combinable(const Value& x, Combine combine) {
  if (combine == Combine::kMax || combine == Combine::kMin) require_ordered(x);
  return widen(x);
}

}  // namespace

Value wrap_indices(const Value& indices, Dim extent) {
  const auto wrap = [](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const auto limit = inputs[1].item<int64_t>();
    auto* wrapped = outputs[0].data<int64_t>();
    // A loop without a branch is vectorised. The sign bit is set by any index that is out of range.
    uint64_t signs = 0;
    for (const int64_t index : inputs[0].elements<int64_t>()) {
      const uint64_t place = index + static_cast<uint64_t>(limit & (index >> 63));
      signs |= place | (limit - 1 - place);
      *wrapped++ = static_cast<int64_t>(place);
    }
    if (static_cast<int64_t>(signs) >= 0) return;
    for (const int64_t index : inputs[0].elements<int64_t>()) {
      if (index < -limit || index >= limit)
        fail("the index {} is out of range for an axis of {}", index, limit);
    }
  };
  return host("wrap_indices", {as_indices(indices), scalar(extent, DType::kInt64)},
              TensorType{DType::kInt64, indices.shape()}, wrap);
}

Value gather(const Value& x, const Value& indices, int64_t axis) {
  Dims shape = x.shape();
  const auto place = shape.erase(shape.begin() + x.axis(axis));
  shape.insert(place, indices.shape().begin(), indices.shape().end());
  return make_value(core::Gather{x.axis(axis)}, {x, as_indices(indices)}, {x.dtype(), std::move(shape)});
}

Value scatter(const Value& x, const Value& indices, const Value& updates, Combine combine) {
  require(indices.rank() == 1 && x.rank() >= 1, "the indices {} do not list rows of {}", indices, x);
  const Value target = combinable(x, combine);
  Dims shape = x.shape();
  shape[0] = indices.dim(0);
  return make_value(core::Scatter{combine},
                    {target, as_indices(indices), broadcast_to(cast(updates, target.dtype()), shape)},
                    target.type());
}

Value flat_indices(const Values& indices, const Dims& shape) {
  require(indices.size() == shape.size(), "the shape {} needs {} indices, not {}", shape, shape.size(),
          indices.size());
  if (indices.empty()) return scalar(0, DType::kInt64);
  Value position = wrap_indices(indices[0], shape[0]);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    position = position * shape[axis] + wrap_indices(indices[axis], shape[axis]);
  }
  return position;
}

Value reduce(const Value& x, Combine combine, const Axes& axes, bool keep_dims) {
  if (axes.empty()) return x;
  std::vector<int> sorted;
  for (const int64_t axis : axes) sorted.push_back(x.axis(axis));
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const Value input = combinable(x, combine);
  Dims shape = x.shape();
  for (const int axis : sorted) shape[axis] = 1;
  Value result = make_value(core::Reduce{combine, sorted}, {input}, {input.dtype(), std::move(shape)});
  for (size_t i = sorted.size(); !keep_dims && i-- > 0;) result = squeeze(result, sorted[i]);
  return result;
}

Value sum(const Value& x, const Axes& axes, bool keep_dims) {
  return reduce(x, Combine::kSum, axes, keep_dims);
}
Value mean(const Value& x, const Axes& axes, bool keep_dims) {
  return reduce(x, Combine::kMean, axes, keep_dims);
}

Value arg_reduce(const Value& x, int64_t axis, bool largest, bool keep_dims) {
  require_ordered(x);
  require(x.dim(axis) > 0, "axis {} of {} is empty, so no element is the largest or the smallest", axis, x);
  Dims shape = x.shape();
  shape[x.axis(axis)] = 1;
  const Value result = make_value(core::ArgReduce{x.axis(axis), largest}, {widen(x)}, {DType::kInt64, shape});
  return keep_dims ? result : squeeze(result, axis);
}

Value scan(const Value& x, Combine combine, int64_t axis) {
  const Value input = combinable(x, combine);
  return make_value(core::Scan{combine, x.axis(axis)}, {input}, input.type());
}

Sorted top_k(const Value& x, int64_t axis, Dim k, bool largest) {
  require_ordered(x);
  require(k >= 0 && k <= x.dim(axis), "k = {} does not fit axis {} of {}", k, axis, x);
  const Value input = widen(x);
  Dims shape = x.shape();
  shape[x.axis(axis)] = k;
  const Values results = make_values(core::TopK{x.axis(axis), largest}, {input},
                                     {{input.dtype(), shape}, {DType::kInt64, shape}});
  return {results[0], results[1]};
}

}  // namespace oarlock
