// Operators that read or replace a rectangular region.
#include <algorithm>

#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

constexpr int64_t kPaddle2 = 2000000;
constexpr int64_t kPaddle3 = 3000000;

// What x[a:b:c, i, ...] selects.
struct Region {
  std::vector<Range> ranges;
  std::vector<bool> dropped;  // The axes that had one index rather than a slice.
};

// The end of a backward slice, as Python would write it. Before Paddle 3, -1 was the place before the first
// element, and Paddle 2's strided_slice stopped short of the first element for any end further out.
Dim backward_end(const Op& op, Dim end, Dim extent) {
  if (op.version() >= kPaddle3) return end;
  if (end == -1) return -extent - 1;
  return op.type() == "strided_slice" && !math::written_before(op, kPaddle2) && end < -extent ? 0 : end;
}

Region region_of(const Op& op, const Dims& shape) {
  const auto rank = std::ssize(shape);
  const Axes axes = op.integers("axes");
  const Dims starts = op.dims("starts");
  const Dims ends = op.dims("ends");
  const Shape steps = op.integers("steps", Shape(axes.size(), 1));
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "the starts {}, ends {} and steps {} must have one entry for each of the axes {}", starts, ends,
          steps, axes);

  Region region{{}, std::vector<bool>(rank)};
  for (const Dim extent : shape) region.ranges.push_back({0, extent});
  for (const int64_t axis : op.integers("dropped", {})) region.dropped[normalize_axis(axis, rank)] = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], rank);
    const Dim extent = shape[axis];
    Dim end = steps[i] < 0 ? backward_end(op, ends[i], extent) : ends[i];
    // x[i] is written i:i+1, even when i turns out to be -1.
    if (region.dropped[axis] && starts[i] == -1 && end == 0) end = extent;
    region.ranges[axis] = slice_range(extent, starts[i], end, steps[i]);
    require(!region.dropped[axis] || region.ranges[axis].count == 1,
            "the slice {}:{} does not select one element on axis {} of the shape {}", starts[i], ends[i],
            axis, shape);
  }
  return region;
}

// The result is an array or one entry, as the model declares.
Operand slice_array(const Op& op) {
  const std::shared_ptr<const TensorArray> array = op.array("x");
  const Range range = region_of(op, {std::ssize(*array)}).ranges[0];
  const auto chosen = std::make_shared<TensorArray>();
  for (int64_t i = 0; i < range.count.pin(); ++i)
    chosen->push_back((*array)[range.start.pin() + i * range.step]);
  const Variable* declared = op.declared_output("out");
  if (declared == nullptr || declared->is_array) return chosen;
  require(!chosen->empty(), "the slice selects none of the array's {} entries", array->size());
  return chosen->front();
}

Operand slice_operator(const Op& op) {
  const Variable* declared = op.declared_input("x");
  if (declared != nullptr && declared->is_array) return slice_array(op);
  const Value x = op.input("x");
  const Region region = region_of(op, x.shape());
  Value result = slice(x, region.ranges);
  for (int axis = x.rank(); axis-- > 0;) {
    if (region.dropped[axis]) result = squeeze(result, axis);
  }
  // Paddle 2.6 declares a 0-d result for strided_slice, yet gives [1].
  return op.type() == "strided_slice" && !op.is_pir() ? with_rank(result, 1) : scalar_as_declared(op, result);
}

// The shape that the selection has in Python: without the dropped axes, and with a 1 for each None.
Dims shape_in_python(const Region& region, const Axes& new_axes) {
  Dims shape;
  auto next_new = new_axes.begin();
  for (int64_t axis = 0; axis < std::ssize(region.ranges); ++axis) {
    for (; next_new != new_axes.end() && *next_new <= axis; ++next_new) shape.emplace_back(1);
    if (!region.dropped[axis]) shape.push_back(region.ranges[axis].count);
  }
  shape.insert(shape.end(), new_axes.end() - next_new, 1);
  return shape;
}

Value set_value(const Op& op) {
  Value x = op.input("x");
  const Region region = region_of(op, x.shape());
  Dims counts;
  for (const Range& range : region.ranges) counts.push_back(range.count);
  if (product(counts) == 0) return x;

  const Dims shape = shape_in_python(region, op.integers("none_axes", {}));
  Value value = op.has_input("value") ? op.input("value") : listed_values(op, op.dims("shape"), x.dtype());
  value = reshape(broadcast_assigned(cast(value, x.dtype()), shape), counts);
  return op.integers("axes").empty() ? value : update(x, region.ranges, value);
}

// An extent of -1 reaches to the end.
Value crop(const Op& op) {
  const Value x = op.input("x");
  const Dims shape = op.has_input("like") ? op.input("like").shape() : op.dims("extents");
  Dims offsets = op.dims("starts", {});
  if (offsets.empty()) offsets.resize(x.rank());
  require(std::ssize(shape) == x.rank() && std::ssize(offsets) == x.rank(),
          "the shape {} and the offsets {} must have one entry for each axis of {}", shape, offsets, x);
  std::vector<Range> ranges;
  ranges.reserve(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    ranges.push_back({offsets[axis], shape[axis] == -1 ? x.dim(axis) - offsets[axis] : shape[axis]});
  }
  return slice(x, ranges);
}

}  // namespace

void add_slicing_operators(OperatorTable& table) {
  table.add("slice,strided_slice",
            "x|Input starts|StartsTensor|StartsTensorList ends|EndsTensor|EndsTensorList "
            "steps|StridesTensor|StridesTensorList|strides ; dropped|decrease_axis -> out",
            slice_operator);
  table.add("set_value>set_value_with_tensor",
            "x|Input value|ValueTensor starts|StartsTensorList ends|EndsTensorList steps|StepsTensorList ; "
            "dropped|decrease_axes -> out",
            set_value);
  table.add(">set_value", "x starts ends steps ; dropped|decrease_axes -> out", set_value);
  table.add("crop>legacy_crop", "x like|Y starts|offsets ; extents|shape -> out", crop);
  table.add("crop_tensor>crop", "x extents|ShapeTensor|shape starts|OffsetsTensor|offsets -> out", crop);
}

}  // namespace oarlock
