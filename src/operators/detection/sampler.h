// Reads channels-last pictures between their pixels. Every use is separable: a weighted sum over some rows
// and some columns.
#pragma once

#include <cmath>
#include <vector>

#include "graph/builder.h"
#include "operators/layers/on_floats.h"

namespace oarlock {

// Cells along one axis, with their weights. Only cells inside the axis are ever listed.
template <class T>
class Taps {
 public:
  struct Tap {
    int64_t cell;
    T weight;
  };

  explicit Taps(int64_t extent) : extent_(extent) {}

  int64_t extent() const { return extent_; }
  auto begin() const { return taps_.begin(); }
  auto end() const { return taps_.end(); }
  void clear() { taps_.clear(); }

  // Positions that rise share cells only with their neighbours, so looking two back lists each cell once.
  void add(int64_t cell, T weight) {
    if (cell < 0 || cell >= extent_ || weight == 0) return;
    for (size_t back = 1; back <= std::min<size_t>(taps_.size(), 2); ++back) {
      if (Tap& tap = taps_[taps_.size() - back]; tap.cell == cell) {
        tap.weight += weight;
        return;
      }
    }
    taps_.push_back({cell, weight});
  }

  // Linear interpolation, with zeros beyond the edges.
  void add_linear(T position, T weight = 1) {
    if (!(position > -1 && position < static_cast<T>(extent_))) return;
    const int64_t low = position < 0 ? -1 : static_cast<int64_t>(position);
    const T fraction = position - static_cast<T>(low);
    add(low, (1 - fraction) * weight);
    add(low + 1, fraction * weight);
  }

  // Linear interpolation, with the edges repeated.
  void add_clamped(T position, T weight = 1) {
    add_linear(std::max(std::min(position, static_cast<T>(extent_ - 1)), T{0}), weight);
  }

  void set_linear(T position) {
    clear();
    add_linear(position);
  }

 private:
  int64_t extent_;
  std::vector<Tap> taps_;
};

// Over a tensor [..., H, W, C].
template <class T>
class Sampler {
 public:
  explicit Sampler(const Tensor& pictures)
      : data_(pictures.data<T>()),
        height_(pictures.dim(-3)),
        width_(pictures.dim(-2)),
        channels_(pictures.dim(-1)) {}

  Taps<T> rows() const { return Taps<T>(height_); }
  Taps<T> columns() const { return Taps<T>(width_); }
  int64_t channels() const { return channels_; }

  // result[i] += scale * the weighted sum of channel `first_channel` + i
  void add(int64_t picture, const Taps<T>& rows, const Taps<T>& columns, int64_t first_channel,
           std::span<T> result, T scale = 1) const {
    // Four pixels at a time, so that the result is read and written a quarter as often.
    std::array<const T*, 4> pixels{};
    std::array<T, 4> weights{};
    size_t waiting = 0;
    for (const auto& row : rows) {
      const T* line = data_ + (picture * height_ + row.cell) * width_ * channels_ + first_channel;
      for (const auto& column : columns) {
        pixels[waiting] = line + column.cell * channels_;
        weights[waiting] = row.weight * column.weight * scale;
        if (++waiting < 4) continue;
        add_pixels<4>(pixels.data(), weights.data(), result);
        waiting = 0;
      }
    }
    for (size_t i = 0; i < waiting; ++i) add_pixels<1>(&pixels[i], &weights[i], result);
  }

 private:
  template <size_t kCount>
  static void add_pixels(const T* const* pixels, const T* weights, std::span<T> result) {
    T* __restrict sums = result.data();
    for (size_t i = 0; i < result.size(); ++i) {
      T sum = sums[i];
      for (size_t k = 0; k < kCount; ++k) sum += weights[k] * pixels[k][i];
      sums[i] = sum;
    }
  }

  const T* data_;
  int64_t height_, width_, channels_;
};

// The channels-first input of a sampling operator, as the Sampler needs it.
inline Value sampled_pictures(const Value& x) {
  require(is_float(x.dtype()), "the input must hold floats, not {}", x.dtype());
  return channels_last(x);
}

}  // namespace oarlock
