#include "backends/half_range.h"

#include <algorithm>
#include <cmath>

namespace oarlock {

bool fits_half(const Value& value) {
  constexpr float kLeastNormal = 0x1p-14f, kLargest = 65504;
  const auto* stored = value.node().as<core::Constant>();
  if (stored == nullptr || value.dtype() != DType::kFloat32) return true;
  const Tensor tensor = stored->weight->tensor();
  float largest = 0;
  for (const float element : tensor.elements<float>()) {
    if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
  }
  return largest == 0 || (largest >= kLeastNormal && largest <= kLargest);
}

bool keeps_half_range(ScalarOp op, const Values& operands) {
  using enum ScalarOp;
  if (op == kMultiply) return !operands[0].is(operands[1]);
  if (op == kDivide) return operands[1].is_constant();
  constexpr std::array kBounded{kAdd,   kSubtract, kNegate, kAbs,       kMin, kMax,
                                kLeaky, kSigmoid,  kTanh,   kHardSwish, kGelu};
  return std::ranges::count(kBounded, op) != 0;
}

}  // namespace oarlock
