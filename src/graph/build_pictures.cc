// The builder's convolution, pooling and resizing. The core operators have two spatial axes; one and three
// are built from them here.
#include <algorithm>

#include "graph/builder.h"
#include "graph/node.h"

namespace oarlock {
namespace {

// Far above any real window, and low enough that kernels can multiply these without overflow.
constexpr int64_t kMaxWindowSetting = 1 << 20;

Value picture(const Value& x, size_t spatial_axes) {
  require(spatial_axes >= 1 && spatial_axes <= 3 && x.rank() == static_cast<int>(spatial_axes) + 2,
          "the input must have rank {}, but it has rank {}", spatial_axes + 2, x.rank());
  require(is_float(x.dtype()), "the input must hold floats, not {}", x.dtype());
  return widen(x);
}

void check_window(const WindowAxis& window) {
  const auto in_range = [](int64_t setting) { return setting >= 1 && setting <= kMaxWindowSetting; };
  require(in_range(window.size) && in_range(window.stride) && in_range(window.dilation),
          "a window's size {}, stride {} and dilation {} must each be from 1 to {}", window.size,
          window.stride, window.dilation, kMaxWindowSetting);
  require(window.before >= 0 && window.after >= 0 && max(window.before, window.after) <= kMaxWindowSetting,
          "the padding {} and {} must be from 0 to {}", window.before, window.after, kMaxWindowSetting);
}

void take_sizes_from_filter(const Value& filter, Window& window) {
  require(filter.rank() == std::ssize(window) + 2, "the filter {} must have rank {}", filter.shape(),
          window.size() + 2);
  const Shape shape = pin(filter.shape());
  require(element_count(shape) > 0, "the filter {} is empty", shape);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis].size = shape[axis + 2];
    check_window(window[axis]);
  }
}

// Applies a function of [N, H, W, C] to each layer of [N, D, H, W, C].
template <class Function>
Value on_layers(const Value& x, const Function& function) {
  const Value result = function(flatten(x, 0, 1));
  return reshape(result, {x.dim(0), x.dim(1), result.dim(1), result.dim(2), result.dim(3)});
}

// Applies a separable function, given as one of [N, H, W, C] and of a setting for H and for W, to any
// picture. `neutral` is the setting that leaves an axis of extent 1 as it is.
template <class Setting, class Function>
Value separable(const Value& input, const std::vector<Setting>& settings, const Setting& neutral,
                const Function& function) {
  const Value x = picture(input, settings.size());
  if (settings.size() == 2) return function(x, settings[0], settings[1]);
  if (settings.size() == 1) return squeeze(function(unsqueeze(x, 1), neutral, settings[0]), 1);
  const Value layers =
      on_layers(x, [&](const Value& layer) { return function(layer, settings[1], settings[2]); });
  const Value columns = function(unsqueeze(flatten(layers, 2, 4), 1), neutral, settings[0]);
  Dims shape = layers.shape();
  shape[1] = columns.dim(2);
  return reshape(columns, shape);
}

// The input of the plain convolution that equals a transposed one along this axis: stride - 1 zeros between
// elements.
Value spread(const Value& x, int axis, const WindowAxis& window, Dim size) {
  const Dim before = window.span() - 1 - window.before;
  const Value stuffed = flatten(pad(unsqueeze(x, axis + 1), axis + 1, 0, window.stride - 1), axis, axis + 1);
  return pad(stuffed, axis, before, size + window.span() - 1 - before - stuffed.dim(axis));
}

}  // namespace

Dim window_count(Dim extent, const WindowAxis& window, bool ceil_mode) {
  check_window(window);
  const Dim room =
      extent + window.before + window.after - window.span() + (ceil_mode ? window.stride - 1 : 0);
  require(room >= 0, "an extent of {}, padded by {} and {}, is smaller than the window of {}", extent,
          window.before, window.after, window.span());
  return room / window.stride + 1;
}

Value conv(const Value& x, const Value& filter, Window window, int64_t groups) {
  const Value input = picture(x, window.size());
  take_sizes_from_filter(filter, window);
  require(groups >= 1 && filter.dim(0) % groups == 0, "the filter {} does not split into {} groups",
          filter.shape(), groups);
  require(x.dim(-1) == filter.dim(1) * groups,
          "the input {} has {} channels, but the filter {} with groups={} needs {}",
          channels_first(x).shape(), x.dim(-1), filter.shape(), groups, filter.dim(1) * groups);
  if (window.size() == 1)
    return squeeze(conv(unsqueeze(input, 1), unsqueeze(filter, 2), {{}, window[0]}, groups), 1);
  if (window.size() == 3) {
    // The layers under the window become channels of one picture: [groups, taps, channels of a group].
    const Value taps = sliding_windows(input, 1, window[0]);
    Dims grouped = taps.shape();
    grouped.back() = groups;
    grouped.push_back(filter.dim(1));
    const Value stacked = flatten(flatten(move_axis(reshape(taps, grouped), 2, 5), 4, 6), 0, 1);
    const Value total = conv(stacked, flatten(swap_axes(filter, 1, 2), 1, 2), {window[1], window[2]}, groups);
    return reshape(total, {x.dim(0), taps.dim(1), total.dim(1), total.dim(2), total.dim(3)});
  }
  const Dims shape{x.dim(0), window_count(x.dim(1), window[0]), window_count(x.dim(2), window[1]),
                   filter.dim(0)};
  return make_value(core::Conv{{window[0], window[1]}, groups}, {input, cast(filter, input.dtype())},
                    {input.dtype(), shape});
}

Value conv_transpose(const Value& x, const Value& filter, Window window, int64_t groups, const Dims& size) {
  Value input = picture(x, window.size());
  take_sizes_from_filter(filter, window);
  require(x.dim(-1) == filter.dim(0), "the input {} has {} channels, but the filter {} needs {}",
          channels_first(x).shape(), x.dim(-1), filter.shape(), filter.dim(0));
  require(groups >= 1 && filter.dim(0) % groups == 0, "the filter {} does not split into {} groups",
          filter.shape(), groups);
  require(size.size() == window.size() && std::ranges::all_of(size, [](Dim extent) { return extent > 0; }),
          "the output would have the size {}", size);
  if (window.size() == 2 && groups == 1 && window[0].dilation == 1 && window[1].dilation == 1) {
    return make_value(core::ConvTranspose{{window[0], window[1]}}, {input, cast(filter, input.dtype())},
                      {input.dtype(), {x.dim(0), size[0], size[1], filter.dim(1)}});
  }
  Dims grouped = filter.shape();
  grouped[0] = filter.dim(0) / groups;
  grouped.insert(grouped.begin(), groups);
  Value plain = flatten(swap_axes(reshape(filter, grouped), 1, 2), 0, 1);
  for (int axis = 0; axis < std::ssize(window); ++axis) {
    input = spread(input, axis + 1, window[axis], size[axis]);
    plain = flip(plain, axis + 2);
    window[axis] = {.dilation = window[axis].dilation};
  }
  return conv(input, plain, window, groups);
}

Value pool(const Value& x, PoolKind kind, const Window& window, bool ceil_mode) {
  return separable(x, window, {}, [&](const Value& input, const WindowAxis& rows, const WindowAxis& columns) {
    if (rows.dilation != 1 || columns.dilation != 1) unsupported("pooling cannot be dilated");
    const Dims shape{input.dim(0), window_count(input.dim(1), rows, ceil_mode),
                     window_count(input.dim(2), columns, ceil_mode), input.dim(3)};
    return make_value(core::Pool{kind, {rows, columns}, false}, {input}, {input.dtype(), shape});
  });
}

Value adaptive_pool(const Value& x, PoolKind kind, const Dims& size) {
  return separable(x, size, Dim(1), [&](const Value& input, Dim rows, Dim columns) {
    require(rows > 0 && columns > 0, "the output size {} must be positive", size);
    if (rows.is(1) && columns.is(1))
      return reduce(input, kind == PoolKind::kMax ? Combine::kMax : Combine::kMean, {1, 2}, true);
    return make_value(core::Pool{kind == PoolKind::kMax ? kind : PoolKind::kAverageInside, {}, true}, {input},
                      {input.dtype(), {input.dim(0), rows, columns, input.dim(3)}});
  });
}

Value resize(const Value& x, const std::vector<ResizeAxis>& axes, const Sampling& sampling) {
  return separable(x, axes, {1}, [&](const Value& input, const ResizeAxis& rows, const ResizeAxis& columns) {
    require(rows.size > 0 && columns.size > 0 && input.dim(1) > 0 && input.dim(2) > 0,
            "a picture of {} x {} cannot be resized to {} x {}", input.dim(1), input.dim(2), rows.size,
            columns.size);
    return make_value(core::Resize{sampling, {rows.scale, columns.scale}}, {input},
                      {input.dtype(), {input.dim(0), rows.size, columns.size, input.dim(3)}});
  });
}

}  // namespace oarlock
