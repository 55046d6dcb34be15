// Convolutions, matrix products and arithmetic that Paddle's optimiser has fused with their neighbours.
#include "operators/fused/epilogue.h"
#include "operators/layers/convolution.h"
#include "operators/layers/pictures.h"
#include "operators/math/common.h"
#include "operators/sequences/layers.h"

namespace oarlock {
namespace {

[[noreturn]] void refuse_onednn_int8() {
  unsupported("it converts to or from oneDNN's int8; use the model as it was before Paddle optimised it");
}

Value plus_residual(const Op& op, const Value& x) {
  return op.has_input("residual_data") ? x + op.input("residual_data") : x;
}

Value fc(const Op& op) {
  if (op.flag("fuse_residual_connection"))
    unsupported("a sum is fused into it; use the model as it was before Paddle optimised it");
  Value weight = op.input("w");
  if (op.flag("padding_weights")) {
    constexpr int64_t kPadding = 4;
    weight = slice(slice(weight, 0, 0, -kPadding), 1, 0, -kPadding);
  }
  const Value product = fully_connected(op, weight, op.integer("in_num_col_dims", 1));
  return fused_epilogue(op, named_activation(op.text("activation_type"), product));
}

Results fusion_repeated_fc_relu(const Op& op) {
  const Values weights = op.inputs("w");
  const Values biases = op.inputs("bias");
  require(!weights.empty() && weights.size() == biases.size(), "there are {} weights and {} biases",
          weights.size(), biases.size());
  Values inner;
  Value x = op.input("x");
  for (size_t i = 0; i < weights.size(); ++i)
    x = inner.emplace_back(relu(matmul(x, weights[i]) + flatten(biases[i])));
  inner.pop_back();
  return {inner, x};
}

// The pairwise term of a factorisation machine.
Results fusion_squared_mat_sub(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  const Value squared_x = square(x);
  const Value squared_y = square(y);
  const Value squared_product = square(matmul(x, y));
  return {squared_x, squared_y, squared_product,
          (squared_product - matmul(squared_x, squared_y)) * op.number("scalar", 1)};
}

Value fused_gemm_epilogue(const Op& op) {
  const Value product = matmul(op.input("x"), op.input("y"), op.flag("trans_x"), op.flag("trans_y"));
  const std::string activation = op.text("activation");
  return named_activation(activation == "gelu" ? "gelu_tanh" : activation, add_bias(op, product));
}

Value transposed_by(const Op& op, const Value& x, std::string_view order) {
  const Axes axes = op.integers(order, {});
  return axes.empty() ? x : transpose(x, axes);
}

Value fused_matmul(const Op& op) {
  const Value x = transposed_by(op, fused_reshape(op.input("x"), op.integers("fused_reshape_x", {})),
                                "fused_transpose_x");
  const Value y = transposed_by(op, fused_reshape(op.input("y"), op.integers("fused_reshape_y", {})),
                                "fused_transpose_y");
  Value product = matmul(x, y, op.flag("trans_x"), op.flag("trans_y"));
  if (const double alpha = op.number("matmul_alpha", 1); alpha != 1) product = product * alpha;
  product = transposed_by(op, fused_epilogue(op, plus_residual(op, product)), "fused_transpose_out");
  return fused_reshape(product, op.integers("fused_reshape_out", {}));
}

Value fused_transpose(const Op& op) {
  if (op.number("scale", 1) != 1 || op.number("shift", 0) != 0 ||
      op.text("output_data_type").ends_with("int8")) {
    refuse_onednn_int8();
  }
  Value x = op.input("x");
  Axes dropped = op.integers("fused_squeeze2_axes", {});
  for (int64_t& axis : dropped) axis = x.axis(axis);
  std::ranges::sort(dropped, std::greater());
  for (const int64_t axis : dropped) x = squeeze(x, axis);
  return fused_epilogue(op, transposed_by(op, x, "axis"));
}

Value fusion_transpose_flatten_concat(const Op& op) {
  Values parts = op.inputs("x");
  for (Value& part : parts)
    part = to_matrix(transposed_by(op, part, "trans_axis"), op.integer("flatten_axis"));
  return concat(parts, op.integer("concat_axis"));
}

Value fused_conv(const Op& op) {
  const Value y = convolution(op);
  return fused_epilogue(op, op.flag("fuse_residual_connection") ? y + op.input("residual_data") : y);
}

Value fused_transposed_conv(const Op& op) { return fused_epilogue(op, transposed_convolution(op)); }

// cuDNN's form, which may also split its channels.
Results conv_add_activation(const Op& op) {
  const Value y = named_activation(op.text("activation", "relu"), plus_residual(op, convolution(op)),
                                   op.number("fuse_alpha", 0));
  const Dims parts = op.dims("split_channels", {});
  return {y, parts.empty() ? Values() : split(y, Layout(op).channel_axis(), parts)};
}

OperatorFunction fused_elementwise(ScalarOp operation) {
  return [operation](const Op& op) {
    const math::Pair inputs = math::aligned_inputs(op);
    return fused_epilogue(op, map(operation, {inputs.x, inputs.y}));
  };
}

Value fused_softplus(const Op& op) {
  const double beta = op.number("beta", 1);
  return fused_epilogue(op, math::softplus(op.input("x") * beta) / beta);
}

// functor_list is {binary, unary} for binary(x, unary(y)), or {unary, binary} for unary(binary(x, y)).
Results fused_elemwise_activation(const Op& op) {
  const auto* names = std::get_if<std::vector<std::string>>(op.attribute("functor_list"));
  require(names != nullptr && names->size() == 2, "functor_list must name two functions");
  const bool unary_first = names->front().starts_with("elementwise_");
  const std::string& binary_name = (*names)[unary_first ? 0 : 1];
  const std::string& unary_name = (*names)[unary_first ? 1 : 0];
  if (binary_name != "elementwise_add" && binary_name != "elementwise_mul") {
    unsupported("functor_list={} has neither elementwise_add nor elementwise_mul", *names);
  }
  const auto binary = [&](const Value& a, const Value& b) {
    return binary_name == "elementwise_add" ? a + b : a * b;
  };
  const auto unary = [&](const Value& x) {
    if (unary_name == "scale") return x * op.number("scale", 0);
    return named_activation(unary_name == "gelu" ? "gelu_tanh" : unary_name, x);
  };
  const math::Pair inputs = math::aligned_inputs(op);
  if (unary_first) return {binary(inputs.x, unary(inputs.y)), unary(op.input("y"))};
  const Value intermediate = binary(inputs.x, inputs.y);
  return {unary(intermediate), intermediate};
}

// oneDNN's conversions to and from bfloat16, in which nothing is computed here.
Value onednn_conversion(const Op& op) {
  Value x = op.input("input");
  if (is_integer(x.dtype()) || (op.type() == "quantize" && !op.flag("bfloat16"))) {
    refuse_onednn_int8();
  }
  return x;
}

}  // namespace

void add_fused_layers_operators(OperatorTable& table) {
  table.add("fc,gemm_epilogue", "input w bias -> out", fc);
  table.add("fusion_repeated_fc_relu", "x w bias -> relu_out out", fusion_repeated_fc_relu);
  table.add("fusion_squared_mat_sub", "x y -> squared_x squared_y squared_xy out", fusion_squared_mat_sub);
  table.add("fused_gemm_epilogue", "x y bias -> out", fused_gemm_epilogue);
  table.add("fused_matmul",
            "x y residual_data ; trans_x|transpose_X trans_y|transpose_Y matmul_alpha|alpha -> out",
            fused_matmul);
  table.add("fused_transpose", "x -> out", fused_transpose);
  table.add("fusion_transpose_flatten_concat", "x -> out", fusion_transpose_flatten_concat);
  table.add("fused_conv2d,fused_conv3d", "input filter bias residual_data -> output", fused_conv);
  table.add("conv2d_transpose_bias", "input filter bias output_size -> output", fused_transposed_conv);
  table.add("conv2d_fusion,fused_conv2d_add_act", "input filter bias residual_data -> output outputs",
            conv_add_activation);
  table.add("fused_elementwise_add", "x y -> out", fused_elementwise(ScalarOp::kAdd));
  table.add("fused_elementwise_sub", "x y -> out", fused_elementwise(ScalarOp::kSubtract));
  table.add("fused_elementwise_mul", "x y -> out", fused_elementwise(ScalarOp::kMultiply));
  table.add("fused_elementwise_div", "x y -> out", fused_elementwise(ScalarOp::kDivide));
  table.add("fused_softplus", "x -> out", fused_softplus);
  table.add("fused_elemwise_activation,fused_elemwise_add_activation", "x y -> out intermediate_out",
            fused_elemwise_activation);
  table.add("quantize,dequantize", "input -> output", onednn_conversion);
}

}  // namespace oarlock
