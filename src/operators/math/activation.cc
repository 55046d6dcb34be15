// Activation functions.
#include <numbers>

#include "operators/table.h"

namespace oarlock {
namespace {

Value hard_sigmoid(const Op& op) {
  return clamp(op.input("x") * op.number("slope", 0.2) + op.number("offset", 0.5), 0, 1);
}

Value gelu(const Op& op) {
  const Value x = op.input("x");
  if (!op.flag("approximate")) return map(ScalarOp::kGelu, {x});
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + tanh(kRootOfTwoOverPi * (x + 0.044715 * x * square(x))));
}

}  // namespace

void add_activation_operators(OperatorTable& table) {
  table.add("relu", "x -> out", [](const Op& op) { return relu(op.input("x")); });
  table.add("hard_sigmoid>hardsigmoid", "x -> out", hard_sigmoid);
  table.add("gelu", "x -> out", gelu);
}

}  // namespace oarlock
