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

// Such a tile takes two k in each turn of its loop. Unrolling one that needs every register makes g++ 12
// spill a sum.
constexpr bool has_spare_register(int rows, int vectors) {
  return rows * vectors + vectors + 1 < (kHas32Registers ? 32 : 16);
}

template <int kRows, int kVectors>
OARLOCK_INLINE void multiply_add(Vec (&tile)[kRows][kVectors], const float* const (&rows)[kRows], int64_t k,
                                 const float* panel) {
  Vec b[kVectors];
  OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = load(panel + j * kLanes);
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    const Vec a = splat(rows[i][k]);
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) add_product(tile[i][j], a, b[j]);
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void sum_products(Vec (&tile)[kRows][kVectors], const PanelProduct& p,
                                 const float* const (&rows)[kRows], const char*& upcoming,
                                 int64_t upcoming_step) {
  constexpr int64_t kWidth = kVectors * kLanes;
  // A small tile has too few sums to hide the latency of a multiply-add, so it takes odd k into a second set.
  constexpr bool kTwoSets = kRows * kVectors <= 4;
  constexpr bool kHasSpareRegister = has_spare_register(kRows, kVectors);
  Vec second[kRows][kVectors];
  clear(tile);
  clear(second);
  const float* panel = p.panel;
  const int64_t* tap = p.tap_offsets;
  do {
    int64_t k = *tap;
    const int64_t end = k + p.run;
    for (; kHasSpareRegister && k + 2 <= end; k += 2) {
      multiply_add(tile, rows, k, panel);
      multiply_add(kTwoSets ? second : tile, rows, k + 1, panel + kWidth);
      advance(panel, 2 * kWidth);
      __builtin_prefetch(upcoming, 0, 2);
      advance(upcoming, upcoming_step);
    }
    for (; k < end; ++k) {
      multiply_add(tile, rows, k, panel);
      advance(panel, kWidth);
      if (kHasSpareRegister) break;
      __builtin_prefetch(upcoming, 0, 2);
      advance(upcoming, upcoming_step);
    }
  } while (++tap != p.tap_offsets + p.taps);
  OARLOCK_UNROLL for (int i = 0; kTwoSets && i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) tile[i][j] += second[i][j];
  }
}

template <int kRows, int kVectors>
OARLOCK_INLINE void prefetch_tile(const float* tile, int64_t stride) {
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i, advance(tile, stride)) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors * kLanes; j += kCacheLine) __builtin_prefetch(tile + j, 0, 2);
  }
}

// Rows `row` to `end`, a whole number of tiles.
template <int kRows, int kVectors>
__attribute__((noinline)) void multiply_tiles(const PanelProduct& p, int64_t row, int64_t end) {
  const bool first_line = row < p.line_length;
  const float* line = first_line ? p.a : p.a + row / p.line_length * p.line_stride;
  int64_t column = first_line ? row : row % p.line_length;
  // The fetches are spread evenly over the turns of the inner loop, since a burst of them would stall it.
  const auto* upcoming = reinterpret_cast<const char*>(p.panel);
  int64_t upcoming_step = 0;
  if (p.upcoming_size > 0) {
    const int64_t bytes_per_row = p.upcoming_size * 4 / (p.m - p.first_row) + 1;
    const int64_t turns = p.taps * (has_spare_register(kRows, kVectors) ? (p.run + 1) / 2 : p.run);
    upcoming = reinterpret_cast<const char*>(p.upcoming) + (row - p.first_row) * bytes_per_row;
    upcoming_step = lesser(64, (bytes_per_row * kRows + turns - 1) / turns);
  }
  const int64_t last_lanes = p.columns - (kVectors - 1) * kLanes;
  // If the rows of c are adjacent, a short vector can be stored whole: the rows after it overwrite the
  // excess.
  const int64_t stores_whole_until = last_lanes == kLanes                       ? end
                                     : p.c_stride == p.columns && !p.accumulate ? p.m - kRows - kLanes
                                                                                : 0;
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
    const int64_t upcoming_tile = row * p.c_stride + p.upcoming_c_offset;
    prefetch_tile<kRows, kVectors>(p.c + upcoming_tile, p.c_stride);
    if (p.residual != nullptr) prefetch_tile<kRows, kVectors>(p.residual + upcoming_tile, p.c_stride);

    Vec tile[kRows][kVectors];
    sum_products(tile, p, rows, upcoming, upcoming_step);
    advance(row, 0);
    const int64_t offset = row * p.c_stride;
    if (p.accumulate) add_tile(tile, p.c + offset, p.c_stride, last_lanes);
    if (p.epilogue != nullptr) {
      finish(
          tile, *p.epilogue, p.first_channel, p.residual != nullptr, [&]() __attribute__((always_inline)) {
            add_tile(tile, p.residual + offset, p.c_stride, last_lanes);
          });
    }
    if (HWY_LIKELY(row < stores_whole_until)) {
      store_tile(tile, p.c + offset, p.c_stride, kLanes);
    } else {
      store_tile(tile, p.c + offset, p.c_stride, last_lanes);
    }
  }
}

// A last tile of a row or two would wait on latency, so the tiles differ by at most one row.
template <int kRows, int kVectors>
OARLOCK_INLINE void multiply_evenly(const PanelProduct& p, int64_t tiles) {
  const int64_t taller = p.m - p.first_row - tiles * (kRows - 1);
  if constexpr (kRows > 1) {
    if (taller <= 0) return multiply_evenly<kRows - 1, kVectors>(p, tiles);
  }
  const int64_t middle = p.first_row + taller * kRows;
  multiply_tiles<kRows, kVectors>(p, p.first_row, middle);
  if constexpr (kRows > 1) {
    if (middle < p.m) multiply_tiles<kRows - 1, kVectors>(p, middle, p.m);
  }
}

template <int kVectors>
void multiply_panel(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(p);
  }
  constexpr int kRows = tile_rows(kVectors);
  multiply_evenly<kRows, kVectors>(p, (p.m - p.first_row + kRows - 1) / kRows);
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
