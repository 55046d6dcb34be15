// IEEE float16, for compilers that lack the type.
#pragma once

// Scaling by a power of two moves the exponent, and lets the processor deal with subnormal numbers.
inline float from_half(unsigned short bits) {
  const unsigned rest = (bits & 0x7fffU) << 13;
  const float magnitude = rest >= 0x0f800000U ? __builtin_bit_cast(float, rest | 0x7f800000U)
                                              : __builtin_bit_cast(float, rest) * 0x1p112f;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

// Adding 2^13 times the number's own power of two rounds it to ten bits, with ties to even.
inline unsigned short to_half(float x) {
  const unsigned bits = __builtin_bit_cast(unsigned, x), sign = bits >> 16 & 0x8000U;
  const float magnitude = __builtin_fabsf(x);
  if (!(magnitude < 65520.f))
    return sign | (x == x ? 0x7c00U : 0x7e00U);  // NOLINT(misc-redundant-expression)
  const float step = magnitude < 0x1p-14f ? 0.5f : __builtin_bit_cast(float, bits & 0x7f800000U) * 0x1p13f;
  return sign | __builtin_bit_cast(unsigned, (magnitude + step - step) * 0x1p-112f) >> 13;
}
