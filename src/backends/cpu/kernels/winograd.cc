// The transforms of Winograd's F(4, 3) at the points 0, +-a, +-b and infinity, with a = 1/sqrt 2 and b =
// sqrt 2. These points lose about five times less precision than the textbook's 1 and 2.
//
// A tile has kHigh by kWide points, stored column by column. Each is 6, or 1 for an axis that is left as it
// is.
#include "backends/cpu/kernels/tile.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

constexpr float kA = 0.70710678118654752f;
constexpr float kB = 1.41421356237309505f;

template <int kSide>
constexpr int kTaps = kSide == 6 ? 3 : 1;
template <int kSide>
constexpr int kOutputs = kSide == 6 ? 4 : 1;

OARLOCK_INLINE void transform_weights(const Vec (&in)[1], Vec (&out)[1]) { out[0] = in[0]; }
OARLOCK_INLINE void transform_input(const Vec (&in)[1], Vec (&out)[1]) { out[0] = in[0]; }
OARLOCK_INLINE void transform_output(const Vec (&in)[1], Vec (&out)[1]) { out[0] = in[0]; }

// The filter's polynomial at each point, over the product of that point's distances to the others.
OARLOCK_INLINE void transform_weights(const Vec (&g)[3], Vec (&out)[6]) {
  const auto& [g0, g1, g2] = g;
  const Vec even_a = hn::MulAdd(g2, splat(-1.f / 3), g0 * splat(-2.f / 3));
  const Vec even_b = hn::MulAdd(g2, splat(1.f / 3), g0 * splat(1.f / 6));
  out[0] = g0;
  out[1] = hn::NegMulAdd(g1, splat(kA * 2 / 3), even_a);
  out[2] = hn::MulAdd(g1, splat(kA * 2 / 3), even_a);
  out[3] = hn::MulAdd(g1, splat(kB / 6), even_b);
  out[4] = hn::NegMulAdd(g1, splat(kB / 6), even_b);
  out[5] = g2;
}

OARLOCK_INLINE void transform_input(const Vec (&d)[6], Vec (&out)[6]) {
  const Vec even_a = hn::NegMulAdd(d[2], splat(2), d[4]);
  const Vec odd_a = hn::NegMulAdd(d[1], splat(2), d[3]);
  const Vec even_b = hn::NegMulAdd(d[2], splat(0.5f), d[4]);
  const Vec odd_b = hn::NegMulAdd(d[1], splat(0.5f), d[3]);
  out[0] = hn::NegMulAdd(d[2], splat(2.5f), d[0] + d[4]);
  out[1] = hn::MulAdd(odd_a, splat(kA), even_a);
  out[2] = hn::NegMulAdd(odd_a, splat(kA), even_a);
  out[3] = hn::MulAdd(odd_b, splat(kB), even_b);
  out[4] = hn::NegMulAdd(odd_b, splat(kB), even_b);
  out[5] = hn::NegMulAdd(d[3], splat(2.5f), d[1] + d[5]);
}

OARLOCK_INLINE void transform_output(const Vec (&m)[6], Vec (&out)[4]) {
  const Vec sum_a = m[1] + m[2];
  const Vec sum_b = m[3] + m[4];
  const Vec difference_a = m[1] - m[2];
  const Vec difference_b = m[3] - m[4];
  out[0] = m[0] + sum_a + sum_b;
  out[1] = hn::MulAdd(difference_a, splat(kA), difference_b * splat(kB));
  out[2] = hn::MulAdd(sum_a, splat(0.5f), sum_b + sum_b);
  out[3] = hn::MulAdd(difference_a, splat(kA / 2), hn::MulAdd(difference_b, splat(kB * 2), m[5]));
}

template <int kRows, int kColumns>
OARLOCK_INLINE void take_column(const Vec (&tile)[kRows][kColumns], int x, Vec (&column)[kRows]) {
  OARLOCK_UNROLL for (int y = 0; y < kRows; ++y) column[y] = tile[y][x];
}

template <int kCount>
OARLOCK_INLINE void store_points(const Vec (&points)[kCount], float*& to, int64_t point_stride) {
  OARLOCK_UNROLL for (const Vec& point : points) {
    store(point, to);
    advance(to, point_stride);
  }
}

template <int kHigh, int kWide>
void winograd_weights(const float* const (&taps)[9], int64_t count, float* transformed,
                      int64_t point_stride) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec rows[kTaps<kHigh>][kWide];
    OARLOCK_UNROLL for (int y = 0; y < kTaps<kHigh>; ++y) {
      Vec row[kTaps<kWide>];
      OARLOCK_UNROLL for (int x = 0; x < kTaps<kWide>; ++x) {
        const float* tap = taps[y * kTaps<kWide> + x];
        row[x] = tap == nullptr ? zero() : load(tap + i);
      }
      transform_weights(row, rows[y]);
    }
    float* to = transformed + i;
    OARLOCK_UNROLL for (int x = 0; x < kWide; ++x) {
      Vec column[kTaps<kHigh>];
      Vec points[kHigh];
      take_column(rows, x, column);
      transform_weights(column, points);
      store_points(points, to, point_stride);
    }
  }
}

template <int kHigh, int kWide, bool kAtEdge>
OARLOCK_INLINE void transform_tile(const WinogradInput& p, int64_t first_column, float* transformed) {
  const int64_t channels = p.channels;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vec rows[kHigh][kWide];
    OARLOCK_UNROLL for (int y = 0; y < kHigh; ++y) {
      const bool row_outside = kAtEdge && p.rows[y] == nullptr;
      const float* from = (row_outside ? transformed : p.rows[y]) + first_column * p.pixel_stride + channel;
      Vec pixels[kWide];
      OARLOCK_UNROLL for (int x = 0; x < kWide; ++x, advance(from, p.pixel_stride)) {
        const bool outside =
            row_outside || (kAtEdge && (first_column + x < 0 || first_column + x >= p.width));
        pixels[x] = outside ? zero() : load(from, kAtEdge ? channels - channel : kLanes);
      }
      transform_input(pixels, rows[y]);
    }
    float* to = transformed + channel;
    OARLOCK_UNROLL for (int x = 0; x < kWide; ++x) {
      Vec column[kHigh];
      Vec points[kHigh];
      take_column(rows, x, column);
      transform_input(column, points);
      store_points(points, to, p.point_stride);
    }
  }
}

template <int kHigh, int kWide>
void winograd_input(const WinogradInput& input) {
  const WinogradInput p = input;  // The stores cannot alias a local copy.
  bool plain = p.channels % kLanes == 0;
  for (int y = 0; y < kHigh; ++y) plain = plain && p.rows[y] != nullptr;
  for (int64_t tile = 0; tile < p.tiles; ++tile) {
    const int64_t column = p.first_column + kOutputs<kWide> * tile;
    float* transformed = p.transformed + tile * p.tile_stride;
    if (plain && column >= 0 && column + kWide <= p.width) {
      transform_tile<kHigh, kWide, false>(p, column, transformed);
    } else {
      transform_tile<kHigh, kWide, true>(p, column, transformed);
    }
  }
}

// Each of the filter's polynomials is taken at its point as it is, and the sums are divided afterwards.
constexpr float kPoints[6] = {0, kA, -kA, kB, -kB, 0};
constexpr float kDivisors[6] = {1, -2.f / 3, -2.f / 3, 1.f / 6, 1.f / 6, 1};

// The six points of column `x`, for one vector of outputs. The first and the last need only one column of
// taps.
template <bool kOneColumn>
__attribute__((noinline)) void multiply_column(const WinogradProducts& p, int x, int64_t output) {
  const int64_t tap_stride = p.tap_stride;
  const int64_t input_stride = p.input_stride;
  const int64_t width = p.width;
  const float* taps = p.taps + output + (x == 5 ? 2 * tap_stride : 0);
  const float* upcoming = p.upcoming_taps + output + x * 3 / 2 * tap_stride;
  const float* inputs = p.inputs + 6 * x * input_stride;
  const Vec point = splat(kPoints[x]);
  Vec sums[6][kFewWinogradTiles];
  clear(sums);
  for (int64_t left = p.channels; left > 0; --left) {
    const auto row = [&](int y) OARLOCK_LAMBDA {
      const float* g = taps + 3 * y * tap_stride;
      if (kOneColumn) return load(g);
      return hn::MulAdd(hn::MulAdd(load(g + 2 * tap_stride), point, load(g + tap_stride)), point, load(g));
    };
    const Vec g[3] = {row(0), row(1), row(2)};
    OARLOCK_UNROLL for (int y = 0; y < 6; ++y) {
      const Vec even = hn::MulAdd(g[2], splat(y < 3 ? 0.5f : 2), g[0]);
      const Vec weight = y == 0       ? g[0]
                         : y == 5     ? g[2]
                         : y % 2 == 1 ? hn::MulAdd(g[1], splat(kPoints[y]), even)
                                      : hn::NegMulAdd(g[1], splat(-kPoints[y]), even);
      OARLOCK_UNROLL for (int tile = 0; tile < kFewWinogradTiles; ++tile) sums[y][tile] =
          hn::MulAdd(weight, splat(inputs[y * input_stride + tile * kWinogradPiece]), sums[y][tile]);
    }
    __builtin_prefetch(upcoming, 0, 2);
    __builtin_prefetch(upcoming + tap_stride, 0, 2);
    advance(upcoming, width);
    advance(taps, width);
    advance(inputs, 1);
  }
  OARLOCK_FOR_TILE(6, kFewWinogradTiles) {
    float* place = p.sums + (6 * x + i) * p.sums_stride + j * width + output;
    if (j < p.tiles)
      store(hn::MulAdd(sums[i][j], splat(kDivisors[x] * kDivisors[i]), p.accumulate ? load(place) : zero()),
            place);
  }
}

[[maybe_unused]] void winograd_products(const WinogradProducts& p) {
  for (int64_t output = 0; output < p.width; output += kLanes) {
    for (int x = 0; x < 6; ++x)
      x % 5 == 0 ? multiply_column<true>(p, x, output) : multiply_column<false>(p, x, output);
  }
}

template <int kHigh, int kWide>
void winograd_output(const WinogradOutput& p) {
  const int64_t point_stride = p.point_stride;
  const int64_t pixel_stride = p.pixel_stride;
  const float* transformed = p.transformed;
  for (int64_t x = 0; x < p.width; x += kOutputs<kWide>) {
    const int64_t pixels = p.width - x;
    for (int64_t channel = 0; channel < p.channels; channel += kLanes, transformed += kLanes) {
      const int64_t lanes = p.channels - channel;
      Vec columns[kWide][kOutputs<kHigh>];
      const float* from = transformed;
      OARLOCK_UNROLL for (int j = 0; j < kWide; ++j) {
        Vec points[kHigh];
        OARLOCK_UNROLL for (int i = 0; i < kHigh; ++i, advance(from, point_stride)) points[i] = load(from);
        transform_output(points, columns[j]);
      }
      const TilePlace place{x * pixel_stride + channel, pixel_stride, lanes, pixels};
      for (int y = 0; y < kOutputs<kHigh> && p.rows[y] != nullptr; ++y) {
        Vec points[kWide];
        Vec row[kOutputs<kWide>];
        take_column(columns, y, points);
        transform_output(points, row);
        Vec tile[kOutputs<kWide>][1];
        OARLOCK_UNROLL for (int i = 0; i < kOutputs<kWide>; ++i) tile[i][0] = row[i];
        finish<false>(tile, p.epilogue, p.first_channel + channel, p.residual_rows[y], place);
        store_tile(tile, p.rows[y], place);
      }
    }
  }
}

template <int kHigh, int kWide>
constexpr WinogradKernels kTransforms{winograd_weights<kHigh, kWide>, winograd_input<kHigh, kWide>,
                                      winograd_output<kHigh, kWide>};

}  // namespace

void add_winograd(Kernels& kernels) {
  kernels.winograd_down = kTransforms<6, 1>;
  kernels.winograd_across = kTransforms<1, 6>;
  kernels.winograd_both = kTransforms<6, 6>;
  if constexpr (kLanes == 16) kernels.winograd_products = winograd_products;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
