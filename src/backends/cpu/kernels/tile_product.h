// Matrix products: a tile of sums stays in registers while a row of the panel and one element of each row of
// `a` stream past.
#pragma once

#include "backends/cpu/kernels/tile.h"

namespace oarlock::cpu::OARLOCK_ISA {

// The arithmetic of a product. The others derive from this one.
template <int kDepthInVector>
struct Floats {
  static constexpr int kFold = kDepthInVector;
  static constexpr int kTemporaries = 0;    // The registers that `add` needs.
  static constexpr bool kIntegers = false;  // Whether the vectors' bits are.
  static constexpr bool kPairs = false;     // See Balance.

  OARLOCK_INLINE void add(Vec& sum, Vec a, Vec b) { add_product(sum, a, b); }
};

// The sums, a row of the panel and one broadcast must fit the vector registers, and the rows' pointers the
// general ones.
template <class Arithmetic>
constexpr int kWidestPanel = Arithmetic::kPairs ? 2
                             : kHas32Registers  ? 3
                                                : 3 - Arithmetic::kTemporaries;

static constexpr int tile_rows(int vectors) { return kHas32Registers || vectors == 1 ? 8 : 12 / vectors; }

// A tile that needs every register is not unrolled, since g++ 12 would spill a sum.
template <class Arithmetic, int kRows, int kVectors>
constexpr int kStepsInTurn = kRows* kVectors + kVectors + 1 + Arithmetic::kTemporaries <
                                     (kHas32Registers ? 32 : 16)
                                 ? 2
                                 : 1;

// kFold elements, repeated.
template <int kFold>
OARLOCK_INLINE Vec broadcast(const float* from) {
  if constexpr (kFold == 4) {
    return hn::LoadDup128(Tag(), from);
  } else if constexpr (kFold == 2) {
    double pair = 0;
    __builtin_memcpy(&pair, from, sizeof(pair));
    return hn::BitCast(Tag(), hn::Set(hn::ScalableTag<double>(), pair));
  } else {
    return splat(*from);
  }
}

template <class Arithmetic, int kRows, int kVectors>
OARLOCK_INLINE void multiply_add(Vec (&tile)[kRows][kVectors], const float* const (&rows)[kRows], int64_t k,
                                 const float* panel) {
  Vec b[kVectors];
  OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = load(panel + j * kLanes);
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    const Vec a = broadcast<Arithmetic::kFold>(rows[i] + k);
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) Arithmetic::add(tile[i][j], a, b[j]);
  }
}

template <class Arithmetic, int kRows, int kVectors>
OARLOCK_INLINE void sum_products(Vec (&tile)[kRows][kVectors], const PanelProduct& p,
                                 const float* const (&rows)[kRows], const char*& upcoming,
                                 int64_t upcoming_step) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kFold = Arithmetic::kFold;
  constexpr bool kUnrolled = kStepsInTurn<Arithmetic, kRows, kVectors> == 2;
  // A small tile has too few sums to hide the latency of a multiply-add, so it takes odd k into a second set.
  constexpr bool kTwoSets = kRows * kVectors <= 4 && !Arithmetic::kIntegers;
  Vec second[kRows][kVectors];
  clear(second);
  OARLOCK_FOR_TILE(kRows, kVectors) {
    tile[i][j] =
        Arithmetic::kIntegers ? hn::BitCast(Tag(), hn::LoadU(Words(), p.initial_sums + j * kLanes)) : zero();
  }
  const float* panel = p.panel;
  const int64_t* tap = p.tap_offsets;
  do {
    int64_t k = *tap;
    const int64_t end = k + p.run;
    for (; kUnrolled && k + 2 * kFold <= end; k += 2 * kFold) {
      multiply_add<Arithmetic>(tile, rows, k, panel);
      multiply_add<Arithmetic>(kTwoSets ? second : tile, rows, k + kFold, panel + kWidth);
      advance(panel, 2 * kWidth);
      __builtin_prefetch(upcoming, 0, 2);
      advance(upcoming, upcoming_step);
    }
    for (; k < end; k += kFold) {
      multiply_add<Arithmetic>(tile, rows, k, panel);
      advance(panel, kWidth);
      if (kUnrolled) break;
      __builtin_prefetch(upcoming, 0, 2);
      advance(upcoming, upcoming_step);
    }
  } while (++tap != p.tap_offsets + p.taps);
  OARLOCK_FOR_TILE(kRows, kVectors) {
    if (kTwoSets) tile[i][j] += second[i][j];
    if (Arithmetic::kIntegers) tile[i][j] = hn::ConvertTo(Tag(), hn::BitCast(Words(), tile[i][j]));
  }
}

// For one tap, at offset 0.
template <int kRows, int kVectors>
OARLOCK_INLINE void sum_pairs(Vec (&tile)[kRows][kVectors], const PanelProduct& p,
                              const float* const (&rows)[kRows], int64_t row, const char*& upcoming,
                              int64_t upcoming_step) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Balance& balance = *p.balance;
  clear(tile);
  if (balance.pairs && !p.accumulate) {
    const float* column_terms = balance.column_terms + p.first_channel;
    OARLOCK_FOR_TILE(kRows, kVectors)
    tile[i][j] = splat(balance.row_terms[row + i]) + load(column_terms + j * kLanes);
  }
  const float* panel = p.panel;
  int64_t k = 0;
  for (const int64_t end = balance.pairs ? p.run : 0; k + kPairedDepth <= end; advance(k, kPairedDepth)) {
    Vec b[kPairedDepth][kVectors];
    OARLOCK_FOR_TILE(kPairedDepth, kVectors) b[i][j] = load(panel + i * kWidth + j * kLanes);
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec first = splat(rows[i][k + 1]);
      const Vec second = splat(rows[i][k + 2]);
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j)
          add_product(tile[i][j], first + b[2][j], second + b[1][j]);
      // Another row's, so that it does not wait for those.
      const int other = (i + kRows / 2) % kRows;
      const Vec plain = splat(rows[other][k]);
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) add_product(tile[other][j], plain, b[0][j]);
    }
    advance(panel, kPairedDepth * kWidth);
    __builtin_prefetch(upcoming, 0, 2);
    advance(upcoming, upcoming_step);
  }
  for (; k < p.run; ++k, advance(panel, kWidth)) multiply_add<Floats<1>>(tile, rows, k, panel);
  const float* column_factors = balance.column_factors + p.first_channel;
  OARLOCK_FOR_TILE(kRows, kVectors)
  tile[i][j] = tile[i][j] * splat(balance.row_factors[row + i]) * load(column_factors + j * kLanes);
}

// The vector of a row's columns, from its vectors of folded sums.
template <int kFold, int kVectors>
OARLOCK_INLINE Vec unfolded(const Vec (&sums)[kVectors], int vector) {
  if constexpr (kFold == 1) {
    return sums[vector];
  } else {
    const Vec low = unfolded<kFold / 2>(sums, 2 * vector);
    const Vec high =
        (2 * vector + 1) * kFold / 2 < kVectors ? unfolded<kFold / 2>(sums, 2 * vector + 1) : low;
    return add_neighbours(low, high);
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void prefetch_tile(const void* array, int64_t element_size, int64_t offset, int64_t stride) {
  const char* row = static_cast<const char*>(array) + offset * element_size;
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i, advance(row, stride * element_size)) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors * kLanes; j += kCacheLine)
        __builtin_prefetch(row + j * element_size, 0, 2);
  }
}

// Rows `row` to `end`, a whole number of tiles.
template <class Arithmetic, int kRows, int kVectors>
static __attribute__((noinline)) void multiply_tiles(const PanelProduct& p, int64_t row, int64_t end) {
  constexpr bool kIntegers = Arithmetic::kIntegers;
  constexpr int kResults = (kVectors + Arithmetic::kFold - 1) / Arithmetic::kFold;
  const bool first_line = row < p.line_length;
  const float* line = first_line ? p.a : p.a + row / p.line_length * p.line_stride;
  int64_t column = first_line ? row : row % p.line_length;
  // The fetches are spread evenly over the turns of the inner loop, since a burst of them would stall it.
  const auto* upcoming = reinterpret_cast<const char*>(p.panel);
  int64_t upcoming_step = 0;
  if (p.upcoming_size > 0) {
    constexpr int64_t kDepthInTurn =
        Arithmetic::kPairs ? kPairedDepth : kStepsInTurn<Arithmetic, kRows, kVectors> * Arithmetic::kFold;
    const int64_t bytes_per_row = p.upcoming_size * 4 / (p.m - p.first_row) + 1;
    const int64_t turns = p.taps * ((p.run + kDepthInTurn - 1) / kDepthInTurn);
    upcoming = reinterpret_cast<const char*>(p.upcoming) + (row - p.first_row) * bytes_per_row;
    upcoming_step = lesser(64, (bytes_per_row * kRows + turns - 1) / turns);
  }
  const int64_t last_lanes = p.columns - (kResults - 1) * kLanes;
  // If the rows of c are adjacent, a short vector can be stored whole: the rows after it overwrite the
  // excess. AVX-512 stores a part of one faster than it stores across a cache line.
  const int64_t stores_whole_until =
      kLanes < 16 && p.c_stride == p.columns && !p.accumulate ? p.m - kRows - kLanes : 0;
  for (; row < end; row += kRows) {
    const float* rows[kRows];
    if (HWY_LIKELY(column + kRows <= p.line_length)) {
      rows[0] = line + column * p.a_stride;
      OARLOCK_UNROLL for (int i = 1; i < kRows; ++i) rows[i] = rows[i - 1] + p.a_stride;
      column += kRows;
    } else {
      OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
        if (column == p.line_length) {
          line += p.line_stride;
          column = 0;
        }
        rows[i] = line + column++ * p.a_stride;
      }
    }
    if (!kIntegers && p.upcoming_c_offset != 0) {
      const int64_t upcoming_tile = row * p.c_stride + p.first_channel + p.upcoming_c_offset;
      prefetch_tile<kRows, kResults>(p.c, sizeof(float), upcoming_tile, p.c_stride);
      if (p.residual != nullptr)
        prefetch_tile<kRows, kResults>(p.residual, sizeof(float), upcoming_tile, p.c_stride);
    }

    Vec sums[kRows][kVectors];
    if constexpr (Arithmetic::kPairs) {
      sum_pairs(sums, p, rows, row, upcoming, upcoming_step);
    } else {
      sum_products<Arithmetic>(sums, p, rows, upcoming, upcoming_step);
    }
    Vec tile[kRows][kResults];
    OARLOCK_FOR_TILE(kRows, kResults) tile[i][j] = unfolded<Arithmetic::kFold>(sums[i], j);
    advance(row, 0);
    TilePlace place{row * p.c_stride + p.first_channel, p.c_stride, last_lanes, kRows};
    if (!kIntegers && p.accumulate) add_tile(tile, static_cast<const float*>(p.c), place);
    finish<kIntegers>(tile, p.epilogue, p.first_channel, p.residual, place);
    if (row < stores_whole_until) place.last_lanes = kLanes;
    store_result<kIntegers>(tile, p.epilogue, p.c, place);
  }
}

// A last tile of a row or two would wait on latency, so the tiles differ by at most one row.
template <class Arithmetic, int kRows, int kVectors>
OARLOCK_INLINE void multiply_evenly(const PanelProduct& p, int64_t tiles) {
  const int64_t taller = p.m - p.first_row - tiles * (kRows - 1);
  if constexpr (kRows > 1) {
    if (taller <= 0) return multiply_evenly<Arithmetic, kRows - 1, kVectors>(p, tiles);
  }
  const int64_t middle = p.first_row + taller * kRows;
  multiply_tiles<Arithmetic, kRows, kVectors>(p, p.first_row, middle);
  if constexpr (kRows > 1) {
    if (middle < p.m) multiply_tiles<Arithmetic, kRows - 1, kVectors>(p, middle, p.m);
  }
}

template <class Arithmetic, int kVectors>
static void multiply_rows(const PanelProduct& p) {
  constexpr int kRows = tile_rows(kVectors);
  multiply_evenly<Arithmetic, kRows, kVectors>(p, (p.m - p.first_row + kRows - 1) / kRows);
}

template <class Arithmetic, int kVectors = kWidestPanel<Arithmetic>>
static void multiply_panel(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiply_panel<Arithmetic, kVectors - 1>(p);
  }
  multiply_rows<Arithmetic, kVectors>(p);
}

template <class Arithmetic>
OARLOCK_INLINE ProductKernel
product_kernel(void (*function)(const PanelProduct&) = multiply_panel<Arithmetic>) {
  ProductKernel kernel{{}, function};
  for (int vectors = 1; vectors <= kWidestPanel<Arithmetic>; ++vectors)
    kernel.tile_rows[vectors] = tile_rows(vectors);
  return kernel;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
