#include "operators/fused/epilogue.h"

#include <numbers>

#include "operators/math/common.h"
#include "operators/sequences/layers.h"

namespace oarlock {

Value named_activation(std::string_view name, const Value& x, double alpha, double beta) {
  // GELU's tanh form, through (1 + tanh(u)) / 2 = sigmoid(2u).
  constexpr double kLinearTerm = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubicTerm = 0.044715 * kLinearTerm;
  if (name.empty() || name == "identity" || name == "none") return x;
  if (name == "relu") return relu(x);
  if (name == "leaky_relu") return map(ScalarOp::kLeaky, {x, alpha});
  if (name == "clip") return clamp(x, alpha, beta);
  // The threshold moved from alpha to beta in Paddle 2.5, and later files may have neither.
  if (name == "relu6") return clamp(x, 0, std::max(alpha, beta) > 0 ? std::max(alpha, beta) : 6);
  if (name == "sigmoid") return sigmoid(x);
  if (name == "tanh") return tanh(x);
  if (name == "hard_sigmoid") return clamp(x * alpha + beta, 0, 1);
  if (name == "hard_swish") return map(ScalarOp::kHardSwish, {x});
  if (name == "swish") return x * sigmoid(alpha == 0 || alpha == 1 ? x : x * alpha);
  if (name == "mish") return x * tanh(math::softplus(x));
  if (name == "gelu" || name == "gelu_erf") return map(ScalarOp::kGelu, {x});
  if (name == "gelu_tanh") return x * sigmoid(x * (kLinearTerm + kCubicTerm * square(x)));
  if (name == "abs") return abs(x);
  if (name == "sqrt") return sqrt(x);
  unsupported("\"{}\" is not an activation that can be fused", name);
}

Value fused_epilogue(const Op& op, const Value& x) {
  Value result =
      named_activation(op.text("fuse_activation"), x, op.number("fuse_alpha", 0), op.number("fuse_beta", 0));
  if (const double scale = op.number("fused_output_scale", 1); scale != 1) result = result * scale;
  Axes new_axes = op.integers("fused_unsqueeze2_axes", {});
  for (int64_t& axis : new_axes) axis = normalize_axis(axis, x.rank() + std::ssize(new_axes));
  std::ranges::sort(new_axes);
  for (const int64_t axis : new_axes) result = unsqueeze(result, axis);
  return fused_reshape(result, op.integers("fused_reshape2_shape", {}));
}

Value fused_reshape(const Value& x, const Shape& shape) {
  Dims extents = to_dims(shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) extents[axis] = x.dim(axis);
  }
  return shape.empty() ? x : reshape(x, extents);
}

Value fully_connected(const Op& op, const Value& weight, int64_t row_axes) {
  const Value x = op.input("input");
  require(row_axes >= 1 && row_axes < x.rank(), "{} axes of {} cannot make its rows", row_axes, x);
  require(weight.rank() == 2, "the weight {} is not a matrix", weight);
  return add_bias(op, matmul(flatten(x, row_axes, -1), weight));
}

}  // namespace oarlock
