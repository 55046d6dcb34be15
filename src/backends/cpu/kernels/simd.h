// Highway's vectors for the instruction set in hand, which the build names in OARLOCK_ISA.
//
// Everything in the kernels is static or inside that namespace, and they call nothing from the standard
// library that could be emitted out of line: the linker might hand such a copy, wide instructions and all, to
// other code.
#pragma once

#include <hwy/highway.h>

#include "backends/cpu/kernels/kernels.h"

// A sanitizer would instrument every copy of an unrolled loop, and take minutes over each file.
#if HWY_IS_ASAN || HWY_IS_TSAN
#define OARLOCK_UNROLL _Pragma("GCC unroll 1")
#else
#define OARLOCK_UNROLL _Pragma("GCC unroll 32")
#endif
#define OARLOCK_INLINE static inline __attribute__((always_inline))
#define OARLOCK_LAMBDA __attribute__((always_inline))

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
void add_integers(Kernels& kernels);
void add_epilogues(Kernels& kernels);
void add_depthwise(Kernels& kernels);
void add_winograd(Kernels& kernels);
void add_elementwise(Kernels& kernels);
void add_reductions(Kernels& kernels);
void add_movement(Kernels& kernels);
void add_any_type(Kernels& kernels);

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
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(v, hn::FirstN(Tag(), count), Tag(), to);
#else
  // AVX2's masked store takes dozens of cycles on AMD's cores.
  float lanes[kLanes];
  store(v, lanes);
  int64_t done = 0;
  OARLOCK_UNROLL for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    __builtin_memcpy(to + done, lanes + done, piece * sizeof(float));
    done += piece;
  }
#endif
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

}  // namespace oarlock::cpu::OARLOCK_ISA
