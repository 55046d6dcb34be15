// Products of matrices and vectors.
#include <algorithm>

#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

Value times(const Value& x, double factor) { return factor == 1 ? x : x * factor; }

Value matmul_operator(const Op& op) {
  return scalar_as_declared(
      op, matmul(op.input("x"), op.input("y"), op.flag("transpose_x"), op.flag("transpose_y")));
}

// Each head takes its share of x's columns, and of y's rows or else y's columns. The products lie side by
// side.
Value product_by_heads(const Value& x, const Value& y, int64_t heads) {
  const auto by_heads = [&](const Value& matrices, int64_t axis) {
    require(matrices.dim(axis) % heads == 0, "axis {} of {} does not split into {} heads", axis, matrices,
            heads);
    return move_axis(unflatten(matrices, axis, {heads, matrices.dim(axis) / heads}), axis - 1, -3);
  };
  const Value products = matmul(by_heads(x, -1), by_heads(y, x.dim(-1) == y.dim(-2) ? -2 : -1));
  return flatten(swap_axes(products, -3, -2), -2, -1);
}

// A vector becomes a row (x) or a column (y) before it is transposed, so two vectors can give an outer
// product.
Value first_matmul(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  Value left = x.rank() == 1 ? unsqueeze(x, 0) : x;
  const Value right = y.rank() == 1 ? unsqueeze(y, 1) : y;
  if (op.flag("transpose_x")) left = swap_axes(left, -1, -2);
  const bool transposed = op.flag("transpose_y");
  const int64_t heads = op.integer("head_number", 1);
  Value product = heads > 1 ? product_by_heads(left, transposed ? swap_axes(right, -1, -2) : right, heads)
                            : matmul(left, right, false, transposed);
  if (x.rank() == 1 && product.dim(-2) == 1) product = squeeze(product, -2);
  if (y.rank() == 1 && product.dim(-1) == 1) product = squeeze(product, -1);
  return scalar_as_declared(op, times(product, op.number("alpha", 1)));
}

// Both operands are flattened to matrices, and the result has their outer axes.
Value mul(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  const int64_t x_axes = op.integer("x_num_col_dims", 1);
  const int64_t y_axes = op.integer("y_num_col_dims", 1);
  const Value product = matmul(to_matrix(x, x_axes), to_matrix(y, y_axes));
  return reshape(product, joined(leading_dims(x, x_axes), trailing_dims(y, y_axes)));
}

Value addmm(const Op& op) {
  Value product = times(matmul(op.input("x"), op.input("y")), op.number("alpha", 1));
  const Value addend = op.input("input");
  require(broadcast_shape(product.shape(), addend.shape()) == product.shape(),
          "the input {} does not broadcast to the product {}", addend, product);
  const double beta = op.number("beta", 1);
  return beta == 0 ? product : product + times(addend, beta);
}

// Before 2.5 the summed axis stayed.
Value dot(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  math::require_same_shape(x, y);
  const Variable* declared = op.declared_output("out");
  return sum(x * y, {-1}, declared != nullptr && declared->shape && std::ssize(*declared->shape) == x.rank());
}

// Multiplying across the longest shared axis first keeps the intermediate products small.
Value multi_dot(const Op& op) {
  Values factors = op.inputs("x");
  require(!factors.empty(), "there is no matrix to multiply");
  while (factors.size() > 1) {
    const auto left = std::ranges::max_element(factors.begin(), factors.end() - 1, {},
                                               [](const Value& factor) { return factor.dim(-1).hint(); });
    *left = matmul(left[0], left[1]);
    factors.erase(left + 1);
  }
  return scalar_as_declared(op, factors[0]);
}

// out[b, k] = x[b] W[k] y[b] + bias[k]
Value bilinear(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  const Value weight = op.input("weight");
  require(x.rank() == 2 && weight.rank() == 3 && y.shape() == Dims{x.dim(0), weight.dim(2)},
          "the weight {} does not join the inputs {} and {}", weight, x, y);
  const Value halfway = matmul(y, flatten(weight, 0, 1), false, true);
  Value result = sum(reshape(halfway, {x.dim(0), weight.dim(0), x.dim(1)}) * unsqueeze(x, 1), {2});
  return op.has_input("bias") ? result + reshape(op.input("bias"), {weight.dim(0)}) : result;
}

// y has a row for each of x's, or one for all.
Results cos_sim(const Op& op) {
  const Value x = to_matrix(op.input("x"), 1);
  const Value y = to_matrix(op.input("y"), 1);
  require(x.dim(1) == y.dim(1), "the rows of {} and {} differ in length", x, y);
  const Value x_norm = sqrt(sum(square(x), {1}, true));
  const Value y_norm = sqrt(sum(square(y), {1}, true));
  return {sum(x * broadcast_to(y, x.shape()), {1}, true) / (x_norm * y_norm), x_norm, y_norm};
}

Value cross(const Op& op) {
  constexpr int64_t kFirstAxisOfThree = 9;
  const Value x = op.input("x");
  const Value y = op.input("y");
  int64_t axis = op.integer("axis", kFirstAxisOfThree);
  if (axis == kFirstAxisOfThree) axis = std::ranges::find(x.shape(), Dim(3)) - x.shape().begin();
  require(axis < x.rank() && x.dim(axis) == 3 && x.shape() == y.shape(),
          "{} and {} must have the same shape, with an extent of 3 on the product's axis", x, y);
  const auto component = [&](int a, int b) {
    return pick(x, axis, a) * pick(y, axis, b) - pick(x, axis, b) * pick(y, axis, a);
  };
  return stack({component(1, 2), component(2, 0), component(0, 1)}, axis);
}

Value kron(const Op& op) {
  const Value x = with_rank(op.input("x"), op.input("y").rank());
  const Value y = with_rank(op.input("y"), x.rank());
  Dims outer;
  Dims inner;
  Dims merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    outer.insert(outer.end(), {x.dim(axis), 1});
    inner.insert(inner.end(), {1, y.dim(axis)});
    merged.push_back(x.dim(axis) * y.dim(axis));
  }
  return reshape(reshape(x, outer) * reshape(y, inner), merged);
}

}  // namespace

void add_product_operators(OperatorTable& table) {
  table.add("matmul_v2,bmm,mv>matmul,bmm,mv", "x y|Vec ; transpose_x|trans_x transpose_y|trans_y -> out",
            matmul_operator);
  table.add("matmul>legacy_matmul", "x y -> out", first_matmul);
  table.add("mul>matmul_with_flatten", "x y -> out", mul);
  table.add("addmm,baddbmm", "input x y -> out", addmm);
  table.add("dot", "x y -> out", dot);
  table.add("multi_dot", "x -> out", multi_dot);
  table.add("bilinear_tensor_product,bilinear>bilinear", "x y weight bias -> out", bilinear);
  table.add("cos_sim>", "x y -> out XNorm YNorm", cos_sim);
  table.add("cross", "x y ; axis|dim -> out", cross);
  table.add("kron", "x y -> out", kron);
}

}  // namespace oarlock
