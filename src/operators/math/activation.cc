// Activation functions.
#include <numbers>

#include "operators/math/common.h"

namespace oarlock {
namespace {

// An attribute that 2.6 and later store but do not read.
double retired_number(const Op& op, std::string_view name, double fixed) {
  return op.version() >= 2006000 ? fixed : op.number(name, fixed);
}

Value leaky(const Value& x, const Term& slope) { return map(ScalarOp::kLeaky, {x, slope}); }

Value logistic(const Value& x) { return is_complex(x.dtype()) ? 1 / (1 + exp(-x)) : sigmoid(x); }

Value silu(const Value& x) { return x * logistic(x); }

// x above zero, and alpha * (exp(x / width) - 1) below.
Value exponential_unit(const Value& x, double alpha, double width = 1) {
  return where(x < 0, map(ScalarOp::kExpm1, {width == 1 ? x : x / width}) * alpha, x);
}

// log(1 + exp(x)), which is taken to be x above the threshold.
Value softplus_up_to(const Value& x, double threshold) {
  if (is_complex(x.dtype())) return where(map(ScalarOp::kReal, {x}) > threshold, x, log(1 + exp(x)));
  return where(x > threshold, x, log1p(exp(minimum(x, threshold))));
}

Value log_sigmoid(const Value& x) { return is_complex(x.dtype()) ? -log(1 + exp(-x)) : -math::softplus(-x); }

Value relu6(const Op& op) { return clamp(op.input("x"), 0, retired_number(op, "threshold", 6)); }

Value hard_tanh(const Op& op) { return clamp(op.input("x"), op.number("t_min", 0), op.number("t_max", 24)); }

Value leaky_relu(const Op& op) {
  const Value x = op.input("x");
  const double slope = op.number("alpha", 0.02);
  return slope > 1 && math::written_before(op, 2000000) ? maximum(x, x * slope) : leaky(x, slope);
}

Value prelu(const Op& op) {
  enum Mode : uint8_t { kAll, kChannel, kElement };
  const int mode = op.choice("mode", {"all", "channel", "element"});
  const Value x = op.input("x");
  const Value alpha = op.input("alpha");
  if (mode == kAll) return leaky(x, reshape(alpha, {}));
  const int axis = x.axis(op.choice("data_format", {"NCHW", "NHWC"}) == 0 && mode == kChannel ? 1 : -1);
  if (mode == kChannel) {
    require(alpha.size() == x.dim(axis), "alpha is {}, but {} has {} channels", alpha, x, x.dim(axis));
    return leaky(x, place_at(flatten(alpha), axis, x.rank()));
  }
  // The slopes of one sample, or in early Fluid of the whole batch.
  Dims shape = x.shape();
  shape[0] = -1;
  return leaky(x, broadcast_to(reshape(alpha, shape), x.shape()));
}

// In inference the random slope is its mean.
Value rrelu(const Op& op) {
  return leaky(op.input("x"), (op.number("lower", 1.0 / 8) + op.number("upper", 1.0 / 3)) / 2);
}

Value thresholded_relu(const Op& op) {
  const Value x = op.input("x");
  return where(x <= op.number("threshold", 1), op.number("value", 0), x);
}

// Fluid's max(x, 0) + min(alpha * (exp(x) - 1), 0) is another function if alpha is negative.
Value elu(const Op& op) {
  const Value x = op.input("x");
  const double alpha = op.number("alpha", 1);
  if (alpha >= 0 || !math::written_before(op, 2000000)) return exponential_unit(x, alpha);
  return relu(x) + minimum(map(ScalarOp::kExpm1, {x}) * alpha, 0);
}

Value celu(const Op& op) {
  const double alpha = op.number("alpha", 1);
  return exponential_unit(op.input("x"), alpha, alpha);
}

Value selu(const Op& op) {
  return exponential_unit(op.input("x"), op.number("alpha", 1.6732632423543772)) *
         op.number("scale", 1.0507009873554805);
}

Value gelu(const Op& op) {
  const Value x = op.input("x");
  if (!op.flag("approximate")) return map(ScalarOp::kGelu, {x});
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + tanh(kRootOfTwoOverPi * (x + 0.044715 * x * square(x))));
}

Value hard_sigmoid(const Op& op) {
  return clamp(op.input("x") * op.number("slope", 0.2) + op.number("offset", 0.5), 0, 1);
}

Value hard_swish(const Op& op) {
  const Value x = op.input("x");
  const double offset = retired_number(op, "offset", 3);
  const double threshold = retired_number(op, "threshold", 6);
  const double scale = retired_number(op, "scale", 6);
  if (offset == 3 && threshold == 6 && scale == 6) return map(ScalarOp::kHardSwish, {x});
  return x * clamp(x + offset, 0, threshold) / scale;
}

Value swish(const Op& op) {
  const Value x = op.input("x");
  const double beta = retired_number(op, "beta", 1);
  return beta == 1 ? silu(x) : x * sigmoid(x * beta);
}

// Without y, the two halves of x's last axis.
Value swiglu(const Op& op) {
  const Value x = op.input("x");
  const Values parts = op.has_input("y") ? Values{x, op.input("y")} : split_evenly(x, -1, 2);
  return silu(parts[0]) * parts[1];
}

Value mish(const Op& op) {
  const Value x = op.input("x");
  const double threshold = op.number("threshold", 20);
  const bool unlimited = threshold <= 0 && math::written_before(op, 2003000);
  // tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2). From 20 on it rounds to 1, whatever the threshold.
  constexpr double kSaturated = 20;
  if (!is_complex(x.dtype()) && (unlimited || threshold >= kSaturated)) {
    const Value e = exp(minimum(x, kSaturated));
    const Value n = e * (e + 2);
    return x * (n / (n + 2));
  }
  return x * tanh(softplus_up_to(x, threshold));
}

Value softplus(const Op& op) {
  if (!op.text("fuse_activation_type").empty())
    unsupported("fuse_activation_type is set; export the model without oneDNN's passes");
  const Value x = op.input("x");
  const double beta = op.number("beta", 1);
  const double threshold = op.number("threshold", 20);
  return beta == 1 ? softplus_up_to(x, threshold) : softplus_up_to(x * beta, threshold) / beta;
}

Value soft_relu(const Op& op) {
  const double threshold = op.number("threshold", 40);
  return log1p(exp(clamp(op.input("x"), -threshold, threshold)));
}

Value hard_shrink(const Op& op) {
  const Value x = op.input("x");
  const double threshold = op.number("threshold", 0.5);
  return where(op.is_pir() ? abs(x) < threshold : abs(x) <= threshold, 0, x);
}

Value soft_shrink(const Op& op) {
  const Value x = op.input("x");
  const double threshold = op.number("threshold", 0.5);
  return x - clamp(x, -threshold, threshold);
}

Value scaled_tanh(const Op& op) {
  return tanh(op.input("x") * op.number("scale_a", 0.67)) * op.number("scale_b", 1.7159);
}

Value logit(const Op& op) {
  const double eps = op.number("eps", 1e-6);
  const Value x = eps == 0 ? op.input("x") : maximum(minimum(op.input("x"), 1 - eps), eps);
  return log(x / (1 - x));
}

}  // namespace

void add_activation_operators(OperatorTable& table) {
  math::add_unary(table, "relu", relu);
  math::add_unary(table, "sigmoid", logistic);
  math::add_unary(table, "silu", silu);
  math::add_unary(table, "logsigmoid", log_sigmoid);
  math::add_unary(table, "softsign", [](const Value& x) { return x / (abs(x) + 1); });
  math::add_unary(table, "tanh_shrink", [](const Value& x) { return x - tanh(x); });
  table.add("relu6", "x -> out", relu6);
  table.add("brelu>hardtanh", "x -> out", hard_tanh);
  table.add("leaky_relu", "x ; alpha|negative_slope -> out", leaky_relu);
  table.add("prelu", "x alpha -> out", prelu);
  table.add("rrelu", "x -> out", rrelu);
  table.add("thresholded_relu", "x -> out", thresholded_relu);
  table.add("elu", "x -> out", elu);
  table.add("celu", "x -> out", celu);
  table.add("selu", "x -> out", selu);
  table.add("gelu", "x -> out", gelu);
  table.add("hard_sigmoid>hardsigmoid", "x -> out", hard_sigmoid);
  table.add("hard_swish>hardswish", "x -> out", hard_swish);
  table.add("swish", "x -> out", swish);
  table.add("swiglu", "x y -> out", swiglu);
  table.add("mish", "x ; threshold|lambda -> out", mish);
  table.add("softplus", "x -> out", softplus);
  table.add("soft_relu", "x -> out", soft_relu);
  table.add("hard_shrink>hardshrink", "x -> out", hard_shrink);
  table.add("softshrink", "x ; threshold|lambda -> out", soft_shrink);
  table.add("stanh", "x -> out", scaled_tanh);
  table.add("logit", "x -> out", logit);
}

}  // namespace oarlock
