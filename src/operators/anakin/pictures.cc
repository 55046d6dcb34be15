// Anakin's operators that slide a window over a picture, or resize it.
#include "operators/anakin/layer.h"

namespace oarlock {
namespace anakin {
namespace {

Value picture(const Op& op) { return channels_last(with_rank(op.input("x"))); }

// Of a [height, width] attribute. Converters write 0 or nothing for a setting that the model left out.
int64_t setting(const Op& op, std::string_view name, int axis, int64_t fallback) {
  const Shape values = op.integers(name, {});
  const int64_t value = values.empty() ? 0 : values[values.size() == 1 ? 0 : axis];
  return value == 0 ? fallback : value;
}

Window window_of(const Op& op) {
  Window window;
  for (const int axis : {0, 1}) {
    const int64_t padding = setting(op, "padding", axis, 0);
    window.push_back({.stride = setting(op, "strides", axis, 1),
                      .dilation = setting(op, "dilation_rate", axis, 1),
                      .before = padding,
                      .after = padding});
  }
  return window;
}

Value convolution(const Op& op) {
  return add_bias(
      op, channels_first(conv(picture(op), op.input("weight_1"), window_of(op), op.integer("group", 1))));
}

// The filter's stored shape has its first two extents swapped, but its elements do not.
Value deconvolution(const Op& op) {
  const Value x = picture(op), stored = op.input("weight_1");
  const Value filter = reshape(stored, {x.dim(-1).pin(), -1, stored.dim(2), stored.dim(3)});
  const Window window = window_of(op);
  Dims size;
  for (const int axis : {0, 1}) {
    const WindowAxis& along = window[axis];
    size.push_back((x.dim(axis + 1) - 1) * along.stride + (filter.dim(axis + 2) - 1) * along.dilation + 1 -
                   along.before - along.after);
  }
  return add_bias(op, channels_first(conv_transpose(x, filter, window, op.integer("group", 1), size)));
}

Value pooling(const Op& op) {
  constexpr std::array kKinds{PoolKind::kMax, PoolKind::kAveragePadded, PoolKind::kAverageInside};
  const PoolKind kind = kKinds[op.choice("method", {"MAX", "AVG", "AVGEXC"})];
  const Value x = picture(op);
  if (op.flag("global_pooling")) return channels_first(adaptive_pool(x, kind, {1, 1}));

  Window window = window_of(op);
  for (const int axis : {0, 1}) {
    // A window larger than the padded picture covers it once.
    const Dim padded = x.dim(axis + 1) + window[axis].before + window[axis].after;
    const int64_t size = setting(op, "pool_size", axis, 0);
    window[axis].size = padded < size ? padded.pin() : size;
  }
  Value y = pool(x, kind, window, !op.flag("cmp_out_shape_floor_as_conv"));
  if (window[0].before == 0 && window[1].before == 0) return channels_first(y);

  // With padding, a last window that starts past the picture is dropped.
  for (const int axis : {0, 1}) {
    const Dim count = y.dim(axis + 1);
    if ((count - 1) * window[axis].stride >= x.dim(axis + 1) + window[axis].before)
      y = narrow(y, axis + 1, 0, count - 1);
  }
  return channels_first(y);
}

ResizeAxis resize_target(const Op& op, std::string_view size_name, std::string_view scale_name, Dim extent) {
  if (const int64_t size = op.integer(size_name, -1); size != -1) return {size};
  const auto scale = static_cast<float>(op.number(scale_name));
  return {scaled(extent, scale), scale};
}

// Samples at o / scale, and sees zeros past the last row and column.
Value resize_by_scale(const Value& x, std::vector<ResizeAxis> axes) {
  for (const int axis : {0, 1}) {
    if (axes[axis].scale > 0) continue;
    axes[axis].scale = static_cast<float>(axes[axis].size.pin()) / static_cast<float>(x.dim(axis + 1).pin());
  }
  return resize(pad(x, {0, 0, 0, 0}, {0, 1, 1, 0}), axes, {.method = Sampling::kLinear});
}

// The core takes a lone output from the first pixel. Anakin takes the centre, as the second of three would.
Value resize_half_pixel(const Value& x, const Dims& size) {
  const auto computed = [&](int axis) { return ResizeAxis{size[axis] == 1 ? 3 : size[axis]}; };
  Value y = resize(x, {computed(0), computed(1)}, {.method = Sampling::kLinear, .half_pixel = true});
  for (const int axis : {0, 1}) {
    if (size[axis] == 1) y = narrow(y, axis + 1, 1, 1);
  }
  return y;
}

Value resize_picture(const Op& op) {
  enum Method { kCustom, kHalfPixel, kAligned, kNearestAligned };
  if (op.integer("min_dim", -1) > 0 || op.integer("max_dim", -1) > 0)
    unsupported("min_dim and max_dim are not supported");
  const Value x = picture(op);
  const std::vector axes{resize_target(op, "out_height", "height_scale", x.dim(1)),
                         resize_target(op, "out_width", "width_scale", x.dim(2))};
  const int method =
      op.choice("method", {"RESIZE_CUSTOM", "BILINEAR_NO_ALIGN", "BILINEAR_ALIGN", "NEAREST_ALIGN"});
  if (method == kCustom) return channels_first(resize_by_scale(x, axes));
  if (method == kHalfPixel) return channels_first(resize_half_pixel(x, {axes[0].size, axes[1].size}));
  return channels_first(
      resize(x, axes,
             {.method = method == kAligned ? Sampling::kLinear : Sampling::kNearest, .align_corners = true}));
}

// Each picture becomes a sequence, with a row for each position of the window.
Operand picture_to_sequence(const Op& op) {
  const Dims paddings = op.dims("paddings");
  require(paddings.size() == 4, "paddings must be [top, left, bottom, right], not {}", paddings);
  Value windows = with_rank(op.input("x"));
  for (const int axis : {1, 0}) {
    windows = sliding_windows(windows, axis + 2,
                              {.size = setting(op, "window_size", axis, 0),
                               .stride = setting(op, "strides", axis, 1),
                               .dilation = setting(op, "dilations", axis, 1),
                               .before = paddings[axis],
                               .after = paddings[axis + 2]});
  }
  const Value rows = to_matrix(transpose(windows, {0, 2, 4, 1, 3, 5}), 3);
  return with_lod(with_rank(rows), {iota(windows.dim(0) + 1) * (windows.dim(2) * windows.dim(4))});
}

}  // namespace
}  // namespace anakin

void add_anakin_picture_operators(OperatorTable& table) {
  using namespace anakin;
  table.add("anakin:Convolution", kSignature, convolution);
  table.add("anakin:Deconvolution", kSignature, deconvolution);
  table.add("anakin:Pooling", kSignature, pooling);
  table.add("anakin:Resize", kSignature, resize_picture);
  table.add("anakin:Im2Sequence", kSignature, picture_to_sequence);
}

}  // namespace oarlock
