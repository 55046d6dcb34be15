// A tile of sums in registers: what is done to it, and how it is stored.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace oarlock::cpu::OARLOCK_ISA {

// Without real vectors, nothing is computed in integers.
constexpr bool kHasIntegers = kLanes > 1;

using Words = hn::RebindToSigned<Tag>;
using Bytes = hn::Rebind<int8_t, Tag>;

OARLOCK_INLINE Vec load(const int8_t* from) {
  return hn::ConvertTo(Tag(), hn::PromoteTo(Words(), hn::LoadU(Bytes(), from)));
}

OARLOCK_INLINE Vec load(const int8_t* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Vec{_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8((1 << count) - 1, from)))};
#else
  int8_t lanes[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) lanes[i] = from[i];
  return load(lanes);
#endif
}

// `v` holds whole numbers in the range of an int8.
OARLOCK_INLINE void store(Vec v, int8_t* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(0xFFFF, _mm512_maskz_cvtps_epi32(0xFFFF, v.raw));
  if (HWY_LIKELY(count >= kLanes)) return _mm_storeu_si128(reinterpret_cast<__m128i*>(to), bytes);
  _mm_mask_storeu_epi8(to, (1 << count) - 1, bytes);
#else
  const Vec shifter = splat(0x1.8p23f);
  const auto bytes = hn::DemoteTo(Bytes(), hn::BitCast(Words(), v + shifter) - hn::BitCast(Words(), shifter));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, Bytes(), to);
  int8_t lanes[kLanes];
  hn::StoreU(bytes, Bytes(), lanes);
  for (int64_t i = 0; i < count; ++i) to[i] = lanes[i];
#endif
}

// The sums of neighbouring lanes: those of `low`, and then those of `high`.
OARLOCK_INLINE Vec add_neighbours(Vec low, Vec high) {
#if HWY_TARGET == HWY_SCALAR
  return low + high;
#else
  return hn::ConcatEven(Tag(), high, low) + hn::ConcatOdd(Tag(), high, low);
#endif
}

// Where a tile lies in an array. Only its first `rows` exist, and `last_lanes` of their last vectors.
struct TilePlace {
  int64_t offset, stride, last_lanes, rows;
};

// Row i and vector j of a tile. Plain loops, since g++ 12 leaves a tile in memory once a lambda captures it.
#define OARLOCK_FOR_TILE(rows, vectors) \
  OARLOCK_UNROLL for (int j = 0; j < (vectors); ++j) OARLOCK_UNROLL for (int i = 0; i < (rows); ++i)

template <int kRows, int kVectors, class T, class Visit>
OARLOCK_INLINE void visit_rows(Vec (&tile)[kRows][kVectors], T* row, int64_t stride, int64_t last_lanes,
                               int64_t rows, const Visit& visit) {
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i, advance(row, stride)) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      if (i < rows) tile[i][j] = visit(tile[i][j], row + j * kLanes, j + 1 < kVectors ? kLanes : last_lanes);
    }
  }
}

// Replaces each vector that exists by `visit(sum, address, lanes)`.
template <int kRows, int kVectors, class T, class Visit>
OARLOCK_INLINE void for_each_placed(Vec (&tile)[kRows][kVectors], T* array, TilePlace place,
                                    const Visit& visit) {
  if (HWY_LIKELY(place.last_lanes >= kLanes)) {
    visit_rows(tile, array + place.offset, place.stride, kLanes, place.rows, visit);
  } else {
    visit_rows(tile, array + place.offset, place.stride, place.last_lanes, place.rows, visit);
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void clear(Vec (&tile)[kRows][kVectors]) {
  OARLOCK_FOR_TILE(kRows, kVectors) tile[i][j] = zero();
}

template <int kRows, int kVectors>
OARLOCK_INLINE void add_tile(Vec (&tile)[kRows][kVectors], const float* array, TilePlace place) {
  for_each_placed(tile, array, place, [](Vec sum, const float* from, int64_t lanes) OARLOCK_LAMBDA {
    return sum + load(from, lanes);
  });
}

template <int kRows, int kVectors, class T>
OARLOCK_INLINE void store_tile(Vec (&tile)[kRows][kVectors], T* array, TilePlace place) {
  for_each_placed(tile, array, place, [](Vec sum, T* to, int64_t lanes) OARLOCK_LAMBDA {
    store(sum, to, lanes);
    return sum;
  });
}

// Applies the epilogue to a tile whose vector j holds the channels from `channel` + j * kLanes on.
template <bool kQuantizes, int kRows, int kVectors>
OARLOCK_INLINE void finish(Vec (&y)[kRows][kVectors], const Epilogue& epilogue, int64_t channel,
                           const void* residual, TilePlace place) {
  for (const EpilogueStage* stage = epilogue.begin; stage != epilogue.end; ++stage) {
    const EpilogueStage::Kind kind = stage->kind;
    if (kind == EpilogueStage::kAffine) {
      const float* scale = stage->scale + channel;
      const float* bias = stage->bias + channel;
      OARLOCK_FOR_TILE(kRows, kVectors)
      y[i][j] = hn::MulAdd(y[i][j], load(scale + j * kLanes), load(bias + j * kLanes));
    } else if (kind == EpilogueStage::kClamp) {
      OARLOCK_FOR_TILE(kRows, kVectors) y[i][j] = clamp(y[i][j], stage->low, stage->high);
    } else if (kind == EpilogueStage::kHardSwish) {
      OARLOCK_FOR_TILE(kRows, kVectors) y[i][j] = hard_swish(y[i][j]);
    } else if (kind == EpilogueStage::kAddFloats) {
      add_tile(y, static_cast<const float*>(residual), place);
    } else if (!kQuantizes || kind == EpilogueStage::kLeaky) {
      OARLOCK_FOR_TILE(kRows, kVectors) y[i][j] = leaky(y[i][j], load(stage->scale + channel + j * kLanes));
    } else if (kind == EpilogueStage::kRoundEven) {
      OARLOCK_FOR_TILE(kRows, kVectors) y[i][j] = hn::Round(y[i][j]);
    } else if (kind == EpilogueStage::kRoundAway) {
      // A half itself would round the float just below a half up.
      OARLOCK_FOR_TILE(kRows, kVectors)
      y[i][j] = hn::Trunc(y[i][j] + hn::CopySignToAbs(splat(0.49999997f), y[i][j]));
    } else {
      for_each_placed(y, static_cast<const int8_t*>(residual), place,
                      [scale = splat(*stage->scale)](Vec sum, const int8_t* from, int64_t lanes)
                          OARLOCK_LAMBDA { return hn::MulAdd(load(from, lanes), scale, sum); });
    }
  }
}

template <bool kQuantizes, int kRows, int kVectors>
OARLOCK_INLINE void store_result(Vec (&tile)[kRows][kVectors], const Epilogue& epilogue, void* array,
                                 TilePlace place) {
  if (kQuantizes && epilogue.gives_bytes) return store_tile(tile, static_cast<int8_t*>(array), place);
  store_tile(tile, static_cast<float*>(array), place);
}

}  // namespace oarlock::cpu::OARLOCK_ISA
