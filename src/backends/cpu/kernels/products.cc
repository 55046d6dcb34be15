// Matrix products: a tile of sums stays in registers while a row of the panel and one element of each row of
// `a` stream past.
#include "backends/cpu/kernels/simd.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

// The sums, a row of the panel and one broadcast must fit the vector registers, and the rows' pointers the
// general ones.
constexpr int kWidestPanel = kHas32Registers ? 4 : 3;
constexpr int tile_rows(int vectors) {
  if (vectors > kWidestPanel) return 0;
  if (kHas32Registers) return vectors == 4 ? 6 : 8;
  return vectors == 1 ? 8 : 12 / vectors;
}

template <int kRows, int kVectors>
OARLOCK_INLINE void multiply_add(Vec (&tile)[kRows][kVectors], const float* const (&rows)[kRows], int64_t k,
                                 const float* panel) {
  Vec b[kVectors];
  OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = load(panel + j * kLanes);
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    const Vec a = splat(rows[i][k]);
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) tile[i][j] = hn::MulAdd(a, b[j], tile[i][j]);
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void multiply_tile(const PanelProduct& p, const float* const (&rows)[kRows],
                                  int64_t first_row) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t last_lanes = p.columns - (kVectors - 1) * kLanes;
  const int64_t c_stride = p.c_stride;
  float* c = p.c + first_row * c_stride;
  const auto load_from = [&](const float* matrix, int i, int j) __attribute__((always_inline)) {
    return load(matrix + i * c_stride + j * kLanes, j + 1 < kVectors ? kLanes : last_lanes);
  };

  // A small tile has too few sums to hide the latency of a multiply-add, so it takes odd k into a second set.
  constexpr bool kTwoSets = kRows * kVectors <= 4;
  Vec tile[kRows][kVectors];
  Vec second[kRows][kVectors];
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) tile[i][j] = second[i][j] = zero();
    __builtin_prefetch(c + i * c_stride);
  }
  const float* panel = p.panel;
  for (int64_t tap = 0; tap < p.taps; ++tap) {
    int64_t k = p.tap_offsets[tap];
    const int64_t end = k + p.run;
    for (; k + 2 <= end; k += 2, panel += 2 * kWidth) {
      multiply_add(tile, rows, k, panel);
      multiply_add(kTwoSets ? second : tile, rows, k + 1, panel + kWidth);
    }
    if (k < end) {
      multiply_add(tile, rows, k, panel);
      panel += kWidth;
    }
  }
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) tile[i][j] =
        kTwoSets ? tile[i][j] + second[i][j] : tile[i][j];
  }
  if (p.accumulate) {
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) tile[i][j] += load_from(c, i, j);
    }
  }
  if (p.epilogue != nullptr) {
    finish(
        tile, *p.epilogue, p.first_channel,
        p.residual != nullptr, [&](int i, int j) __attribute__((always_inline)) {
          return load_from(p.residual + first_row * c_stride, i, j);
        });
  }
  if (HWY_LIKELY(last_lanes == kLanes)) {
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) store(tile[i][j], c + i * c_stride + j * kLanes);
    }
    return;
  }
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      store(tile[i][j], c + i * c_stride + j * kLanes, j + 1 < kVectors ? kLanes : last_lanes);
    }
  }
}

// Rows `row` to `end`, a whole number of tiles.
template <int kRows, int kVectors>
__attribute__((noinline)) void multiply_tiles(const PanelProduct& p, int64_t row, int64_t end) {
  constexpr int64_t kCacheLine = 16;
  const bool first_line = row < p.line_length;
  const float* line = first_line ? p.a : p.a + row / p.line_length * p.line_stride;
  int64_t column = first_line ? row : row % p.line_length;
  int64_t fetched = row == p.first_row ? 0 : p.upcoming_size;
  const int64_t fetch_share = p.upcoming_size == 0 ? 0 : p.upcoming_size * kRows / (end - row) + kCacheLine;
  for (; row < end; row += kRows) {
    const float* rows[kRows];
    if (HWY_LIKELY(column + kRows <= p.line_length)) {
      OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) rows[i] = line + (column + i) * p.a_stride;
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
    for (const int64_t goal = lesser(fetched + fetch_share, p.upcoming_size); fetched < goal;
         fetched += kCacheLine) {
      __builtin_prefetch(p.upcoming + fetched, 0, 2);
    }
    multiply_tile<kRows, kVectors>(p, rows, row);
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void multiply_last_rows(const PanelProduct& p, int64_t row, int64_t end) {
  if (end - row == kRows) return multiply_tiles<kRows, kVectors>(p, row, end);
  if constexpr (kRows > 1) multiply_last_rows<kRows - 1, kVectors>(p, row, end);
}

template <int kVectors>
void multiply_panel(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(p);
  }
  constexpr int kRows = tile_rows(kVectors);
  // A remainder of a row or two would wait on latency, so it shares the last whole tile's rows.
  const int64_t rest = (p.m - p.first_row) % kRows;
  const bool shares = rest > 0 && rest * kVectors < 8 && p.m - p.first_row > kRows;
  const int64_t whole = p.m - rest - (shares ? kRows : 0);
  const int64_t middle = shares ? (whole + p.m) / 2 : whole;
  if (whole > p.first_row) multiply_tiles<kRows, kVectors>(p, p.first_row, whole);
  multiply_last_rows<kRows, kVectors>(p, whole, middle);
  multiply_last_rows<kRows, kVectors>(p, middle, p.m);
}

void dot_rows(const float* a, int64_t a_stride, int64_t rows, const float* b, int64_t depth, float* out) {
  for (int64_t row = 0; row < rows; ++row, a += a_stride) {
    Vec sums[4] = {zero(), zero(), zero(), zero()};
    int64_t k = 0;
    for (; k + 4 * kLanes <= depth; k += 4 * kLanes) {
      OARLOCK_UNROLL for (int j = 0; j < 4; ++j) {
        sums[j] = hn::MulAdd(load(a + k + j * kLanes), load(b + k + j * kLanes), sums[j]);
      }
    }
    for (; k < depth; k += kLanes)
      sums[0] = hn::MulAdd(load(a + k, depth - k), load(b + k, depth - k), sums[0]);
    out[row] = sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
}

double saturate(int64_t rounds) {
  constexpr int kChains = 12;
  volatile float opaque = 0.5f;
  const Vec half = splat(opaque);
  Vec chains[kChains];
  OARLOCK_UNROLL for (Vec& chain : chains) chain = splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    OARLOCK_UNROLL for (Vec& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  OARLOCK_UNROLL for (const Vec& chain : chains) opaque = sum_of_lanes(chain);
  return 2. * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace

void add_products(Kernels& kernels) {
  for (int vectors = 1; vectors <= kWidestPanel; ++vectors) kernels.tile_rows[vectors] = tile_rows(vectors);
  kernels.multiply_panel = multiply_panel<kWidestPanel>;
  kernels.dot_rows = dot_rows;
  kernels.saturate = saturate;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
