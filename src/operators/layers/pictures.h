// The attributes that operators on pictures have in common: the layout and the sliding window.
#pragma once

#include "operators/op.h"

namespace oarlock {

// Where an operation's `data_format` or `data_layout` puts the channels.
class Layout {
 public:
  explicit Layout(const Op& op);

  int channel_axis() const { return is_channels_last_ ? -1 : 1; }

  // Between the operation's layout and the core's, which is channels-last.
  Value to_core(const Value& x) const { return is_channels_last_ ? x : channels_last(x); }
  Value from_core(const Value& x) const { return is_channels_last_ ? x : channels_first(x); }

  // One number for each channel of x, shaped to broadcast over it.
  Value per_channel(const Value& numbers, const Value& x) const;

 private:
  bool is_channels_last_;
};

// Refuses a tensor that does not fit `layout`, as "[N,M,4]": in its rank, or in an extent given as a number.
Value with_axes(const Value& x, std::string_view name, std::string_view layout);
Value input_with_axes(const Op& op, std::string_view name, std::string_view layout);

// Of a channels-last picture, which must have one to three of them.
Dims spatial_extents(const Value& picture);

// An attribute with one number for each of `count` axes.
Shape per_axis(const Op& op, std::string_view name, size_t count, int64_t fallback);

// The window that `strides`, `dilations`, `paddings` and `padding_algorithm` describe over those extents.
Window read_window(const Op& op, const Dims& extents, const Shape& kernel);

// Paddle rounds the number of positions toward zero, so a window that overhangs the padded input by less than
// a stride still has one. This adds the padding for it.
Window allow_overhang(Window window, const Dims& extents, bool ceil_mode = false);

}  // namespace oarlock
