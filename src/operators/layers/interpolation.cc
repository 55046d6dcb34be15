// Resizing pictures of one to three spatial axes.
#include <array>

#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

bool is_first_version(const Op& op) { return !op.is_pir() && !op.type().ends_with("_v2"); }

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
  const bool steps_by_scale = !scales.empty() && !is_first_version(op);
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

// Linear resizing of integers. The result is truncated, so an error in the last bit can change it by one, and
// this follows Paddle's float32 arithmetic step by step.
struct IntegerResize {
  struct Tap {
    int64_t offset;
    float weight;
  };

  // The two taps of each output cell along an axis whose input cells are `stride` apart.
  std::vector<std::array<Tap, 2>> taps(int64_t input, int64_t output, float scale, int64_t stride) const {
    const int64_t ends = sampling.align_corners ? 1 : 0;
    float ratio = output == 1 ? 0 : static_cast<float>(input - ends) / static_cast<float>(output - ends);
    if (output > 1 && scale > 0 && !sampling.align_corners) ratio = static_cast<float>(1. / scale);
    const auto last = static_cast<float>(input - 1);
    std::vector<std::array<Tap, 2>> all;
    for (int64_t i = 0; i < output; ++i) {
      const auto index = static_cast<float>(i);
      const float centred =
          first_version ? static_cast<float>(ratio * (index + 0.5) - 0.5) : ratio * (index + 0.5f) - 0.5f;
      const float source = std::max(0.f, sampling.half_pixel ? centred : ratio * index);
      const int64_t low = std::min(static_cast<int64_t>(std::min(source, last)), input - 1);
      const float fraction = source - static_cast<float>(low);
      all.push_back({{{low * stride, 1 - fraction}, {std::min(low + 1, input - 1) * stride, fraction}}});
    }
    return all;
  }

  void operator()(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    if (outputs[0].size() == 0) return;
    const Tensor& x = inputs[0];
    const Shape& shape = outputs[0].shape();
    const Shape from = contiguous_strides(x.shape());
    const Shape to = contiguous_strides(shape);
    const size_t count = scales.size();
    std::vector<std::vector<std::array<Tap, 2>>> axes;
    for (size_t i = 1; i <= count; ++i) axes.push_back(taps(x.shape()[i], shape[i], scales[i - 1], from[i]));
    const std::span<float> results = outputs[0].elements<float>();
    for (int64_t first = 0; first < std::ssize(results); first += shape.back()) {
      // The first axis changes fastest in two dimensions, and the last in three.
      for (size_t corner = 0; corner < size_t{1} << count; ++corner) {
        const float* pixel = x.data<float>() + first / to[0] * from[0];
        std::array<float, 3> weights{1, 1, 1};
        for (size_t i = 0; i < count; ++i) {
          const Tap& tap =
              axes[i][first / to[i + 1] % shape[i + 1]][(corner >> (count == 2 ? i : count - 1 - i)) & 1];
          pixel += tap.offset;
          weights[i] = tap.weight;
        }
        for (int64_t c = 0; c < shape.back(); ++c)
          results[first + c] += pixel[c] * weights[0] * weights[1] * weights[2];
      }
    }
  }

  Sampling sampling;
  std::vector<float> scales;
  bool first_version;
};

Value resize_any_type(const Op& op, const Value& x, const std::vector<ResizeAxis>& axes) {
  const Sampling sampling = read_sampling(op);
  if (!is_integer(x.dtype())) return resize(x, axes, sampling);
  if (sampling.method != Sampling::kLinear) {
    const DType exact = x.dtype() < DType::kInt32 ? DType::kFloat32 : DType::kFloat64;
    return cast(resize(cast(x, exact), axes, sampling), x.dtype());
  }
  IntegerResize function{sampling, {}, is_first_version(op)};
  for (const ResizeAxis& axis : axes) function.scales.push_back(axis.scale);
  const Value floats = cast(x, DType::kFloat32);
  return cast(host("resize_integers", {floats}, resize(floats, axes, sampling).type(), function), x.dtype());
}

Value interpolate(const Op& op) {
  const Layout layout(op);
  const Value x = layout.to_core(op.input("x"));
  const Dims extents = spatial_extents(x);
  const std::vector<ResizeAxis> axes = read_axes(op, extents);
  return keeps_size(extents, axes) ? op.input("x") : layout.from_core(resize_any_type(op, x, axes));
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
