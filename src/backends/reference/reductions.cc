// Operators that combine or order elements along axes.
#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "backends/reference/loops.h"
#include "base/strided_copy.h"
#include "graph/strided.h"

namespace oarlock::reference {
namespace {

// What combining no elements gives.
template <class T>
T neutral(Combine combine, DType dtype) {
  if (combine == Combine::kProduct) return T{1};
  if (combine != Combine::kMax && combine != Combine::kMin) return T{};
  if (dtype == DType::kBool) return combine == Combine::kMin ? T{1} : T{};
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_floating_point_v<T>)
    return combine == Combine::kMax ? -Limits::infinity() : Limits::infinity();
  return combine == Combine::kMax ? Limits::lowest() : Limits::max();
}

// Whether a sorts after b, with NaN last.
template <class T>
bool above(T a, T b) {
  return a > b || (a != a && b == b);
}

template <class Visitor>
void visit_ordered(DType dtype, const Visitor& visitor) {
  return is_float(dtype) ? visitor(double{}) : visitor(int64_t{});
}

}  // namespace

void compute(const core::Reduce& op, const Call& call) {
  const Tensor& input = call.inputs[0];
  const Tensor& output = call.outputs[0];
  if (output.size() == 0) return;
  Shape shape = input.shape();
  Shape strides = broadcast_strides(output.shape(), shape.size());
  merge_axes(shape, {&strides, 1});
  const int64_t length = shape.back();
  visit_wide(input.dtype(), [&]<class T>(T) {
    const std::vector<T> values = input.to_vector<T>();
    std::vector<T> results(output.size(), neutral<T>(op.combine, input.dtype()));
    for (int64_t start = 0; start < input.size(); start += length) {
      T* result = &results[strided_offset(start, shape, strides.data())];
      for (int64_t i = 0; i < length; ++i, result += strides.back()) {
        *result = combined(op.combine, *result, values[start + i]);
      }
    }
    const int64_t count = input.size() / output.size();
    if (op.combine == Combine::kMean && (count > 0 || !std::is_integral_v<T>)) {
      for (T& result : results)
        result /= static_cast<std::conditional_t<std::is_integral_v<T>, T, double>>(count);
    }
    store(results, output);
  });
}

void compute(const core::ArgReduce& op, const Call& call) {
  const AxisSplit split = split_at_axis(call.inputs[0].shape(), op.axis);
  auto* results = call.outputs[0].data<int64_t>();
  visit_ordered(call.inputs[0].dtype(), [&]<class T>(T) {
    const std::vector<T> values = call.inputs[0].to_vector<T>();
    for (int64_t i = 0; i < call.outputs[0].size(); ++i) {
      const T* line = &values[i / split.inner * split.extent * split.inner + i % split.inner];
      int64_t best = 0;
      for (int64_t j = 1; j < split.extent; ++j) {
        const T value = line[j * split.inner];
        const T leader = line[best * split.inner];
        if (leader == leader && (value != value || (op.largest ? value > leader : value < leader))) best = j;
      }
      results[i] = best;
    }
  });
}

void compute(const core::Scan& op, const Call& call) {
  const AxisSplit split = split_at_axis(call.inputs[0].shape(), op.axis);
  const int64_t slab = split.extent * split.inner;
  visit_wide(call.inputs[0].dtype(), [&]<class T>(T) {
    std::vector<T> values = call.inputs[0].to_vector<T>();
    for (int64_t start = 0; start < std::ssize(values); start += slab) {
      for (int64_t i = start + split.inner; i < start + slab; ++i) {
        values[i] = combined(op.combine, values[i - split.inner], values[i]);
      }
    }
    store(values, call.outputs[0]);
  });
}

void compute(const core::TopK& op, const Call& call) {
  if (call.outputs[0].size() == 0) return;
  const AxisSplit split = split_at_axis(call.inputs[0].shape(), op.axis);
  const int64_t k = call.outputs[0].shape()[op.axis];
  auto* indices = call.outputs[1].data<int64_t>();
  visit_ordered(call.inputs[0].dtype(), [&]<class T>(T) {
    using Entry = std::pair<T, int64_t>;
    const auto precedes = [&](const Entry& a, const Entry& b) {
      if (above(a.first, b.first)) return op.largest;
      return above(b.first, a.first) ? !op.largest : a.second < b.second;
    };
    const std::vector<T> values = call.inputs[0].to_vector<T>();
    std::vector<T> results(call.outputs[0].size());
    std::vector<Entry> line(split.extent);
    for (int64_t i = 0; i < split.outer * split.inner; ++i) {
      const auto place = [&](int64_t extent, int64_t j) {
        return (i / split.inner * extent + j) * split.inner + i % split.inner;
      };
      const T* first = &values[place(split.extent, 0)];
      for (int64_t j = 0; j < split.extent; ++j) line[j] = {first[j * split.inner], j};
      // A heap wins only while few elements are kept.
      if (k * 8 < split.extent) {
        std::partial_sort(line.begin(), line.begin() + k, line.end(), precedes);
      } else {
        std::sort(line.begin(), line.end(), precedes);
      }
      for (int64_t j = 0; j < k; ++j) std::tie(results[place(k, j)], indices[place(k, j)]) = line[j];
    }
    store(results, call.outputs[0]);
  });
}

void compute(const core::Scatter& op, const Call& call) {
  const Tensor& output = call.outputs[0];
  const Tensor& updates = call.inputs[2];
  const std::span<const int64_t> indices = call.inputs[1].elements<int64_t>();
  check_indices(indices, output.dim(0));
  const int64_t width = split_at_axis(output.shape(), 0).inner;
  if (op.combine == Combine::kReplace) {
    output.assign(call.inputs[0]);
    const int64_t row = width * size_of(output.dtype());
    for (int64_t i = 0; row > 0 && i < std::ssize(indices); ++i) {
      std::memcpy(output.bytes() + indices[i] * row, updates.bytes() + i * row, row);
    }
    return;
  }
  visit_wide(output.dtype(), [&]<class T>(T) {
    std::vector<T> results = call.inputs[0].to_vector<T>();
    const std::vector<T> values = updates.to_vector<T>();
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      T* row = results.data() + indices[i] * width;
      for (int64_t j = 0; j < width; ++j) row[j] = combined(op.combine, row[j], values[i * width + j]);
    }
    store(results, output);
  });
}

}  // namespace oarlock::reference
