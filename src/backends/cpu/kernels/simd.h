// Highway's vectors for the instruction set in hand, which the build names in OARLOCK_ISA.
//
// Everything in the kernels is static or inside that namespace, and they call nothing from the standard
// library that could be emitted out of line: the linker might hand such a copy, wide instructions and all, to
// other code.
#pragma once

#include <hwy/highway.h>

#include "backends/cpu/kernels/kernels.h"

#define OARLOCK_UNROLL _Pragma("GCC unroll 32")
#define OARLOCK_INLINE static inline __attribute__((always_inline))

namespace oarlock::cpu::OARLOCK_ISA {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;

constexpr int64_t kLanes = HWY_LANES(float);
constexpr int64_t kCacheLine = 16;  // In floats.
constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 != 0 || kLanes == 16;
static_assert(kLanes <= kMaxLanes);

// Each kernel file puts its own functions in the table.
void add_products(Kernels& kernels);
void add_depthwise(Kernels& kernels);
void add_winograd(Kernels& kernels);
void add_elementwise(Kernels& kernels);
void add_reductions(Kernels& kernels);
void add_movement(Kernels& kernels);

OARLOCK_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
OARLOCK_INLINE int64_t whole_vectors(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

// place += step, hidden from the optimiser. It would otherwise work out every address of an unrolled tile
// ahead of time, and spill them.
template <class T>
OARLOCK_INLINE void advance(T& place, int64_t step) {
  place += step;
  asm volatile("" : "+r"(place));
}

OARLOCK_INLINE Vec zero() { return hn::Zero(Tag()); }
OARLOCK_INLINE Vec splat(float x) { return hn::Set(Tag(), x); }
OARLOCK_INLINE Vec load(const float* from) { return hn::LoadU(Tag(), from); }
OARLOCK_INLINE void store(Vec v, float* to) { hn::StoreU(v, Tag(), to); }

// The first `count` lanes, which may be all of them; the rest are 0.
OARLOCK_INLINE Vec load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  float lanes[kLanes] = {};
  OARLOCK_UNROLL for (int i = 0; i < kLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes);
#endif
}

OARLOCK_INLINE void store(Vec v, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(v, to);
  // AVX2's masked store takes dozens of cycles on AMD's cores.
  float lanes[kLanes];
  store(v, lanes);
  int64_t done = 0;
  OARLOCK_UNROLL for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    __builtin_memcpy(to + done, lanes + done, piece * sizeof(float));
    done += piece;
  }
}

// sum += a * b. Left to itself, g++ 12 moves a full tile of sums from register to register and spills some,
// which halves the speed; naming the one instruction that overwrites the sum keeps each in its place.
OARLOCK_INLINE void add_product(Vec& sum, Vec a, Vec b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// These keep a NaN in x.
OARLOCK_INLINE Vec at_least(Vec x, Vec low) {
  return HWY_ARCH_X86 != 0 && kLanes > 1 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}
OARLOCK_INLINE Vec at_most(Vec x, Vec high) {
  return HWY_ARCH_X86 != 0 && kLanes > 1 ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}
OARLOCK_INLINE Vec clamp(Vec x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

// These keep a NaN in either.
OARLOCK_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
OARLOCK_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

OARLOCK_INLINE float sum_of_lanes(Vec v) { return hn::GetLane(hn::SumOfLanes(Tag(), v)); }

OARLOCK_INLINE Vec hard_swish(Vec x) { return x * clamp(hn::MulAdd(x, splat(1.f / 6), splat(0.5f)), 0, 1); }
OARLOCK_INLINE Vec leaky(Vec x, Vec slope) { return hn::IfThenElse(hn::Lt(x, zero()), x * slope, x); }

template <int kRows, int kVectors>
OARLOCK_INLINE void clear(Vec (&tile)[kRows][kVectors]) {
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) tile[i][j] = zero();
  }
}

// These two touch the first `rows` rows, whose last vectors have `last_lanes`.
template <int kRows, int kVectors>
OARLOCK_INLINE void add_tile(Vec (&tile)[kRows][kVectors], const float* from, int64_t stride,
                             int64_t last_lanes, int64_t rows = kRows) {
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i, advance(from, stride)) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      if (i < rows) tile[i][j] += load(from + j * kLanes, j + 1 < kVectors ? kLanes : last_lanes);
    }
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void store_tile(const Vec (&tile)[kRows][kVectors], float* to, int64_t stride,
                               int64_t last_lanes, int64_t rows = kRows) {
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i, advance(to, stride)) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      if (i < rows) store(tile[i][j], to + j * kLanes, j + 1 < kVectors ? kLanes : last_lanes);
    }
  }
}

// Applies the epilogue to a tile of sums whose vector j holds the channels from `channel` + j * kLanes on.
// `add_residual()` is called only if `has_residual`.
template <int kRows, int kVectors, class Residual>
OARLOCK_INLINE void finish(Vec (&tile)[kRows][kVectors], const Epilogue& epilogue, int64_t channel,
                           bool has_residual, const Residual& add_residual) {
  const auto each = [&](const auto& function) __attribute__((always_inline)) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) tile[i][j] = function(tile[i][j], j);
    }
  };
  const auto of_channel = [&](const float* values, int j) { return load(values + channel + j * kLanes); };
  const auto affine = [&](const float* scale, const float* bias) __attribute__((always_inline)) {
    each([&](Vec x, int j) { return hn::MulAdd(x, of_channel(scale, j), of_channel(bias, j)); });
  };

  affine(epilogue.scale, epilogue.bias);
  if (has_residual && !epilogue.late_residual) add_residual();
  if (epilogue.activation == Epilogue::kClamp) {
    each([&](Vec x, int) { return clamp(x, epilogue.low, epilogue.high); });
  } else if (epilogue.activation == Epilogue::kHardSwish) {
    each([](Vec x, int) { return hard_swish(x); });
  } else if (epilogue.activation == Epilogue::kLeaky) {
    each([&](Vec x, int j) { return leaky(x, of_channel(epilogue.slopes, j)); });
  }
  if (epilogue.late_scale != nullptr) affine(epilogue.late_scale, epilogue.late_bias);
  if (has_residual && epilogue.late_residual) add_residual();
}

}  // namespace oarlock::cpu::OARLOCK_ISA
