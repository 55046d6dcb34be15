// Depthwise convolution: a strip of output pixels by one vector of channels at a time, so that each input
// vector is loaded once for all the windows of the strip that cover it.
#include "backends/cpu/kernels/simd.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

// With five weights and an input, this fills 14 of 16 registers.
constexpr int kStrip = 8;

// `pixels` of the strip at `x` exist, and `lanes` of the vector at `channel`.
OARLOCK_INLINE void finish_strip(Vec (&sums)[kStrip][1], const DepthwiseRow& p, int64_t x, int64_t pixels,
                                 int64_t channel, int64_t lanes) {
  const int64_t first = x * p.channels + channel;
  finish(
      sums, *p.epilogue, channel, p.residual != nullptr, [&]() __attribute__((always_inline)) {
        add_strip(sums, p.residual + first, p.channels, pixels, lanes);
      });
  store_strip(sums, p.output + first, p.channels, pixels, lanes);
}

// For a known window width and stride, and at least a vector of channels. Away from the edges nothing is
// checked.
template <int kColumns, int kStride, bool kAtEdge>
__attribute__((noinline)) void unrolled_strip(const DepthwiseRow& p, int64_t x) {
  constexpr int kSpan = (kStrip - 1) * kStride + kColumns;
  const int64_t channels = p.channels;
  const int64_t first_column = x * kStride - p.padding;
  const int64_t begin = -first_column;
  const int64_t end = p.input_width - first_column;
  const int64_t pixels = kAtEdge ? p.output_width - x : kStrip;
  for (int64_t next = 0; next < channels; next += kLanes) {
    // A last vector that would be short overlaps the one before it instead.
    const int64_t channel = lesser(next, channels - kLanes);
    Vec sums[kStrip][1];
    OARLOCK_UNROLL for (int i = 0; i < kStrip; ++i) sums[i][0] = zero();
    const float* weight = p.weights + channel;
    for (int64_t row = 0; row < p.row_count; ++row) {
      Vec weights[kColumns];
      OARLOCK_UNROLL for (int j = 0; j < kColumns; ++j, advance(weight, channels)) weights[j] = load(weight);
      const float* input = p.rows[row] + first_column * channels + channel;
      OARLOCK_UNROLL for (int column = 0; column < kSpan; ++column, advance(input, channels)) {
        if (kAtEdge && (column < begin || column >= end)) continue;
        const Vec value = load(input);
        OARLOCK_UNROLL for (int j = 0; j < kColumns; ++j) {
          const int i = (column - j) / kStride;
          if (column >= j && (column - j) % kStride == 0 && i < kStrip)
            add_product(sums[i][0], value, weights[j]);
        }
      }
    }
    finish_strip(sums, p, x, pixels, channel, kLanes);
  }
}

template <int kColumns, int kStride>
void unrolled_row(const DepthwiseRow& p) {
  for (int64_t x = 0; x < p.output_width; x += kStrip) {
    const int64_t first_column = x * kStride - p.padding;
    const bool inside = first_column >= 0 && x + kStrip <= p.output_width &&
                        first_column + (kStrip - 1) * kStride + kColumns <= p.input_width;
    inside ? unrolled_strip<kColumns, kStride, false>(p, x) : unrolled_strip<kColumns, kStride, true>(p, x);
  }
}

void general_row(const DepthwiseRow& p) {
  for (int64_t x = 0; x < p.output_width; x += kStrip) {
    for (int64_t channel = 0; channel < p.channels; channel += kLanes) {
      const int64_t lanes = p.channels - channel;
      Vec sums[kStrip][1];
      OARLOCK_UNROLL for (int i = 0; i < kStrip; ++i) sums[i][0] = zero();
      for (int64_t row = 0; row < p.row_count; ++row) {
        for (int64_t j = 0; j < p.columns; ++j) {
          const Vec weight = load(p.weights + (row * p.columns + j) * p.channels + channel, lanes);
          int64_t column = x * p.stride + j * p.dilation - p.padding;
          OARLOCK_UNROLL for (int i = 0; i < kStrip; ++i, column += p.stride) {
            if (static_cast<uint64_t>(column) >= static_cast<uint64_t>(p.input_width)) continue;
            sums[i][0] =
                hn::MulAdd(load(p.rows[row] + column * p.channels + channel, lanes), weight, sums[i][0]);
          }
        }
      }
      finish_strip(sums, p, x, p.output_width - x, channel, lanes);
    }
  }
}

void depthwise_row(const DepthwiseRow& p) {
  if (p.channels >= kLanes && p.dilation == 1) {
    if (p.columns == 3 && p.stride == 1) return unrolled_row<3, 1>(p);
    if (p.columns == 3 && p.stride == 2) return unrolled_row<3, 2>(p);
    if (p.columns == 5 && p.stride == 1) return unrolled_row<5, 1>(p);
    if (p.columns == 5 && p.stride == 2) return unrolled_row<5, 2>(p);
    if (p.columns == 7 && p.stride == 1) return unrolled_row<7, 1>(p);
  }
  general_row(p);
}

}  // namespace

void add_depthwise(Kernels& kernels) { kernels.depthwise_row = depthwise_row; }

}  // namespace oarlock::cpu::OARLOCK_ISA
