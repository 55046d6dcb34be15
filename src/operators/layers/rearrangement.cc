// Operators that move a picture's cells between its channels, its pixels and its neighbours in time.
#include "operators/layers/on_floats.h"
#include "operators/layers/pictures.h"
#include "operators/shapes/common.h"

namespace oarlock {
namespace {

// The input as [N,H,W,C].
Value core_picture(const Op& op) { return Layout(op).to_core(input_with_axes(op, "x", "[N,C,H,W]")); }

int64_t positive(const Op& op, std::string_view name) {
  const int64_t number = op.integer(name);
  require(number >= 1, "{}={} must be positive", name, number);
  return number;
}

Dim divided(Dim extent, Dim parts, std::string_view what) {
  require(extent % parts == 0, "the input's {} of {} is not a multiple of {}", what, extent, parts);
  return extent / parts;
}

Value channel_shuffle(const Op& op) {
  const Value x = core_picture(op);
  const int64_t groups = positive(op, "groups");
  const Value grouped = unflatten(x, 3, {groups, divided(x.dim(3), groups, "channel count")});
  return Layout(op).from_core(flatten(swap_axes(grouped, 3, 4), 3, 4));
}

Value pixel_shuffle(const Op& op) {
  const Value x = core_picture(op);
  const Dim factor = positive(op, "upscale_factor");
  const Dim channels = divided(x.dim(3), factor * factor, "channel count");
  const Value blocks = unflatten(x, 3, {channels, factor, factor});
  return Layout(op).from_core(reshape(transpose(blocks, {0, 1, 4, 2, 5, 3}),
                                      {x.dim(0), x.dim(1) * factor, x.dim(2) * factor, channels}));
}

Value pixel_unshuffle(const Op& op) {
  const Value x = core_picture(op);
  const Dim factor = positive(op, "downscale_factor");
  const Value blocks = reshape(x, {x.dim(0), divided(x.dim(1), factor, "height"), factor,
                                   divided(x.dim(2), factor, "width"), factor, x.dim(3)});
  return Layout(op).from_core(flatten(transpose(blocks, {0, 1, 3, 5, 2, 4}), 3, 5));
}

// Darknet's "reorg": the elements move as from depth to space, and only the shape goes from space to depth.
Value space_to_depth(const Op& op) {
  const Value x = input_with_axes(op, "x", "[N,C,H,W]");
  const Dim block = positive(op, "blocksize");
  const Dim channels = divided(x.dim(1), block * block, "channel count");
  const Value moved = transpose(unflatten(x, 1, {block, block, channels}), {0, 3, 4, 1, 5, 2});
  return reshape(moved, {x.dim(0), x.dim(1) * block * block, divided(x.dim(2), block, "height"),
                         divided(x.dim(3), block, "width")});
}

// A share of the channels comes from the frame before, and as many from the frame after.
Value temporal_shift(const Op& op) {
  const Value x = core_picture(op);
  const Dim frames = positive(op, "seg_num");
  const auto ratio = static_cast<float>(op.number("shift_ratio", 0.25));
  require(ratio >= 0 && ratio <= 0.5, "shift_ratio={} must be from 0 to 0.5", ratio);
  const Value clips = unflatten(x, 0, {divided(x.dim(0), frames, "frame count"), frames});
  const Dim first = scaled(x.dim(3), ratio);
  const Dim second = scaled(x.dim(3), 2 * ratio);
  const Values parts = split(clips, -1, {first, second - first, x.dim(3) - second});
  const Value shifted = concat({pad(parts[0], 1, 1, -1), pad(parts[1], 1, -1, 1), parts[2]}, -1);
  return Layout(op).from_core(flatten(shifted, 0, 1));
}

// The paddings of unfold and fold are top, left, bottom, right.
Window patch_window(const Op& op) {
  const Shape kernel = per_axis(op, "kernel_sizes", 2, 0);
  const Shape strides = per_axis(op, "strides", 2, 1);
  const Shape dilations = per_axis(op, "dilations", 2, 1);
  const Shape paddings = op.integers("paddings");
  require(paddings.size() == 4, "paddings={} must have 4 numbers", paddings);
  return {{kernel[0], strides[0], dilations[0], paddings[0], paddings[2]},
          {kernel[1], strides[1], dilations[1], paddings[1], paddings[3]}};
}

// From [N,C,H,W] to [N, C * kernel cells, positions].
Value patches(const Value& x, Window window) {
  // Padding both axes first leaves the windows one view.
  const Value padded =
      pad(x, {0, 0, window[0].before, window[1].before}, {0, 0, window[0].after, window[1].after});
  for (WindowAxis& axis : window) axis.before = axis.after = 0;
  const Value windows = sliding_windows(sliding_windows(padded, 3, window[1]), 2, window[0]);
  return flatten(flatten(transpose(windows, {0, 1, 3, 5, 2, 4}), 4, 5), 1, 3);
}

Value unfold(const Op& op) { return patches(input_with_axes(op, "x", "[N,C,H,W]"), patch_window(op)); }

// Adds each element of the patches to the cell that unfold would take it from.
Value fold(const Op& op) {
  const Value x = input_with_axes(op, "x", "[N,C,L]");
  require(is_float(x.dtype()), "the input must hold floats, not {}", x.dtype());
  const Shape size = per_axis(op, "output_sizes", 2, 0);
  const int64_t cells = element_count(size);
  // Cells count from 1, so that 0 stands for the padding.
  const Value targets = patches(reshape(iota(cells) + 1, {1, 1, size[0], size[1]}), patch_window(op));
  require(x.dim(2) == targets.dim(2), "the input {} has {} patches, but output_sizes={} needs {}", x.shape(),
          x.dim(2), size, targets.dim(2));
  const Dim channels = divided(x.dim(1), targets.dim(1), "channel count");
  const auto add_up = []<class T>(T, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const T* element = inputs[0].data<T>();
    const int64_t plane = outputs[0].dim(2) * outputs[0].dim(3);
    const std::span<T> sums = outputs[0].elements<T>();
    for (int64_t first = 0; first < std::ssize(sums); first += plane) {
      for (const int64_t target : inputs[1].elements<int64_t>()) {
        if (target > 0) sums[first + target - 1] += *element;
        ++element;
      }
    }
  };
  return host("fold", {x, targets}, TensorType{x.dtype(), {x.dim(0), channels, size[0], size[1]}},
              on_floats(add_up));
}

}  // namespace

void add_rearrangement_operators(OperatorTable& table) {
  table.add("channel_shuffle,shuffle_channel", "x ; groups|group -> out", channel_shuffle);
  table.add("pixel_shuffle", "x -> out", pixel_shuffle);
  table.add("pixel_unshuffle", "x -> out", pixel_unshuffle);
  table.add("space_to_depth>", "x -> out", space_to_depth);
  table.add("temporal_shift", "x -> out", temporal_shift);
  table.add("unfold", "x -> y", unfold);
  table.add("fold", "x -> y", fold);
}

}  // namespace oarlock
