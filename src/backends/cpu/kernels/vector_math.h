// Transcendental functions. Each is within 4e-7 of the true value, relative to the larger of it and 1; exp
// and tanh are also within 1e-6 relative to the value itself. Tests hold them to that. All keep NaN.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace oarlock::cpu::OARLOCK_ISA {

// coefficients[0] + coefficients[1] * x + ...
template <int kCount>
OARLOCK_INLINE Vec polynomial(Vec x, const float (&coefficients)[kCount]) {
  Vec sum = splat(coefficients[kCount - 1]);
  OARLOCK_UNROLL for (int i = kCount - 2; i >= 0; --i) sum = hn::MulAdd(sum, x, splat(coefficients[i]));
  return sum;
}

// e^x = power * (1 + rest), for x in [-87, 88]
struct SplitExp {
  Vec power, rest;
};

OARLOCK_INLINE SplitExp split_exp(Vec x) {
  // Adding 1.5 * 2^23 rounds to a whole number n, and leaves n + 127 in the low bits.
  const Vec shifter = splat(0x1.8p23f + 127);
  const Vec shifted = hn::MulAdd(x, splat(1.442695041f), shifter);
  const Vec n = shifted - shifter;
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4f), hn::MulAdd(n, splat(-0.693359375f), x));
  const Vec power = hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
  // A least-squares fit of (e^r - 1 - r) / r^2 at Chebyshev's nodes on |r| <= ln(2) / 2.
  return {power,
          hn::MulAdd(
              r * r,
              polynomial(r, {0.500000001f, 0.166665766f, 0.0416664642f, 0.00836323538f, 0.00139337332f}), r)};
}

OARLOCK_INLINE Vec exp_in_range(Vec x) {
  const SplitExp e = split_exp(x);
  // Unfused, power * rest would be flushed to zero near the low end of the range.
  return HWY_NATIVE_FMA ? hn::MulAdd(e.power, e.rest, e.power) : e.power * (e.rest + splat(1));
}

OARLOCK_INLINE Vec exp(Vec x) {
  if (HWY_LIKELY(hn::AllTrue(Tag(), hn::Lt(hn::Abs(x), splat(87))))) return exp_in_range(x);
  // The part of x beyond the range is small wherever the result is neither 0 nor infinite.
  const Vec inside = clamp(x, -87, 88);
  return exp_in_range(inside) * exp_in_range(clamp(x - inside, -87, 88));
}

OARLOCK_INLINE Vec sigmoid(Vec x) {
  const Vec result = splat(1) / (splat(1) + exp_in_range(clamp(hn::Neg(x), -87, 88)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-88)), result);
}

// With the subtraction done where it loses nothing.
OARLOCK_INLINE Vec expm1_in_range(Vec x) {
  const SplitExp e = split_exp(x);
  return hn::MulAdd(e.power, e.rest, e.power - splat(1));
}

// (e^2x - 1) / (e^2x + 1)
OARLOCK_INLINE Vec tanh(Vec x) {
  const Vec less_one = expm1_in_range(clamp(x + x, -20, 20));
  return less_one / (less_one + splat(2));
}

// 1 - erf(x) for x >= 0: formula 7.1.26 of Abramowitz and Stegun.
OARLOCK_INLINE Vec erfc_of_magnitude(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(x, splat(0.3275911f), splat(1));
  return t * polynomial(t, {0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f}) *
         exp_in_range(at_least(hn::Neg(x * x), splat(-87)));
}

OARLOCK_INLINE Vec erf(Vec x) {
  const Vec series = x * polynomial(x * x, {1.128379167f, -0.376126389f, 0.112837917f, -0.026866171f,
                                            0.005223978f, -0.000854833f, 0.000120553f});
  const Vec magnitude = hn::Abs(x);
  return hn::IfThenElse(hn::Lt(magnitude, splat(0.7f)), series,
                        hn::CopySign(splat(1) - erfc_of_magnitude(magnitude), x));
}

OARLOCK_INLINE Vec gelu(Vec x) {
  const Vec tail = splat(0.5f) * erfc_of_magnitude(hn::Abs(x) * splat(0.707106781f));
  return x * hn::IfThenElse(hn::Lt(x, zero()), tail, splat(1) - tail);
}

}  // namespace oarlock::cpu::OARLOCK_ISA
