// Depthwise convolution: a strip of output pixels by one vector of channels at a time, so that each input
// vector is loaded once for all the windows of the strip that cover it. With registers enough, a strip is
// two rows high: the input mostly comes from L2, whose bandwidth then is the limit.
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

// How the strips of a row are computed. A window of 0 columns stands for any width.
template <class T, int kWindow, int kStride, int kPixels = 8, int kVectors = 1>
struct Strips {
  using Tile = Vec[kPixels][kVectors];

  // Adds kColumns columns of one input row, from `first_column` on, to the tiles from kFirst to kEnd.
  template <int kColumns, int kFirst, int kEnd, bool kAtEdge, int kRows>
  OARLOCK_INLINE void add_columns(Tile (&sums)[kRows], const DepthwiseRow& p, const T* pixels,
                                  int64_t first_column, const float* (&weights)[kRows]) {
    const int64_t pixel_stride = p.pixel_stride;
    const int64_t begin = -first_column;
    const int64_t end = p.input_width - first_column;
    OARLOCK_UNROLL for (int v = 0; v < kVectors; ++v) {
      Vec taps[kRows][kColumns];
      OARLOCK_UNROLL for (int y = kFirst; y < kEnd; ++y) {
        OARLOCK_UNROLL for (int j = 0; j < kColumns; ++j) taps[y][j] =
            load(weights[y] + v * p.weight_stride + j * kLanes);
      }
      const T* input = pixels + first_column * pixel_stride + v * kLanes;
      OARLOCK_UNROLL for (int column = 0; column < (kPixels - 1) * kStride + kColumns;
                          ++column, advance(input, pixel_stride)) {
        if (kAtEdge && (column < begin || column >= end)) continue;
        const Vec value = load(input);
        OARLOCK_UNROLL for (int j = 0; j < kColumns; ++j) {
          const int i = (column - j) / kStride;
          if (column < j || (column - j) % kStride != 0 || i >= kPixels) continue;
          OARLOCK_UNROLL for (int y = kFirst; y < kEnd; ++y) add_product(sums[y][i][v], value, taps[y][j]);
        }
      }
    }
    OARLOCK_UNROLL for (int y = kFirst; y < kEnd; ++y) weights[y] += kColumns * kLanes;
  }

  template <int kFirst, int kEnd, bool kAtEdge, int kRows>
  OARLOCK_INLINE void add_rows(Tile (&sums)[kRows], const DepthwiseRow& p, const void* const* rows,
                               int64_t count, int64_t channel, int64_t first_column,
                               const float* (&weights)[kRows]) {
    for (int64_t row = 0; row < count; ++row) {
      const T* pixels = static_cast<const T*>(rows[row]) + channel;
      if constexpr (kWindow > 0) {
        add_columns<kWindow, kFirst, kEnd, kAtEdge>(sums, p, pixels, first_column, weights);
      } else {
        int64_t j = 0;
        for (; j + 4 <= p.columns; j += 4)
          add_columns<4, kFirst, kEnd, kAtEdge>(sums, p, pixels, first_column + j, weights);
        for (; j < p.columns; ++j)
          add_columns<1, kFirst, kEnd, kAtEdge>(sums, p, pixels, first_column + j, weights);
      }
    }
  }

  // For whole groups of vectors. Away from the edges nothing is checked.
  template <int kRows, bool kAtEdge>
  __attribute__((noinline)) static void strip(const DepthwiseRow& p, int64_t x) {
    const DepthwiseRow& last = kRows == 2 ? *p.below : p;
    const int64_t channels = p.channels;
    const int64_t first_column = x * kStride - p.padding;
    const int64_t pixels = kAtEdge ? p.output_width - x : kPixels;
    const int64_t shared = kRows == 2 ? p.shared_rows : 0;
    for (int64_t next = 0, offset = 0; next < channels;
         next += kVectors * kLanes, offset += kVectors * p.weight_stride) {
      const int64_t channel = lesser(next, channels - kLanes);
      Tile sums[kRows];
      const float* weights[kRows];
      OARLOCK_UNROLL for (int y = 0; y < kRows; ++y) {
        clear(sums[y]);
        weights[y] = (y == 0 ? p : last).weights + offset;
      }
      add_rows<0, 1, kAtEdge>(sums, p, p.rows, p.row_count - shared, channel, first_column, weights);
      if constexpr (kRows == 2) {
        add_rows<0, 2, kAtEdge>(sums, p, last.rows, shared, channel, first_column, weights);
        add_rows<1, 2, kAtEdge>(sums, p, last.rows + shared, last.row_count - shared, channel, first_column,
                                weights);
        finish_strip<T>(sums[1], last, x, pixels, channel, kLanes);
      }
      finish_strip<T>(sums[0], p, x, pixels, channel, kLanes);
    }
  }

  template <int kRows = 1>
  static void run(const DepthwiseRow& p) {
    for (int64_t x = 0; x < p.output_width; x += kPixels) {
      const int64_t first_column = x * kStride - p.padding;
      const bool inside = first_column >= 0 && x + kPixels <= p.output_width &&
                          first_column + (kPixels - 1) * kStride + p.columns <= p.input_width;
      inside ? strip<kRows, false>(p, x) : strip<kRows, true>(p, x);
    }
  }
};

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
      if (far_apart && p.stride == 1) return Strips<T, 3, 1, 5, 2>::run(p);
      if (far_apart && p.stride == 2) return Strips<T, 3, 2, 4, 2>::run(p);
    }
    if (p.columns == 3 && p.stride == 1) return Strips<T, 3, 1>::run(p);
    if (p.columns == 3 && p.stride == 2) return Strips<T, 3, 2>::run(p);
    if (p.columns == 5 && p.stride == 1) return Strips<T, 5, 1>::run(p);
    if (p.columns == 5 && p.stride == 2) return Strips<T, 5, 2>::run(p);
    if (p.columns == 7 && p.stride == 1) return Strips<T, 7, 1>::run(p);
    if (p.stride == 1) return Strips<T, 0, 1>::run(p);
  }
  general_row<T>(p);
}

template <class T>
void depthwise_rows(const DepthwiseRow& p) {
  if constexpr (kHas32Registers && sizeof(T) == sizeof(float)) {
    if (p.below != nullptr && p.channels >= kLanes && p.dilation == 1 && p.stride == 1) {
      if (p.columns == 3) return Strips<T, 3, 1>::template run<2>(p);
      if (p.columns == 5) return Strips<T, 5, 1>::template run<2>(p);
      if (p.columns >= 7) return Strips<T, 0, 1>::template run<2>(p);
    }
  }
  depthwise_row<T>(p);
  if (p.below != nullptr) depthwise_row<T>(*p.below);
}

}  // namespace

void add_depthwise(Kernels& kernels) {
  kernels.depthwise_floats = depthwise_rows<float>;
  if constexpr (kHasIntegers) kernels.depthwise_bytes = depthwise_rows<int8_t>;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
