// Resizing pictures of one to three spatial axes.
#include "graph/sampling.h"
#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

Sampling read_sampling(const Op& op) {
  constexpr std::array kMethods{Sampling::kLinear, Sampling::kLinear, Sampling::kLinear, Sampling::kNearest,
                                Sampling::kCubic};
  Sampling sampling;
  sampling.method =
      kMethods[op.choice("interp_method", {"bilinear", "linear", "trilinear", "nearest", "bicubic"})];
  sampling.align_corners = op.flag("align_corners", true);
  const bool centred = sampling.method == Sampling::kCubic ||
                       (sampling.method == Sampling::kLinear && op.integer("align_mode", 1) == 0);
  sampling.half_pixel = centred && !sampling.align_corners;
  return sampling;
}

// One for each axis, or none.
std::vector<double> read_scales(const Op& op, size_t count) {
  const bool given_as_tensor = op.has_input("scale_tensor");
  std::vector<double> scales = given_as_tensor ? op.numbers("scale_tensor") : op.numbers("scale", {});
  if (scales.size() == 1) scales.resize(count, scales.front());
  require(scales.empty() || scales.size() >= count, "scale={} must have 1 or {} numbers", scales, count);
  if (std::ranges::all_of(scales, [](double scale) { return scale > 0; })) return scales;
  require(!given_as_tensor, "the scale {} must be positive", scales);
  return {};
}

std::vector<ResizeAxis> read_axes(const Op& op, const Dims& extents) {
  constexpr std::array<std::string_view, 3> kSizeAttributes{"out_d", "out_h", "out_w"};
  const size_t count = extents.size();
  const bool listed = op.has_input("size_tensor");
  const std::vector<double> scales = listed ? std::vector<double>() : read_scales(op, count);
  Dims size;
  if (listed || op.has_input("out_size")) {
    size = op.dims(listed ? "size_tensor" : "out_size");
    require(size.size() == count, "the output size {} must have {} numbers", size, count);
  } else {
    for (size_t i = 0; i < count; ++i) {
      size.push_back(scales.empty() ? op.dim(kSizeAttributes[3 - count + i], 0)
                                    : scaled(extents[i], static_cast<float>(scales[i])));
    }
  }
  // In the operators' first version a scale only sets the size.
  const bool steps_by_scale = !scales.empty() && (op.is_pir() || op.type().ends_with("_v2"));
  std::vector<ResizeAxis> axes;
  for (size_t i = 0; i < count; ++i)
    axes.push_back({size[i], steps_by_scale ? static_cast<float>(scales[i]) : 0});
  return axes;
}

// Paddle copies a picture that keeps its size, whatever the scale.
bool keeps_size(const Dims& extents, const std::vector<ResizeAxis>& axes) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].scale > 0 ? axes[i].size != extents[i] : !same(axes[i].size, extents[i])) return false;
  }
  return true;
}

// The two taps of each output cell of one axis: positions and float32 weights, both [2, size].
Values linear_taps(const Sampling& sampling, Dim extent, const ResizeAxis& axis) {
  const core::Resize resize{sampling, {axis.scale, 0}};
  const auto compute = [resize](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const int64_t size = outputs[0].dim(1);
    const std::vector<ResizeTaps> taps = resize_taps(resize, 0, inputs[0].item<int64_t>(), size);
    for (int64_t i = 0; i < 2 * size; ++i) {
      outputs[0].data<int64_t>()[i] = taps[i % size].positions[i / size];
      outputs[1].data<float>()[i] = taps[i % size].weights[i / size];
    }
  };
  const Dims shape{2, axis.size};
  return host("linear_taps", {scalar(extent, DType::kInt64)},
              {{DType::kInt64, shape}, {DType::kFloat32, shape}}, compute);
}

// The result is truncated, so an error in the last bit can change it by one. This sums the corners in
// Paddle's order: the first axis changes fastest in two dimensions, and the last in three.
Value resize_integers_linearly(const Value& x, const std::vector<ResizeAxis>& axes,
                               const Sampling& sampling) {
  const auto count = static_cast<int>(axes.size());
  std::vector<Values> taps;
  for (int i = 0; i < count; ++i) taps.push_back(linear_taps(sampling, x.dim(i + 1), axes[i]));
  Value total;
  for (int corner = 0; corner < 1 << count; ++corner) {
    Value term = cast(x, DType::kFloat32);
    for (int i = 0; i < count; ++i) {
      const int side = (corner >> (count == 2 ? i : count - 1 - i)) & 1;
      term = gather(term, pick(taps[i][0], 0, side), i + 1) *
             place_at(pick(taps[i][1], 0, side), i + 1, x.rank());
    }
    total = total ? total + term : term;
  }
  return cast(total, x.dtype());
}

Value resize_any_type(const Value& x, const std::vector<ResizeAxis>& axes, const Sampling& sampling) {
  if (!is_integer(x.dtype())) return resize(x, axes, sampling);
  const DType exact = x.dtype() < DType::kInt32 ? DType::kFloat32 : DType::kFloat64;
  const Value resized = resize(cast(x, exact), axes, sampling);
  return sampling.method == Sampling::kLinear ? resize_integers_linearly(x, axes, sampling)
                                              : cast(resized, x.dtype());
}

Value interpolate(const Op& op) {
  const Layout layout(op);
  const Value x = layout.to_core(op.input("x"));
  const Dims extents = spatial_extents(x);
  const Sampling sampling = read_sampling(op);
  const std::vector<ResizeAxis> axes = read_axes(op, extents);
  return keeps_size(extents, axes) ? op.input("x") : layout.from_core(resize_any_type(x, axes, sampling));
}

}  // namespace

void add_interpolation_operators(OperatorTable& table) {
  constexpr std::string_view kSignature = "x out_size size_tensor scale_tensor|Scale -> out";
  table.add("nearest_interp,nearest_interp_v2>nearest_interp,legacy_nearest_interp", kSignature, interpolate);
  table.add("linear_interp,linear_interp_v2>linear_interp", kSignature, interpolate);
  table.add("bilinear_interp,bilinear_interp_v2>bilinear_interp,legacy_bilinear_interp", kSignature,
            interpolate);
  table.add("trilinear_interp,trilinear_interp_v2>trilinear_interp", kSignature, interpolate);
  table.add("bicubic_interp,bicubic_interp_v2>bicubic_interp", kSignature, interpolate);
}

}  // namespace oarlock
