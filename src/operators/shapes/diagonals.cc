// Operators on the diagonals and triangles of matrices.
#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

Value diagonal_numbers_of(const Value& x) { return diagonal_numbers(x.dim(-2), x.dim(-1)); }

// Moves the last two axes to these places.
Value place_matrix_axes(const Value& x, int64_t row_axis, int64_t column_axis) {
  const int rows = x.axis(row_axis);
  const int columns = x.axis(column_axis);
  require(rows != columns, "a diagonal needs two axes, but both are axis {} of {}", rows, x);
  Axes order;
  for (int axis = 0, next = 0; axis < x.rank(); ++axis) {
    order.push_back(axis == rows ? x.rank() - 2 : axis == columns ? x.rank() - 1 : next++);
  }
  return transpose(x, order);
}

// The matrices, with the last axis of `values` written along a diagonal.
Value with_diagonal(const Value& matrices, const Value& values, int64_t offset) {
  const Dim extent = matrices.dim(offset >= 0 ? -2 : -1);
  const Value line = pad(cast(values, matrices.dtype()), -1, 0, extent - values.dim(-1));
  return where(equal(diagonal_numbers_of(matrices), offset), unsqueeze(line, offset >= 0 ? -1 : -2),
               matrices);
}

// The smallest square matrices that have these diagonals.
Value embedded(const Value& values, int64_t offset, double fill) {
  const Dim side = values.dim(-1) + max(offset, -Dim(offset));
  return with_diagonal(full({side, side}, fill, values.dtype()), values, offset);
}

Value diag(const Op& op) {
  const Value x = with_rank(op.input("x"), 1);
  const int64_t offset = op.integer("offset", 0);
  require(x.rank() <= 2, "the input must be a vector or a matrix, not {}", x);
  return x.rank() == 2 ? diagonal(x, offset, 0, 1) : embedded(x, offset, op.number("padding_value", 0));
}

Value diag_embed(const Op& op) {
  const Value matrices = embedded(op.input("x"), op.integer("offset", 0), 0);
  return place_matrix_axes(matrices, op.integer("dim1", -2), op.integer("dim2", -1));
}

Value diagonal_operator(const Op& op) {
  return diagonal(op.input("x"), op.integer("offset", 0), op.integer("axis1", 0), op.integer("axis2", 1));
}

Value trace(const Op& op) { return scalar_as_declared(op, sum(diagonal_operator(op), {-1})); }

// With `wrap`, the diagonal of a tall matrix starts again after a gap of one row.
Value fill_diagonal(const Op& op) {
  Value x = op.input("x");
  const Dim columns = x.dim(1);
  if (x.size() == 0) return x;
  Dim stride = 0;
  for (int axis = 1; axis <= x.rank(); ++axis) stride = stride + product(trailing_dims(x, axis));
  const Dim limit = op.flag("wrap") ? x.size() : columns * columns;

  const Dim offset = op.dim("offset", 0);
  const Value position = reshape(iota(x.size()), x.shape());
  const Value unshifted = position - offset;
  const Value column = position % columns - offset;
  const Value chosen =
      equal(unshifted % stride, 0) & (unshifted < limit) & (column >= 0) & (column < columns);
  return where(chosen, op.scalar("value", x.dtype(), 0), x);
}

Value fill_diagonal_tensor(const Op& op) {
  const Value x = op.input("x");
  const int64_t offset = op.integer("offset", 0);
  const int rows = x.axis(op.integer("dim1", 0));
  const int columns = x.axis(op.integer("dim2", 1));
  const Value values = broadcast_assigned(op.input("y"), diagonal(x, offset, rows, columns).shape());
  const Value matrices = move_axis(move_axis(x, rows, -1), columns > rows ? columns - 1 : columns, -1);
  return place_matrix_axes(with_diagonal(matrices, values, offset), rows, columns);
}

Value eye(const Op& op) {
  const Dim rows = op.dim("num_rows");
  const Dim columns = op.dim("num_columns", -1);
  return cast(equal(diagonal_numbers(rows, columns == -1 ? rows : columns), 0),
              op.dtype("dtype").value_or(DType::kFloat32));
}

Value in_triangle(const Value& numbers, Dim offset, bool lower) {
  return lower ? numbers <= offset : numbers >= offset;
}

Value triangle(const Op& op) {
  const Value x = op.input("x");
  const bool lower = op.flag("lower", op.type() == "tril");
  return where(in_triangle(diagonal_numbers_of(x), op.dim("diagonal", 0), lower), x, 0);
}

Value triangle_indices(const Op& op) {
  const Value mask = in_triangle(diagonal_numbers(op.dim("rows"), op.dim("cols")), op.dim("offset", 0),
                                 op.type() == "tril_indices");
  const Value coordinates = constant(nonzero_coordinates(tensor_of(mask)));
  return cast(swap_axes(coordinates, 0, 1), op.dtype("dtype").value_or(DType::kInt64));
}

}  // namespace

void add_diagonal_operators(OperatorTable& table) {
  table.add("diag,diag_v2>diag", "x|Diagonal -> out", diag);
  table.add("diag_embed", "x|Input -> out", diag_embed);
  table.add("diagonal", "x|Input -> out", diagonal_operator);
  table.add("trace", "x|Input ; axis1|dim1 axis2|dim2 -> out", trace);
  table.add("fill_diagonal", "x -> out", fill_diagonal);
  table.add("fill_diagonal_tensor", "x y -> out", fill_diagonal_tensor);
  table.add("eye", "num_rows num_columns -> out", eye);
  table.add("tril_triu>tril,triu", "x -> out", triangle);
  table.add("tril_indices,triu_indices", "; rows|row cols|col -> out", triangle_indices);
}

}  // namespace oarlock
