// Anakin's operators that only move elements.
#include <algorithm>

#include "operators/anakin/layer.h"

namespace oarlock {
namespace anakin {
namespace {

Value concatenate(const Op& op) {
  Values parts = operands(op);
  const int64_t axis = op.integer("axis", 1);
  const int rank = std::ranges::max(parts, {}, &Value::rank).rank();
  // Anakin 0.1 joins priors on axis 3, since they were [1, 1, 2, n] there.
  for (Value& part : parts) part = axis == 3 && rank == 3 ? unsqueeze(part, 0) : with_rank(part, rank);
  return concat(parts, axis);
}

Values cut(const Op& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", 1), count = op.output_count("out");
  Dims points = op.dims("slice_point", {});
  if (points.empty()) return split_evenly(x, axis, count);
  // A lone point is a step.
  if (points.size() == 1) {
    while (std::ssize(points) < count - 1) points.push_back(points.back() + points.front());
  }
  require(std::ssize(points) == count - 1, "the slice points {} do not make {} parts", points, count);
  points.push_back(x.dim(axis));
  Dims sizes;
  for (int64_t i = 0; i < count; ++i) sizes.push_back(i == 0 ? points[0] : points[i] - points[i - 1]);
  return split(x, axis, sizes);
}

Value reshape_to_dims(const Op& op) {
  Dims shape = op.dims("dims");
  require(std::ssize(shape) <= kMaxRank, "dims has {} values, and the limit is {}", shape.size(), kMaxRank);
  const Value x = with_rank(op.input("x"), static_cast<int>(shape.size()));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    shape[axis] = shape[axis] == 0 ? x.dim(axis) : max(shape[axis], -1);
  }
  return reshape(x, shape);
}

Value flatten_axes(const Op& op) {
  const Value x = op.input("x");
  if (!op.has("start_axis")) return with_rank(to_matrix(x, 1));
  return flatten(x, op.integer("start_axis"), op.integer("end_axis", -1));
}

Value permute(const Op& op) {
  const Axes order = op.integers("dims");
  return transpose(order.size() == 4 ? with_rank(op.input("x")) : op.input("x"), order);
}

Value pad_with_zeros(const Op& op) {
  Dims before{0}, after{0};
  for (const char* name : {"pad_c", "pad_h", "pad_w"}) {
    const Dims counts = op.dims(name);
    require(counts.size() == 2, "{} must be [before, after], not {}", name, counts);
    before.push_back(counts[0]);
    after.push_back(counts[1]);
  }
  return pad(with_rank(op.input("x")), before, after);
}

// To the height and width of the second input, and its channels too if `axis` is 1.
Value crop(const Op& op) {
  const Values inputs = operands(op, 2);
  Value x = inputs[0];
  const int first = x.axis(op.integer("axis", 2));
  Dims offsets = op.dims("cropping", {});
  if (offsets.size() <= 1) offsets = Dims(x.rank() - first, offsets.empty() ? 0 : offsets[0]);
  require(std::ssize(offsets) == x.rank() - first,
          "cropping {} needs one offset for each axis of {} from {} on", offsets, x.shape(), first);
  for (int axis = std::min(first, 2); axis < x.rank(); ++axis) {
    x = narrow(x, axis, axis < first ? 0 : offsets[axis - first], inputs[1].dim(axis));
  }
  return x;
}

Operand shuffle_channel(const Op& op) {
  return call_fluid({.type = "shuffle_channel",
                     .inputs = {{"X", with_rank(op.input("x"))}},
                     .attributes = {{"group", integer_attribute(op.integer("group"))}}})[0];
}

}  // namespace
}  // namespace anakin

void add_anakin_shape_operators(OperatorTable& table) {
  using namespace anakin;
  table.add("anakin:Concat", kSignature, concatenate);
  table.add("anakin:Slice", kSignature, cut);
  table.add("anakin:Reshape", kSignature, reshape_to_dims);
  table.add("anakin:Flatten", kSignature, flatten_axes);
  table.add("anakin:Permute", kSignature, permute);
  table.add("anakin:Pad", kSignature, pad_with_zeros);
  table.add("anakin:Crop", kSignature, crop);
  table.add("anakin:ShuffleChannel", kSignature, shuffle_channel);
}

}  // namespace oarlock
