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

// Adding 1.5 * 2^23 rounds to a whole number n, and this leaves n + 127 in the low bits.
constexpr float kShifter = 0x1.8p23f + 127;

// 2^n from such a sum. It is 0 for n = -127, and infinite for 128.
OARLOCK_INLINE Vec whole_power(Vec shifted) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
}

// 2^r for |r| <= 1/2. A minimax fit, within 1e-7 of the value.
OARLOCK_INLINE Vec fractional_power(Vec r) {
  return polynomial(r, {1.f, 0.693146978f, 0.24022242f, 0.0555073376f, 0.009671518f, 0.00132647425f});
}

constexpr float kLog2E = 1.442695041f;

// e^x = power * (1 + rest), for x in [-87, 88]
struct SplitExp {
  Vec power, rest;
};

OARLOCK_INLINE SplitExp split_exp(Vec x) {
  const Vec shifted = hn::MulAdd(x, splat(kLog2E), splat(kShifter));
  const Vec n = shifted - splat(kShifter);
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4f), hn::MulAdd(n, splat(-0.693359375f), x));
  // A least-squares fit of (e^r - 1 - r) / r^2 at Chebyshev's nodes on |r| <= ln(2) / 2.
  return {whole_power(shifted),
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

// x * sigmoid(gate) = x / (1 + e^-gate)
OARLOCK_INLINE Vec gated(Vec x, Vec gate) {
  const Vec inside = clamp(gate, -88.7f, 87);
  const Vec shifted = hn::MulAdd(inside, splat(-kLog2E), splat(kShifter));
  const Vec r = hn::MulSub(inside, splat(-kLog2E), shifted - splat(kShifter));
  return x / hn::MulAdd(whole_power(shifted), fractional_power(r), splat(1));
}

OARLOCK_INLINE Vec sigmoid(Vec x) { return gated(splat(1), x); }

// With the subtraction done where it loses nothing.
OARLOCK_INLINE Vec expm1_in_range(Vec x) {
  const SplitExp e = split_exp(x);
  return hn::MulAdd(e.power, e.rest, e.power - splat(1));
}

// A minimax fit up to 9, where the true value rounds to 1. By 9.5 the fit has passed 1.
OARLOCK_INLINE Vec tanh(Vec x) {
  const Vec inside = clamp(x, -9.5f, 9.5f);
  const Vec square = inside * inside;
  const Vec above = polynomial(square, {1.f, 0.133839771f, 0.00349899218f, 2.06611967e-05f, 1.34197311e-08f});
  const Vec below = polynomial(square, {1.f, 0.46717298f, 0.025890192f, 0.000329103204f, 7.80469236e-07f});
  return clamp(inside * above / below, -1, 1);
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
  // A minimax fit of the binary logarithm of the normal distribution's tail, which at the limit reaches -127.
  // Its even and odd terms are summed apart, since one long chain would leave the processor waiting.
  const Vec magnitude = at_most(hn::Abs(x), splat(10.265f));
  const Vec square = magnitude * magnitude;
  const Vec exponent = hn::MulAdd(
      magnitude, polynomial(square, {-1.15110698f, -0.0525623128f, -0.000221147022f, 3.14600293e-05f}),
      polynomial(square, {-1.f, -0.459189036f, 0.00716723922f, -0.000149788402f, -2.15616747e-06f}));
  const Vec shifted = exponent + splat(kShifter);
  const Vec tail = whole_power(shifted) * fractional_power(exponent - (shifted - splat(kShifter)));
  return x * hn::IfThenElse(hn::Lt(x, zero()), tail, splat(1) - tail);
}

}  // namespace oarlock::cpu::OARLOCK_ISA
