// Operators that add a border.
#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

enum class Border : uint8_t { kConstant, kReflect, kReplicate, kCircular };

Value repeated(const Value& x, int axis, Dim count) {
  Dims repeats(x.rank(), 1);
  repeats[axis] = count;
  return tile(x, repeats);
}

// Pads one axis with its own elements. The counts are not negative.
Value extended(const Value& x, int axis, Dim before, Dim after, Border border) {
  if (before == 0 && after == 0) return x;
  const Dim extent = x.dim(axis);
  require(extent > 0, "axis {} of {} is empty, so it has no elements to pad with", axis, x);
  if (border == Border::kReflect) {
    require(before < extent && after < extent, "axis {} of {} is too short to reflect {} and {} elements",
            axis, x, before, after);
    const Value head = narrow(x, axis, 1, before);
    const Value tail = narrow(x, axis, extent - 1 - after, after);
    return concat({flip(head, axis), x, flip(tail, axis)}, axis);
  }
  if (border == Border::kReplicate) {
    const Value first = narrow(x, axis, 0, 1);
    const Value last = narrow(x, axis, extent - 1, 1);
    return concat({repeated(first, axis, before), x, repeated(last, axis, after)}, axis);
  }
  return gather(x, (iota(before + extent + after) - before) % extent, axis);
}

// `paddings` holds a count before and a count after for each axis from `first_axis` on.
Value padded(const Op& op, Value x, const Dims& paddings, int first_axis, Border border) {
  Dims before(x.rank());
  Dims after(x.rank());
  for (int pair = 0; pair < std::ssize(paddings) / 2; ++pair) {
    const int axis = first_axis + pair;
    before[axis] = paddings[size_t{2} * pair];
    after[axis] = paddings[size_t{2} * pair + 1];
    if (border == Border::kConstant) continue;
    x = extended(x, axis, max(before[axis], 0), max(after[axis], 0), border);
    // Only a negative count, which crops, is left to do.
    before[axis] = min(before[axis], 0);
    after[axis] = min(after[axis], 0);
  }
  return pad(x, before, after, op.scalar("pad_value", x.dtype(), 0));
}

Value pad_operator(const Op& op) {
  const Value x = op.input("x");
  const Dims paddings = op.dims("paddings");
  require(std::ssize(paddings) == int64_t{2} * x.rank(), "{} needs two paddings for each axis, not {}", x,
          paddings);
  return padded(op, x, paddings, 0, Border::kConstant);
}

// Top, bottom, left, right.
Value pad2d(const Op& op) {
  const Value x = op.input("x");
  const Dims paddings = op.dims("paddings");
  require(x.rank() == 4 && paddings.size() == 4, "4 axes and 4 paddings are needed, not {} and {}", x,
          paddings);
  const auto border = static_cast<Border>(op.choice("mode", {"constant", "reflect", "edge"}));
  return padded(op, x, paddings, op.choice("data_format", {"NCHW", "NHWC"}) == 0 ? 2 : 1, border);
}

// Left, right, top, bottom, front, back.
Value pad3d(const Op& op) {
  const Value x = op.input("x");
  const Dims given = op.dims("paddings");
  require(x.rank() == 5 && given.size() == 6, "5 axes and 6 paddings are needed, not {} and {}", x, given);
  const auto border =
      static_cast<Border>(op.choice("mode", {"constant", "reflect", "replicate", "circular"}));
  const Dims paddings{given[4], given[5], given[2], given[3], given[0], given[1]};
  return padded(op, x, paddings, op.choice("data_format", {"NCDHW", "NDHWC"}) == 0 ? 2 : 1, border);
}

// Pads y at its ends to the shape of x.
Value pad_constant_like(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  Dims paddings;
  for (int axis = 0; axis < std::max(x.rank(), y.rank()); ++axis) {
    require(x.rank() == y.rank() && y.dim(axis) <= x.dim(axis), "{} does not fit within {}", y, x);
    paddings.insert(paddings.end(), {0, x.dim(axis) - y.dim(axis)});
  }
  return padded(op, y, paddings, 0, Border::kConstant);
}

}  // namespace

void add_padding_operators(OperatorTable& table) {
  table.add("pad", "x pad_value -> out", pad_operator);
  table.add("pad2d>", "x -> out", pad2d);
  table.add("pad3d", "x paddings ; pad_value|value -> out", pad3d);
  table.add("pad_constant_like>", "x y -> out", pad_constant_like);
}

}  // namespace oarlock
