// Elementwise arithmetic and the elementary functions.
#include <cmath>

#include "operators/math/common.h"

namespace oarlock {
namespace {

// Whether a scalar is known to be `number` in every run.
bool is_always(const Value& scalar, double number) {
  return scalar.is_constant() && !is_complex(scalar.dtype()) && numbers_of(scalar).front() == number;
}

// On integers the factor and the bias are truncated first.
Value scale(const Op& op) {
  const Value x = op.input("x");
  const Value factor = op.scalar("scale", x.dtype(), 1);
  const Value bias = op.scalar("bias", x.dtype(), 0);
  const auto scaled = [&](const Value& value) { return is_always(factor, 1) ? value : value * factor; };
  if (is_always(bias, 0)) return scaled(x);
  return op.flag("bias_after_scale", true) ? scaled(x) + bias : scaled(x + bias);
}

Value power(const Value& x, const Value& exponent) {
  if (exponent.rank() != 0 || exponent.dtype() != x.dtype()) return pow(x, exponent);
  if (is_always(exponent, 1)) return x;
  if (is_always(exponent, 2)) return square(x);
  if (is_always(exponent, 3)) return square(x) * x;
  if (is_always(exponent, 0.5)) return sqrt(x);
  if (is_always(exponent, -0.5)) return 1 / sqrt(x);
  return pow(x, exponent);
}

Value power_by_factor(const Op& op) {
  const Value x = op.input("x");
  return power(x, op.scalar("factor", x.dtype(), 1));
}

Value floor_divide(const Op& op) {
  const auto [x, y] = math::aligned_inputs(op);
  const bool truncates = math::written_before(op, 2005000) && is_integer(x.dtype());
  return truncates ? x / y : map(ScalarOp::kFloorDivide, {x, y});
}

Value modulo(const Op& op) {
  const auto [x, y] = math::aligned_inputs(op);
  const bool has_dividends_sign = math::written_before(op, 2000000) && is_integer(x.dtype());
  return has_dividends_sign ? x - x / y * y : x % y;
}

// The sum of a list, in which an empty tensor counts as nothing.
Value add_all(const Op& op) {
  const Values parts = op.inputs("x");
  require(!parts.empty(), "the list to add up is empty");
  Value total = parts.front();
  for (const Value& part : std::span(parts).subspan(1)) {
    if (part.size() == 0) continue;
    total = total.size() == 0 ? part : total + part;
  }
  return total;
}

Value clip(const Op& op) {
  const Value x = op.input("x");
  return clamp(x, op.scalar("min", x.dtype()), op.scalar("max", x.dtype()));
}

Value lerp(const Op& op) {
  const Value x = op.input("x");
  return x + op.input("weight") * (op.input("y") - x);
}

Value sign(const Value& x) {
  if (is_complex(x.dtype())) return where(equal(x, 0), x, x / abs(x));
  return where(x > 0, 1, where(x < 0, -1, x));
}

Value rounded(const Value& x, ScalarOp rounding) {
  if (!is_complex(x.dtype())) return is_float(x.dtype()) ? map(rounding, {x}) : x;
  const Value real = map(rounding, {map(ScalarOp::kReal, {x})});
  return map(ScalarOp::kComplex, {real, map(rounding, {map(ScalarOp::kImag, {x})})});
}

Value round_to_decimals(const Op& op) {
  const Value x = op.input("x");
  const bool to_even = op.is_pir() || op.version() >= 3001000;
  const ScalarOp rounding = to_even ? ScalarOp::kRoundEven : ScalarOp::kRoundAway;
  const double decimals = op.number("decimals", 0);
  if (decimals == 0 || is_integer(x.dtype())) return rounded(x, rounding);
  const double shift = std::pow(10, std::abs(decimals));
  return decimals > 0 ? rounded(x * shift, rounding) / shift : rounded(x / shift, rounding) * shift;
}

Value heaviside(const Value& x, const Value& at_zero) {
  return where(equal(x, 0), at_zero, cast(x > 0, x.dtype()));
}

// `extreme`, except that a number wins over NaN.
Value ignoring_nan(const Value& extreme, const Value& x, const Value& y) {
  return where(is_nan(x), y, where(is_nan(y), x, extreme));
}

struct CoreFunction {
  std::string_view names;
  ScalarOp op;
};

constexpr std::array kUnary = std::to_array<CoreFunction>({
    {"abs", ScalarOp::kAbs},
    {"sqrt", ScalarOp::kSqrt},
    {"exp", ScalarOp::kExp},
    {"log", ScalarOp::kLog},
    {"erf", ScalarOp::kErf},
    {"sin", ScalarOp::kSin},
    {"cos", ScalarOp::kCos},
    {"tan", ScalarOp::kTan},
    {"asin", ScalarOp::kAsin},
    {"acos", ScalarOp::kAcos},
    {"atan", ScalarOp::kAtan},
    {"sinh", ScalarOp::kSinh},
    {"cosh", ScalarOp::kCosh},
    {"tanh", ScalarOp::kTanh},
    {"asinh", ScalarOp::kAsinh},
    {"acosh", ScalarOp::kAcosh},
    {"atanh", ScalarOp::kAtanh},
});

constexpr std::array kBinary = std::to_array<CoreFunction>({
    {"elementwise_add,grad_add>add", ScalarOp::kAdd},
    {"elementwise_sub,minus>subtract", ScalarOp::kSubtract},
    {"elementwise_mul>multiply", ScalarOp::kMultiply},
    {"elementwise_div>divide", ScalarOp::kDivide},
    {"elementwise_max>maximum", ScalarOp::kMax},
    {"elementwise_min>minimum", ScalarOp::kMin},
});

void add_functions_of_one(OperatorTable& table) {
  for (const CoreFunction& each : kUnary) {
    math::add_unary(table, each.names, [op = each.op](const Value& x) { return map(op, {x}); });
  }
  math::add_unary(table, "expm1", [](const Value& x) {
    return is_complex(x.dtype()) ? exp(x) - 1 : map(ScalarOp::kExpm1, {x});
  });
  math::add_unary(table, "log1p",
                  [](const Value& x) { return is_complex(x.dtype()) ? log(x + 1) : log1p(x); });
  math::add_unary(table, "square", square);
  math::add_unary(table, "rsqrt", [](const Value& x) { return 1 / sqrt(x); });
  math::add_unary(table, "reciprocal", [](const Value& x) { return 1 / math::as_float(x); });
  math::add_unary(table, "sign", sign);
  math::add_unary(table, "floor", [](const Value& x) { return floor(x); });
  math::add_unary(table, "ceil", [](const Value& x) { return ceil(x); });
  math::add_unary(table, "trunc", [](const Value& x) { return rounded(x, ScalarOp::kTrunc); });
  math::add_unary(table, "rint", [](const Value& x) { return rounded(x, ScalarOp::kRoundEven); });
  table.add("round", "x -> out", round_to_decimals);
  table.add("scale", "x scale|ScaleTensor -> out", scale);
  table.add("pow", "x ; factor|FactorTensor|y -> out", power_by_factor);
  table.add("clip", "x min max -> out", clip);
}

void add_functions_of_several(OperatorTable& table) {
  for (const CoreFunction& each : kBinary) {
    math::add_binary(table, each.names, [op = each.op](const Value& x, const Value& y) {
      return map(op, {x, y});
    });
  }
  math::add_binary(table, "elementwise_fmax>fmax",
                   [](const Value& x, const Value& y) { return ignoring_nan(maximum(x, y), x, y); });
  math::add_binary(table, "elementwise_fmin>fmin",
                   [](const Value& x, const Value& y) { return ignoring_nan(minimum(x, y), x, y); });
  math::add_binary(table, "copysign", [](const Value& x, const Value& y) {
    return is_float(x.dtype()) ? map(ScalarOp::kCopySign, {x, y})
                               : cast(map(ScalarOp::kCopySign, {cast(x, DType::kFloat64), y}), x.dtype());
  });
  math::add_binary(table, "elementwise_pow", power);
  math::add_binary(table, "elementwise_heaviside>heaviside", heaviside);
  table.add("elementwise_floordiv>floor_divide", "x y -> out", floor_divide);
  table.add("elementwise_mod>remainder", "x y -> out", modulo);
  table.add("sum>add_n", "x -> out", add_all);
  table.add("lerp", "x y weight -> out", lerp);
}

}  // namespace

void add_arithmetic_operators(OperatorTable& table) {
  add_functions_of_one(table);
  add_functions_of_several(table);
}

}  // namespace oarlock
