// Operators that repeat elements: broadcasts and tilings.
#include <algorithm>

#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// An extent of -1 keeps the input's.
Value expand(const Op& op) {
  const Value x = op.input("x");
  Dims shape = op.dims("shape");
  for (int back = 1; back <= std::min<int64_t>(x.rank(), std::ssize(shape)); ++back) {
    Dim& extent = shape[shape.size() - back];
    if (extent == -1) extent = x.dim(-back);
  }
  return broadcast_to(x, shape);
}

Value expand_as(const Op& op) {
  return broadcast_to(op.input("x"), op.has_input("y") ? op.input("y").shape() : op.dims("target_shape"));
}

Value tile_operator(const Op& op) {
  const Dims repeats = op.dims("repeats");
  require(repeats.size() <= kMaxRank, "{} counts are past the limit of {} axes", repeats.size(), kMaxRank);
  const Value x = with_rank(op.input("x"), static_cast<int>(repeats.size()));
  return tile(x, joined(Dims(x.rank() - repeats.size(), 1), repeats));
}

Value tile_as(const Op& op) {
  const Value x = op.input("x");
  const Value target = op.input("target_tensor");
  require(x.rank() == target.rank(), "{} and its target {} must have as many axes", x, target);
  Dims repeats;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(x.dim(axis) > 0 && target.dim(axis) % x.dim(axis) == 0, "{} does not tile the shape {}", x,
            target.shape());
    repeats.push_back(target.dim(axis) / x.dim(axis));
  }
  return tile(x, repeats);
}

Values broadcast_together(Values tensors) {
  Dims shape;
  for (const Value& tensor : tensors) shape = broadcast_shape(shape, tensor.shape());
  for (Value& tensor : tensors) tensor = broadcast_to(tensor, shape);
  return tensors;
}

Values meshgrid(const Op& op) {
  Values lines = op.inputs("x");
  const auto rank = static_cast<int>(lines.size());
  for (int axis = 0; axis < rank; ++axis) {
    require(lines[axis].rank() <= 1, "a grid is made of vectors, not of {}", lines[axis]);
    lines[axis] = place_at(lines[axis], axis, rank);
  }
  return broadcast_together(lines);
}

Value repeat_interleave(const Op& op) {
  const Value x = op.input("x");
  const int axis = x.axis(op.integer("axis", 0));
  if (!op.has_input("repeats") || op.input("repeats").size() == 1) {
    Dims repeats(x.rank() + 1, 1);
    repeats[axis + 1] = op.dim("repeats");
    return flatten(tile(unsqueeze(x, axis + 1), repeats), axis, axis + 1);
  }
  const std::vector<int64_t> repeats = op.tensor("repeats").to_vector<int64_t>();
  require(x.dim(axis) == std::ssize(repeats), "{} counts do not match axis {} of {}", repeats.size(), axis,
          x);
  int64_t total = 0;
  for (const int64_t count : repeats) {
    require(count >= 0, "an element cannot be repeated {} times", count);
    total = checked_add(total, count);
  }
  const Tensor sources(DType::kInt64, {total});
  auto* next = sources.data<int64_t>();
  for (int64_t i = 0; i < std::ssize(repeats); ++i) next = std::fill_n(next, repeats[i], i);
  return gather(x, constant(sources), axis);
}

}  // namespace

void add_repeating_operators(OperatorTable& table) {
  table.add("expand_v2>expand", "x shape|expand_shapes_tensor -> out", expand);
  table.add("expand_as_v2>expand_as", "x y|target_tensor -> out", expand_as);
  table.add("tile", "x repeats|RepeatTimes|repeat_times_tensor -> out", tile_operator);
  table.add("expand>legacy_expand", "x repeats|ExpandTimes|expand_times_tensor -> out", tile_operator);
  table.add("expand_as>", "x -> out", tile_as);
  table.add("broadcast_tensors", "x -> out", [](const Op& op) { return broadcast_together(op.inputs("x")); });
  table.add("meshgrid", "x -> out", meshgrid);
  table.add("repeat_interleave>repeat_interleave,repeat_interleave_with_tensor_index",
            "x repeats|RepeatsTensor ; axis|dim -> out", repeat_interleave);
}

}  // namespace oarlock
