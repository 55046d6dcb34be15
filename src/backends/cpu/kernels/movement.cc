// Transposing and resampling.
#include "backends/cpu/kernels/simd.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

template <class T>
OARLOCK_INLINE void transpose_one_by_one(const T* x, int64_t stride, int64_t rows, int64_t columns, T* out,
                                         int64_t out_stride) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j)
      __builtin_memcpy(out + j * out_stride + i, x + i * stride + j, sizeof(T));
  }
}

// A square with a vector for each row. Parting even from odd elements log2(side) times transposes it.
template <class T, int kSide>
OARLOCK_INLINE void transpose_square(const T* x, int64_t stride, T* out, int64_t out_stride) {
#if HWY_TARGET == HWY_SCALAR
  transpose_one_by_one(x, stride, kSide, kSide, out, out_stride);
#else
  const hn::FixedTag<T, kSide> tag;
  hn::Vec<decltype(tag)> lines[kSide];
  OARLOCK_UNROLL for (int i = 0; i < kSide; ++i, advance(x, stride)) lines[i] = hn::LoadU(tag, x);
  OARLOCK_UNROLL for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<decltype(tag)> parted[kSide];
    OARLOCK_UNROLL for (int i = 0; i < kSide; i += 2) {
      parted[i / 2] = hn::ConcatEven(tag, lines[i + 1], lines[i]);
      parted[(i + kSide) / 2] = hn::ConcatOdd(tag, lines[i + 1], lines[i]);
    }
    OARLOCK_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = parted[i];
  }
  OARLOCK_UNROLL for (int i = 0; i < kSide; ++i, advance(out, out_stride)) hn::StoreU(lines[i], tag, out);
#endif
}

// In the largest squares that fit. The last of a row or column overlaps the one before it.
template <class T, int kSide = HWY_LANES(T)>
void transpose_in_squares(const T* x, int64_t stride, int64_t rows, int64_t columns, T* out,
                          int64_t out_stride) {
  if constexpr (kSide * sizeof(T) < 16) {
    transpose_one_by_one(x, stride, rows, columns, out, out_stride);
  } else if (rows < kSide || columns < kSide) {
    transpose_in_squares<T, kSide / 2>(x, stride, rows, columns, out, out_stride);
  } else {
    // A band fills whole cache lines of the output.
    constexpr int64_t kBand = 64 / sizeof(T);
    for (int64_t band = 0; band < rows; band += kBand) {
      for (int64_t column = 0; column < columns; column += kSide) {
        for (int64_t row = band; row < lesser(band + kBand, rows); row += kSide) {
          const int64_t i = lesser(row, rows - kSide);
          const int64_t j = lesser(column, columns - kSide);
          transpose_square<T, kSide>(x + i * stride + j, stride, out + j * out_stride + i, out_stride);
        }
      }
    }
  }
}

// Two or three planes into pixels, or the reverse. Returns how many pixels it did.
int64_t interleave(const float* x, int64_t stride, int64_t planes, int64_t pixels, float* out) {
  int64_t i = 0;
  for (; i + kLanes <= pixels; i += kLanes) {
    if (planes == 2) {
      hn::StoreInterleaved2(load(x + i), load(x + stride + i), Tag(), out + 2 * i);
    } else {
      hn::StoreInterleaved3(load(x + i), load(x + stride + i), load(x + 2 * stride + i), Tag(), out + 3 * i);
    }
  }
  return i;
}

int64_t deinterleave(const float* x, int64_t planes, int64_t pixels, float* out, int64_t out_stride) {
  int64_t i = 0;
  for (; i + kLanes <= pixels; i += kLanes) {
    Vec lanes[3] = {zero(), zero(), zero()};
    if (planes == 2) {
      hn::LoadInterleaved2(Tag(), x + 2 * i, lanes[0], lanes[1]);
    } else {
      hn::LoadInterleaved3(Tag(), x + 3 * i, lanes[0], lanes[1], lanes[2]);
      store(lanes[2], out + 2 * out_stride + i);
    }
    store(lanes[0], out + i);
    store(lanes[1], out + out_stride + i);
  }
  return i;
}

void transpose(const float* x, int64_t stride, int64_t rows, int64_t columns, float* out,
               int64_t out_stride) {
  if ((rows == 2 || rows == 3) && out_stride == rows) {
    const int64_t done = interleave(x, stride, rows, columns, out);
    return transpose_one_by_one(x + done, stride, rows, columns - done, out + done * rows, out_stride);
  }
  if ((columns == 2 || columns == 3) && stride == columns) {
    const int64_t done = deinterleave(x, columns, rows, out, out_stride);
    return transpose_one_by_one(x + done * columns, stride, rows - done, columns, out + done, out_stride);
  }
  transpose_in_squares(x, stride, rows, columns, out, out_stride);
}

void blend_rows(const float* const* rows, const float* weights, int taps, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec sum = load(rows[0] + i, count - i) * splat(weights[0]);
    for (int tap = 1; tap < taps; ++tap)
      sum = hn::MulAdd(load(rows[tap] + i, count - i), splat(weights[tap]), sum);
    store(sum, out + i, count - i);
  }
}

template <int kTaps>
void blend_pixels_of(const float* x, const int64_t* offsets, const float* weights, int64_t pixels,
                     int64_t channels, float* out) {
  // A short vector is stored whole, and the next pixel overwrites the excess.
  for (int64_t room = pixels * channels; room > 0;
       room -= channels, out += channels, offsets += kTaps, weights += kTaps) {
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      Vec sum = load(x + offsets[0] + channel);
      if (kTaps > 1) sum *= splat(weights[0]);
      OARLOCK_UNROLL for (int tap = 1; tap < kTaps; ++tap) {
        sum = hn::MulAdd(load(x + offsets[tap] + channel), splat(weights[tap]), sum);
      }
      store(sum, out + channel, room - channel);
    }
  }
}

void blend_pixels(const float* x, const int64_t* offsets, const float* weights, int taps, int64_t pixels,
                  int64_t channels, float* out) {
  const auto function = taps == 1 ? blend_pixels_of<1> : taps == 2 ? blend_pixels_of<2> : blend_pixels_of<4>;
  function(x, offsets, weights, pixels, channels, out);
}

}  // namespace

void add_movement(Kernels& kernels) {
  kernels.transpose = transpose;
  kernels.transpose_doubles = transpose_in_squares<double>;
  kernels.blend_rows = blend_rows;
  kernels.blend_pixels = blend_pixels;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
