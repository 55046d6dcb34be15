// Operators that keep every element once: changes of shape, order and type, and questions about a shape.
#include <algorithm>

#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// Arrays, LoD and halves pass as they are, and so does a variable that nothing has assigned.
Operand assign(const Op& op) {
  Operand x = op.has_input("x") ? op.operand("x") : Operand();
  if (!x.lod) x.lod.emplace();
  return x;
}

Value cast_operator(const Op& op) {
  const std::optional<DType> dtype = op.dtype("dtype");
  require(dtype.has_value(), "the type to cast to is missing");
  return cast(op.input("x"), *dtype);
}

// Paddle 0.14 gave int64.
Value shape_of(const Op& op) {
  const Variable* declared = op.declared_output("out");
  const bool wide = op.type() == "shape64" ||
                    (op.version() == 0 && declared != nullptr && declared->dtype == DType::kInt64);
  return from_dims(op.input("x").shape(), wide ? DType::kInt64 : DType::kInt32);
}

Value size_of_input(const Op& op) {
  return scalar_as_declared(op, scalar(op.input("x").size(), DType::kInt64));
}

Value is_empty(const Op& op) {
  return scalar_as_declared(op, equal(scalar(op.input("x").size(), DType::kInt64), 0));
}

Dims without_zeros(Dims shape) {
  std::erase_if(shape, [](Dim extent) { return extent == 0; });
  return shape;
}

// An extent of 0 copies the input's, and one of -1 is inferred.
Operand reshape_operator(const Op& op) {
  const Value x = op.input("x");
  Dims shape = op.dims("extents");
  Dim* inferred = nullptr;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& extent = shape[axis];
    if (extent > 0) continue;
    if (extent == -1) inferred = &extent;
    if (extent == 0 && axis < x.rank() && !(op.is_pir() && x.size() == 0)) extent = x.dim(axis);
  }
  // Beside an empty axis any extent would fit, so the other axes decide.
  if (inferred != nullptr && product(shape) == 0) {
    *inferred = product(without_zeros(x.shape())) / -product(without_zeros(shape));
  }
  return with_lod_of_x(op, reshape(x, shape));
}

Value flatten_range(const Op& op) {
  return flatten(with_rank(op.input("x"), 1), op.integer("start_axis", 1), op.integer("stop_axis", 1));
}

Value flatten_to_matrix(const Op& op) {
  const Value x = op.input("x");
  return x.rank() == 0 ? flatten(x) : to_matrix(x, op.integer("axis", 1));
}

// A listed axis whose extent is not 1 stays.
Value squeeze_operator(const Op& op) {
  Value x = op.input("x");
  Axes listed = op.integers("axis", {});
  for (int64_t& axis : listed) axis = normalize_axis(axis, std::max(x.rank(), 1));
  for (int axis = x.rank(); axis-- > 0;) {
    const bool chosen = listed.empty() || std::ranges::count(listed, axis) > 0;
    if (chosen && x.dim(axis) == 1) x = squeeze(x, axis);
  }
  return scalar_as_declared(op, x);
}

// Each axis counts in the result of inserting those before it.
Value unsqueeze_operator(const Op& op) {
  Value x = op.input("x");
  for (const int64_t axis : op.integers("axis", {})) x = unsqueeze(x, axis);
  return x;
}

Value transpose_operator(const Op& op) { return transpose(op.input("x"), op.integers("perm")); }

Operand flip_operator(const Op& op) {
  const Axes axes = op.integers("axis");
  if (const auto array = op.operand("x").array) {
    require(axes == Axes{0}, "a tensor array has only axis 0, not {}", axes);
    return std::make_shared<TensorArray>(array->rbegin(), array->rend());
  }
  Value x = op.input("x");
  if (x.rank() == 0) return x;
  std::vector<bool> flipped(x.rank());
  for (const int64_t axis : axes) {
    if (!flipped[x.axis(axis)]) x = flip(x, axis);
    flipped[x.axis(axis)] = true;
  }
  return x;
}

Value rolled(const Value& x, int64_t axis, Dim shift) {
  const Dim extent = x.dim(axis);
  if (extent == 0) return x;
  const Dim wrapped = shift % extent;
  if (wrapped == 0) return x;
  return concat({narrow(x, axis, extent - wrapped, wrapped), narrow(x, axis, 0, extent - wrapped)}, axis);
}

// Without axes, the elements roll as one row.
Value roll(const Op& op) {
  Value x = op.input("x");
  const Dims shifts = op.dims("shifts");
  const Axes axes = op.integers("axis", {});
  require(shifts.size() == std::max<size_t>(axes.size(), 1), "the shifts {} do not match the axes {}", shifts,
          axes);
  if (axes.empty()) return reshape(rolled(flatten(x), 0, shifts[0]), x.shape());
  for (size_t i = 0; i < axes.size(); ++i) x = rolled(x, axes[i], shifts[i]);
  return x;
}

}  // namespace

void add_reshaping_operators(OperatorTable& table) {
  table.add("assign,share_data,depend,memcpy,memcpy_d2h,memcpy_h2d", "x -> out", assign);
  table.add("cast,transfer_dtype>cast", "x ; dtype|out_dtype -> out", cast_operator);
  table.add("shape>shape,shape64", "x|Input -> out", shape_of);
  table.add("size>numel", "x|Input -> out", size_of_input);
  table.add("is_empty", "x -> out", is_empty);
  table.add("reshape,reshape2>reshape,legacy_reshape", "x extents|ShapeTensor|shape -> out",
            reshape_operator);
  table.add("flatten_contiguous_range>flatten", "x -> out", flatten_range);
  table.add("flatten,flatten2>flatten2", "x -> out", flatten_to_matrix);
  table.add("squeeze,squeeze2>squeeze", "x axis|axes -> out", squeeze_operator);
  table.add("unsqueeze,unsqueeze2>unsqueeze", "x axis|AxesTensorList|AxesTensor|axes -> out",
            unsqueeze_operator);
  table.add("transpose,transpose2>transpose", "x ; perm|axis -> out", transpose_operator);
  table.add("flip,reverse", "x axis|dims -> out", flip_operator);
  table.add("roll", "x shifts|ShiftsTensor ; axis|dims -> out", roll);
}

}  // namespace oarlock
