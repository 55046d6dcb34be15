// Epilogues with no product before them.
#include "backends/cpu/kernels/tile.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

template <int kRows, class T>
OARLOCK_INLINE void finish_vectors(const T* x, const Epilogue& epilogue, const void* residual, void* out,
                                   TilePlace place) {
  Vec tile[kRows][1];
  OARLOCK_FOR_TILE(kRows, 1) tile[i][j] = load(x + place.offset + i * kLanes, place.last_lanes);
  finish<true>(tile, epilogue, 0, residual, place);
  store_result<true>(tile, epilogue, out, place);
}

template <class T>
void finish_elements_of(const T* x, int64_t count, const Epilogue& epilogue, const void* residual,
                        void* out) {
  constexpr int kRows = 8;
  int64_t i = 0;
  for (; i + kRows * kLanes <= count; i += kRows * kLanes)
    finish_vectors<kRows>(x, epilogue, residual, out, {i, kLanes, kLanes, kRows});
  for (; i < count; i += kLanes) finish_vectors<1>(x, epilogue, residual, out, {i, kLanes, count - i, 1});
}

void finish_elements(const void* x, bool bytes, int64_t count, const Epilogue& epilogue, const void* residual,
                     void* out) {
  if (bytes) return finish_elements_of(static_cast<const int8_t*>(x), count, epilogue, residual, out);
  finish_elements_of(static_cast<const float*>(x), count, epilogue, residual, out);
}

template <int kRows>
OARLOCK_INLINE void finish_rows(const float* x, int64_t stride, int64_t channels, const Epilogue& epilogue,
                                int64_t first_channel, float* out, int64_t out_stride) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vec tile[kRows][1];
    clear(tile);
    for_each_placed(tile, x, {channel, stride, channels - channel, kRows},
                    [](Vec, const float* from, int64_t lanes) OARLOCK_LAMBDA { return load(from, lanes); });
    const TilePlace place{first_channel + channel, out_stride, channels - channel, kRows};
    finish<false>(tile, epilogue, first_channel + channel, out, place);
    store_tile(tile, out, place);
  }
}

void finish_pixels(const float* x, int64_t stride, int64_t pixels, int64_t channels, const Epilogue& epilogue,
                   int64_t first_channel, float* out, int64_t out_stride) {
  constexpr int kRows = 8;
  int64_t i = 0;
  for (; i + kRows <= pixels; i += kRows)
    finish_rows<kRows>(x + i * stride, stride, channels, epilogue, first_channel, out + i * out_stride,
                       out_stride);
  for (; i < pixels; ++i)
    finish_rows<1>(x + i * stride, stride, channels, epilogue, first_channel, out + i * out_stride,
                   out_stride);
}

void fill(float value, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) store(splat(value), out + i, count - i);
}

}  // namespace

void add_epilogues(Kernels& kernels) {
  kernels.finish_elements = finish_elements;
  kernels.fill = fill;
  kernels.finish_pixels = finish_pixels;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
