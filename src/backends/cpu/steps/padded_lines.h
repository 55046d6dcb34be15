// The input rows that a band of a convolution reads, copied with their zero padding, after which every window
// is the same few runs at the same offsets.
#pragma once

#include <cstring>

#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {

// For each output row, one line for each row of the window.
class PaddedLines {
 public:
  // With `words`, the lines are words.
  PaddedLines(const std::array<BoundWindow, 2>& window, int64_t output_width, int64_t channels,
              int64_t groups, const WordKernels* words = nullptr, int64_t element_size = sizeof(float))
      : down_(window[0]),
        across_(window[1]),
        words_(words),
        element_size_(element_size),
        output_width_(output_width),
        groups_(groups),
        group_channels_(channels / groups),
        pixel_size_(groups * ceil_div(group_channels_, words != nullptr ? words->values_per_word : 1)) {
    line_pixels_ = across_.position(output_width - 1, across_.size - 1) + across_.before + 1;
    line_size_ = checked_multiply(line_pixels_, pixel_size_);
    // A row of the window is one run unless something lies between its pixels.
    const bool adjacent = groups == 1 && across_.dilation == 1;
    run_ = adjacent ? across_.size * pixel_size_ : group_size();
    for (int64_t y = 0; y < down_.size; ++y) {
      for (int64_t x = 0; x < (adjacent ? 1 : across_.size); ++x)
        tap_offsets_.push_back(y * line_size_ + x * across_.dilation * pixel_size_);
    }
  }

  int64_t size(int64_t rows) const { return element_count(Shape{line_count(rows), line_size_}); }
  int64_t group_size() const { return pixel_size_ / groups_; }

  // The windows of some output rows as the left-hand side of a product, by way of `lines` if they need a
  // copy. Each row's outputs start at `first_column`.
  PanelProduct windows(const Rows& input, Interval rows, float* lines, int64_t first_column = 0) const {
    const int64_t left = across_.position(first_column, 0);
    PanelProduct product{.a = lines,
                         .a_stride = across_.stride * pixel_size_,
                         .line_length = output_width_,
                         .line_stride = lines_apart() * line_size_,
                         .tap_offsets = tap_offsets_.data(),
                         .taps = std::ssize(tap_offsets_),
                         .run = run_,
                         .m = rows.size() * output_width_};
    const int64_t first = down_.position(rows.begin, 0);
    const int64_t last = down_.position(rows.end - 1, 0);
    if (words_ == nullptr && down_.size == 1 && left >= 0 && left + line_pixels_ <= across_.extent &&
        down_.contains(first) && down_.contains(last) && input.contiguous_from(first) > last - first) {
      product.a = input[first] + left * pixel_size_;
      product.line_stride = down_.stride * input.row_size;
      return product;
    }
    for (int64_t line = 0; line < line_count(rows.size()); ++line)
      fill(input, down_.position(rows.begin + line / lines_apart(), line % lines_apart()), left,
           lines + line * line_size_);
    return product;
  }

 private:
  // Windows that overlap share their lines.
  int64_t lines_apart() const {
    return down_.dilation == 1 ? std::min(down_.stride, down_.size) : down_.size;
  }
  int64_t line_count(int64_t rows) const { return checked_multiply(rows - 1, lines_apart()) + down_.size; }

  void fill(const Rows& input, int64_t source, int64_t left, float* line) const {
    const int64_t begin = std::clamp<int64_t>(-left, 0, line_pixels_);
    const Interval inside{
        begin, down_.contains(source) ? std::clamp(across_.extent - left, begin, line_pixels_) : begin};
    const int zero = words_ != nullptr ? words_->input_offset : 0;
    float* to = line + inside.begin * pixel_size_;
    float* end = line + inside.end * pixel_size_;
    std::memset(line, zero, (to - line) * sizeof(float));
    std::memset(end, zero, (line + line_size_ - end) * sizeof(float));
    if (inside.size() == 0) return;
    const int64_t first = (inside.begin + left) * groups_ * group_channels_;
    if (words_ == nullptr) {
      std::memcpy(to, input[source] + first, (end - to) * sizeof(float));
    } else {
      words_->make_words(
          static_cast<const std::byte*>(input.at(source, element_size_)) + first * element_size_,
          inside.size() * groups_, group_channels_, to);
    }
  }

  BoundWindow down_, across_;
  const WordKernels* words_;
  int64_t element_size_, output_width_, groups_, group_channels_, pixel_size_, line_pixels_, line_size_, run_;
  Shape tap_offsets_;
};

}  // namespace oarlock::cpu
