// Depthwise convolution: a strip of output pixels by one vector of channels at a time, so that each input
// vector is loaded once for all the windows of the strip that cover it.
//
// int8 values are widened to floats, which hold every sum of a real window exactly.
#include "backends/cpu/kernels/tile.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

// `pixels` of the strip at `x` exist, and `lanes` of the last vector.
template <class T, int kPixels, int kVectors>
OARLOCK_INLINE void finish_strip(Vec (&sums)[kPixels][kVectors], const DepthwiseRow& p, int64_t x,
                                 int64_t pixels, int64_t channel, int64_t lanes) {
  const TilePlace place{x * p.pixel_stride + channel, p.pixel_stride, lanes, pixels};
  finish<sizeof(T) == 1>(sums, p.epilogue, channel, p.residual, place);
  store_result<sizeof(T) == 1>(sums, p.epilogue, p.output, place);
}

// For a known window width and stride, and whole groups of vectors. Away from the edges nothing is checked.
template <class T, int kColumns, int kStride, int kPixels, int kVectors, bool kAtEdge>
__attribute__((noinline)) void unrolled_strip(const DepthwiseRow& p, int64_t x) {
  constexpr int kSpan = (kPixels - 1) * kStride + kColumns;
  const int64_t channels = p.channels;
  const int64_t pixel_stride = p.pixel_stride;
  const int64_t first_column = x * kStride - p.padding;
  const int64_t begin = -first_column;
  const int64_t end = p.input_width - first_column;
  const int64_t pixels = kAtEdge ? p.output_width - x : kPixels;
  const float* first_weight = p.weights;
  for (int64_t next = 0; next < channels;
       next += kVectors * kLanes, first_weight += kVectors * p.weight_stride) {
    const int64_t channel = lesser(next, channels - kLanes);
    Vec sums[kPixels][kVectors];
    clear(sums);
    const float* weight = first_weight;
    for (int64_t row = 0; row < p.row_count; ++row, weight += kColumns * kLanes) {
      OARLOCK_UNROLL for (int v = 0; v < kVectors; ++v) {
        Vec weights[kColumns];
        OARLOCK_UNROLL for (int j = 0; j < kColumns; ++j) weights[j] =
            load(weight + v * p.weight_stride + j * kLanes);
        const T* input =
            static_cast<const T*>(p.rows[row]) + first_column * pixel_stride + channel + v * kLanes;
        OARLOCK_UNROLL for (int column = 0; column < kSpan; ++column, advance(input, pixel_stride)) {
          if (kAtEdge && (column < begin || column >= end)) continue;
          const Vec value = load(input);
          OARLOCK_UNROLL for (int j = 0; j < kColumns; ++j) {
            const int i = (column - j) / kStride;
            if (column >= j && (column - j) % kStride == 0 && i < kPixels)
              add_product(sums[i][v], value, weights[j]);
          }
        }
      }
    }
    finish_strip<T>(sums, p, x, pixels, channel, kLanes);
  }
}

template <class T, int kColumns, int kStride, int kPixels = 8, int kVectors = 1>
void unrolled_row(const DepthwiseRow& p) {
  for (int64_t x = 0; x < p.output_width; x += kPixels) {
    const int64_t first_column = x * kStride - p.padding;
    const bool inside = first_column >= 0 && x + kPixels <= p.output_width &&
                        first_column + (kPixels - 1) * kStride + kColumns <= p.input_width;
    inside ? unrolled_strip<T, kColumns, kStride, kPixels, kVectors, false>(p, x)
           : unrolled_strip<T, kColumns, kStride, kPixels, kVectors, true>(p, x);
  }
}

template <class T>
void general_row(const DepthwiseRow& p) {
  constexpr int kPixels = 8;
  const int64_t lanes = lesser(kLanes, p.channels);
  for (int64_t x = 0; x < p.output_width; x += kPixels) {
    for (int64_t next = 0; next < p.channels; next += kLanes) {
      const int64_t channel = lesser(next, p.channels - lanes);
      Vec sums[kPixels][1];
      clear(sums);
      const float* weights = p.weights + next / kLanes * p.weight_stride;
      for (int64_t row = 0; row < p.row_count; ++row) {
        for (int64_t j = 0; j < p.columns; ++j, weights += kLanes) {
          const Vec weight = load(weights);
          int64_t column = x * p.stride + j * p.dilation - p.padding;
          const T* input = static_cast<const T*>(p.rows[row]) + column * p.pixel_stride + channel;
          OARLOCK_UNROLL for (int i = 0; i < kPixels;
                              ++i, column += p.stride, advance(input, p.stride * p.pixel_stride)) {
            if (static_cast<uint64_t>(column) < static_cast<uint64_t>(p.input_width))
              add_product(sums[i][0], load(input, lanes), weight);
          }
        }
      }
      finish_strip<T>(sums, p, x, p.output_width - x, channel, lanes);
    }
  }
}

template <class T>
void depthwise_row(const DepthwiseRow& p) {
  if (p.channels >= kLanes && p.dilation == 1) {
    // Pixels this far apart fall on the same few sets of L1, so each cache line is used up while it is there.
    if constexpr (kLanes * 2 == kCacheLine && sizeof(T) == sizeof(float)) {
      const bool far_apart = p.channels % 128 == 0 && p.columns == 3;
      if (far_apart && p.stride == 1) return unrolled_row<T, 3, 1, 5, 2>(p);
      if (far_apart && p.stride == 2) return unrolled_row<T, 3, 2, 4, 2>(p);
    }
    if (p.columns == 3 && p.stride == 1) return unrolled_row<T, 3, 1>(p);
    if (p.columns == 3 && p.stride == 2) return unrolled_row<T, 3, 2>(p);
    if (p.columns == 5 && p.stride == 1) return unrolled_row<T, 5, 1>(p);
    if (p.columns == 5 && p.stride == 2) return unrolled_row<T, 5, 2>(p);
    if (p.columns == 7 && p.stride == 1) return unrolled_row<T, 7, 1>(p);
  }
  general_row<T>(p);
}

}  // namespace

void add_depthwise(Kernels& kernels) {
  kernels.depthwise_floats = depthwise_row<float>;
  if constexpr (kHasIntegers) kernels.depthwise_bytes = depthwise_row<int8_t>;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
