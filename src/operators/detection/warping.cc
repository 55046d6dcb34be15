// Operators that sample a picture at positions which the network computes.
#include <numeric>

#include "operators/detection/sampler.h"
#include "operators/layers/convolution.h"
#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

using Tensors = std::span<const Tensor>;

// The positions, from -1 to 1 and x first, that the matrices `input` map a regular grid to.
Value affine_grid(const Op& op) {
  const Dims shape = op.dims("output_shape");
  require(shape.size() == 4 || shape.size() == 5, "output_shape={} must have 4 or 5 numbers", shape);
  const Dims size(shape.begin() + 2, shape.end());
  const auto axes = static_cast<int>(size.size());
  const Value theta = input_with_axes(op, "input", axes == 2 ? "[N,2,3]" : "[N,3,4]");
  Values coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const Value steps = iota_along(axes, axis, size[axis], theta.dtype()) * 2;
    const Value position =
        op.flag("align_corners", true) ? steps / max(size[axis] - 1, 1) : (steps + 1) / size[axis];
    coordinates.push_back(flatten(broadcast_to(position - 1, size)));
  }
  coordinates.push_back(full({product(size)}, 1, theta.dtype()));
  Dims result = size;
  result.insert(result.begin(), theta.dim(0));
  result.emplace_back(axes);
  return reshape(matmul(stack(coordinates, 1), theta, false, true), result);
}

// From a grid's positions along one axis, which run from -1 to 1, to pixels.
Value to_pixels(const Op& op, const Value& grid, Dim extent) {
  enum Padding : uint8_t { kZeros, kBorder, kReflection };
  const int padding = op.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = op.flag("align_corners", true);
  const Value length = scalar(aligned ? extent - 1 : extent, grid.dtype());
  Value position = (grid + 1) * (length / 2);
  if (padding == kReflection) {
    const Value period = maximum(length * 2, 1);
    const Value phase = abs(position) - floor(abs(position) / period) * period;
    position = minimum(phase, period - phase);
  }
  if (!aligned) position = position - 0.5;
  if (padding != kZeros) position = clamp(position, 0, extent - 1);
  if (op.choice("mode", {"bilinear", "nearest"}) == 0) return position;
  return map(op.is_pir() ? ScalarOp::kRoundEven : ScalarOp::kRoundAway, {position});
}

// The inputs are [N,D,H,W,C], then the x, y and perhaps z of each point, in pixels.
template <class T>
void sample_points(Tensors inputs, const Tensor& output) {
  const Sampler<T> sampler(inputs[0]);
  const int64_t depth = inputs[0].dim(1);
  const int64_t channels = sampler.channels();
  const int64_t points = inputs[1].size() / inputs[0].dim(0);
  const T* xs = inputs[1].data<T>();
  const T* ys = inputs[2].data<T>();
  const T* zs = inputs.size() > 3 ? inputs[3].data<T>() : nullptr;
  Taps<T> layers(depth);
  Taps<T> rows = sampler.rows();
  Taps<T> columns = sampler.columns();
  layers.set_linear(0);
  const std::span<T> results = output.elements<T>();
  for (int64_t n = 0, count = inputs[0].dim(0); n < count; ++n) {
    for (int64_t i = n * points; i < (n + 1) * points; ++i) {
      columns.set_linear(xs[i]);
      rows.set_linear(ys[i]);
      if (zs != nullptr) layers.set_linear(zs[i]);
      for (const auto& layer : layers) {
        sampler.add(n * depth + layer.cell, rows, columns, 0, results.subspan(i * channels, channels),
                    layer.weight);
      }
    }
  }
}

Value grid_sample(const Op& op) {
  const Value x = sampled_pictures(op.input("x"));
  const Value grid =
      cast(input_with_axes(op, "grid", x.rank() == 5 ? "[N,D,H,W,3]" : "[N,H,W,2]"), x.dtype());
  require(x.rank() == grid.rank() && x.dim(0) == grid.dim(0), "the grid {} does not fit the input {}",
          grid.shape(), op.input("x").shape());
  Values inputs{x.rank() == 5 ? x : unsqueeze(x, 1)};
  for (int axis = 0; axis < x.rank() - 2; ++axis)
    inputs.push_back(to_pixels(op, pick(grid, -1, axis), x.dim(-2 - axis)));
  Dims shape = grid.shape();
  shape.back() = x.dim(-1);
  return channels_first(
      host("grid_sample", inputs, TensorType{x.dtype(), shape},
           on_floats([]<class T>(T, Tensors in, Tensors out) { sample_points<T>(in, out[0]); })));
}

// Samples each window of a deformable convolution into one pixel, whose channels are [groups, kernel cells, C
// / groups].
struct DeformedWindows {
  // `inputs` are channels-last: the picture, the offsets [deformable groups, kernel cells, y and x], and
  // perhaps the mask [deformable groups, kernel cells].
  template <class T>
  void operator()(T /*type*/, Tensors inputs, Tensors outputs) const {
    const Sampler<T> sampler(inputs[0]);
    const int64_t cells = kernel[0] * kernel[1];
    const int64_t per_group = sampler.channels() / groups;
    const int64_t per_offset = sampler.channels() / deformable_groups;
    const int64_t run = std::gcd(per_group, per_offset);
    const int64_t height = outputs[0].dim(1);
    const int64_t width = outputs[0].dim(2);
    const T* offsets = inputs[1].data<T>();
    const T* mask = inputs.size() > 2 ? inputs[2].data<T>() : nullptr;
    const std::span<T> results = outputs[0].elements<T>();
    Taps<T> rows = sampler.rows();
    Taps<T> columns = sampler.columns();
    for (int64_t pixel = 0, pixels = outputs[0].dim(0) * height * width; pixel < pixels; ++pixel) {
      const int64_t top = pixel / width % height * strides[0] - paddings[0];
      const int64_t left = pixel % width * strides[1] - paddings[1];
      for (int64_t channel = 0; channel < sampler.channels(); channel += run) {
        int64_t sample = (pixel * deformable_groups + channel / per_offset) * cells;
        int64_t target = (pixel * groups + channel / per_group) * cells * per_group + channel % per_group;
        for (int64_t cell = 0; cell < cells; ++cell, ++sample, target += per_group) {
          const int64_t row = top + cell / kernel[1] * dilations[0];
          const int64_t column = left + cell % kernel[1] * dilations[1];
          rows.set_linear(static_cast<T>(row) + offsets[2 * sample]);
          columns.set_linear(static_cast<T>(column) + offsets[2 * sample + 1]);
          sampler.add(pixel / (height * width), rows, columns, channel, results.subspan(target, run),
                      mask != nullptr ? mask[sample] : 1);
        }
      }
    }
  }

  Shape kernel, strides, dilations, paddings;
  int64_t groups, deformable_groups;
};

// A 1x1 convolution over the sampled windows does the arithmetic, and takes in whatever follows it.
Value deformable_conv(const Op& op) {
  const Value x = sampled_pictures(input_with_axes(op, "x", "[N,C,H,W]"));
  const Value filter = input_with_axes(op, "filter", "[O,C,H,W]");
  const DeformedWindows windows{kernel_of(filter),
                                per_axis(op, "strides", 2, 1),
                                per_axis(op, "dilations", 2, 1),
                                per_axis(op, "paddings", 2, 0),
                                op.integer("groups", 1),
                                op.integer("deformable_groups", 1)};
  require(windows.groups >= 1 && x.dim(3) == filter.dim(1) * windows.groups,
          "the input has {} channels, which do not fit the filter {} with groups={}", x.dim(3),
          filter.shape(), windows.groups);
  require(windows.deformable_groups >= 1 && x.dim(3) % windows.deformable_groups == 0,
          "{} channels do not split into deformable_groups={}", x.dim(3), windows.deformable_groups);
  const Window window = read_window(op, spatial_extents(x), windows.kernel);
  const Dim height = window_count(x.dim(1), window[0]);
  const Dim width = window_count(x.dim(2), window[1]);
  const Dim cells = element_count(windows.kernel);
  const auto per_sample = [&](std::string_view name, int64_t numbers) {
    const Value input = op.input(name);
    const Dims shape{x.dim(0), cells * windows.deformable_groups * numbers, height, width};
    require(input.shape() == shape, "the {} must be {}, but it is {}", name, shape, input.shape());
    return channels_last(cast(input, x.dtype()));
  };
  Values inputs{x, per_sample("offset", 2)};
  if (op.has_input("mask")) inputs.push_back(per_sample("mask", 1));
  const Value sampled =
      host("deformable_conv", inputs, TensorType{x.dtype(), {x.dim(0), height, width, cells * x.dim(3)}},
           on_floats(windows));
  return channels_first(
      conv(sampled, place_at(to_matrix(channels_last(filter), 1), 0, 4), Window(2), windows.groups));
}

}  // namespace

void add_warping_operators(OperatorTable& table) {
  table.add("affine_grid", "input|Theta output_shape -> output", affine_grid);
  table.add("grid_sampler>grid_sample", "x grid -> output", grid_sample);
  table.add("deformable_conv,deformable_conv_v1>deformable_conv", "x|Input offset filter mask -> output",
            deformable_conv);
}

}  // namespace oarlock
