#include "backends/cpu/steps/view_copy.h"

#include <cstring>

#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kShortLine = 16;
constexpr int64_t kMostPlaces = 512;

// Fewer elements than this do not repay the call of a kernel.
constexpr int64_t kSmallPlane = 128;

template <int64_t kSize>
void take_small(const std::byte* source, std::span<const int64_t> places, std::byte* target) {
  const size_t count = places.size();
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) std::memcpy(target + i * kSize, source + places[i] * kSize, kSize);
}

int64_t remove(Shape& numbers, int64_t axis) {
  const int64_t removed = numbers[axis];
  numbers.erase(numbers.begin() + axis);
  return removed;
}

}  // namespace

void take_pieces(const std::byte* source, std::span<const int64_t> places, int64_t piece_size,
                 std::byte* target) {
  if (piece_size == 4) return take_small<4>(source, places, target);
  if (piece_size == 8) return take_small<8>(source, places, target);
  if (piece_size == 16) return take_small<16>(source, places, target);
  if (piece_size == 1) return take_small<1>(source, places, target);
  for (const int64_t place : places) {
    std::memcpy(target, source + place * piece_size, piece_size);
    target += piece_size;
  }
}

ViewCopy::ViewCopy(const Kernels& kernels, Shape shape, Shape strides, int64_t element_size)
    : kernels_(kernels), element_size_(element_size), shape_(std::move(shape)) {
  if (element_count(shape_) == 0) return;
  strides_ = {std::move(strides), contiguous_strides(shape_)};
  merge_axes(shape_, strides_);
  length_ = remove(shape_, std::ssize(shape_) - 1);
  step_ = remove(strides_[0], std::ssize(shape_));
  strides_[1].pop_back();

  // The axis along which the source runs, if it has one outside the lines.
  const auto source_axis = [&] { return std::ranges::find(strides_[0], 1) - strides_[0].begin(); };
  const auto rank = std::ssize(shape_);
  const bool turns = step_ != 1 && source_axis() < rank && (element_size == 4 || element_size == 8);
  const bool small_plane = rank >= 2 && length_ < kShortLine && length_ * shape_.back() <= kSmallPlane;
  if (small_plane && element_count(shape_) * length_ >= 4 * kMostPlaces) {
    method_ = kListed;
    list_places();
  } else if (turns) {
    method_ = kTransposed;
  }
  if (!shape_.empty()) {
    const int64_t axis = method_ == kPlain ? rank - 1 : std::min(source_axis(), std::ssize(shape_) - 1);
    lines_ = remove(shape_, axis);
    source_stride_ = remove(strides_[0], axis);
    target_stride_ = remove(strides_[1], axis);
  }
  lines_at_once_ = method_ == kPlain      ? ceil_div(4096, length_)
                   : method_ == kListed   ? round_up(ceil_div(4096, length_), kShortLine)
                   : length_ < kShortLine ? 2048
                                          : 64;
  pieces_ = ceil_div(lines_, lines_at_once_);
  units_ = element_count(shape_) * pieces_;
}

// Takes more axes into the line while it stays short.
void ViewCopy::list_places() {
  for (int64_t i = 0; i < length_; ++i) places_.push_back(i * step_);
  while (!shape_.empty() && length_ * shape_.back() <= kMostPlaces) {
    for (int64_t i = length_; i < length_ * shape_.back(); ++i)
      places_.push_back(places_[i - length_] + strides_[0].back());
    length_ = std::ssize(places_);
    for (Shape* each : {&shape_, &strides_[0], &strides_[1]}) each->pop_back();
  }
}

void ViewCopy::run(const std::byte* source, std::byte* target, Interval units) const {
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const int64_t line = unit % pieces_ * lines_at_once_;
    const auto offset = [&](const Shape& strides, int64_t line_stride) {
      return (strided_offset(unit / pieces_, shape_, strides.data()) + line * line_stride) * element_size_;
    };
    copy_lines(source + offset(strides_[0], source_stride_), target + offset(strides_[1], target_stride_),
               std::min(lines_at_once_, lines_ - line));
  }
}

// The places may all fall on one set of the cache, so each cache line is used up as it is read.
void ViewCopy::transpose_listed(const float* source, float* target, int64_t count) const {
  std::array<std::array<float, kShortLine>, kMostPlaces> runs;
  for (int64_t next = 0; next < count; next += kShortLine) {
    const int64_t line = std::min(next, count - kShortLine);
    for (int64_t i = 0; i < length_; ++i) std::memcpy(&runs[i], source + places_[i] + line, sizeof(runs[i]));
    kernels_.transpose(runs[0].data(), kShortLine, length_, kShortLine, target + line * target_stride_,
                       target_stride_);
  }
}

void ViewCopy::copy_lines(const std::byte* source, std::byte* target, int64_t count) const {
  if (method_ == kPlain) {
    kernels_.copy_plane(
        {source, source_stride_, step_, target, target_stride_, count, length_, element_size_});
  } else if (method_ == kListed && source_stride_ == 1 && element_size_ == sizeof(float) &&
             count >= kShortLine) {
    transpose_listed(reinterpret_cast<const float*>(source), reinterpret_cast<float*>(target), count);
  } else if (method_ == kListed) {
    for (int64_t i = 0; i < count; ++i) {
      take_pieces(source + i * source_stride_ * element_size_, places_, element_size_,
                  target + i * target_stride_ * element_size_);
    }
  } else if (element_size_ == sizeof(float)) {
    kernels_.transpose(reinterpret_cast<const float*>(source), step_, length_, count,
                       reinterpret_cast<float*>(target), target_stride_);
  } else {
    kernels_.transpose_doubles(reinterpret_cast<const double*>(source), step_, length_, count,
                               reinterpret_cast<double*>(target), target_stride_);
  }
}

}  // namespace oarlock::cpu
