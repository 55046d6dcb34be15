#include "operators/layers/pictures.h"

#include <algorithm>

namespace oarlock {
namespace {

bool names_channels_last(const Op& op) {
  const std::string_view name = op.has("data_format") ? "data_format" : "data_layout";
  op.choice(name, {"NCHW", "NCDHW", "NCL", "NCW", "NC", "AnyLayout", "ANYLAYOUT", "Undefined(AnyLayout)",
                   "NHWC", "NDHWC", "NLC", "NWC"});
  const std::string layout = op.text(name);
  return layout.ends_with('C') && layout != "NC";
}

}  // namespace

Layout::Layout(const Op& op) : is_channels_last_(names_channels_last(op)) {}

Value Layout::per_channel(const Value& numbers, const Value& x) const {
  require(numbers.size() == x.dim(channel_axis()),
          "the input {} has {} channels, but a parameter has the shape {}", x.shape(), x.dim(channel_axis()),
          numbers.shape());
  return place_at(cast(flatten(numbers), x.dtype()), x.axis(channel_axis()), x.rank());
}

Value with_axes(const Value& x, std::string_view name, std::string_view layout) {
  require(x.rank() == std::ranges::count(layout, ',') + 1, "the input {} must be {}, but it is {}", name,
          layout, x.shape());
  for (int axis = 0, place = 1; axis < x.rank(); ++axis) {
    const std::string extent(layout.substr(place, layout.find_first_of(",]", place) - place));
    place += static_cast<int>(extent.size()) + 1;
    if (extent.find_first_not_of("0123456789") != std::string::npos) continue;
    require(x.dim(axis) == std::stoi(extent), "the input {} must be {}, but it is {}", name, layout,
            x.shape());
  }
  return x;
}

Value input_with_axes(const Op& op, std::string_view name, std::string_view layout) {
  return with_axes(op.input(name), name, layout);
}

Dims spatial_extents(const Value& picture) {
  require(picture.rank() >= 3 && picture.rank() <= 5,
          "the input must have rank 3, 4 or 5, but it has rank {}", picture.rank());
  return {picture.shape().begin() + 1, picture.shape().end() - 1};
}

Shape per_axis(const Op& op, std::string_view name, size_t count, int64_t fallback) {
  Shape numbers = op.integers(name, Shape(count, fallback));
  require(numbers.size() == count, "{}={} does not suit an input of rank {}, which has {} spatial axes", name,
          numbers, count + 2, count);
  return numbers;
}

Window read_window(const Op& op, const Dims& extents, const Shape& kernel) {
  enum Algorithm : uint8_t { kExplicit, kSame, kValid };
  const int algorithm = op.choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  const size_t count = extents.size();
  const Shape strides = per_axis(op, "strides", count, 1);
  const Shape dilations = per_axis(op, "dilations", count, 1);
  const Shape paddings = op.integers("paddings", Shape(count, 0));
  require(kernel.size() == count, "the kernel {} does not suit an input of rank {}", kernel, count + 2);
  const bool two_sided = paddings.size() == 2 * count;
  require(algorithm != kExplicit || two_sided || paddings.size() == count,
          "paddings={} must have {} or {} numbers", paddings, count, 2 * count);

  Window window;
  for (size_t i = 0; i < count; ++i) {
    WindowAxis axis{kernel[i], strides[i], dilations[i]};
    require(axis.size > 0, "the kernel {} must be positive", kernel);
    require(axis.stride > 0, "strides={} must be positive", strides);
    if (algorithm == kExplicit) {
      axis.before = paddings[two_sided ? 2 * i : i];
      axis.after = paddings[two_sided ? 2 * i + 1 : i];
    } else if (algorithm == kSame) {
      const Dim total =
          max((ceil_div(extents[i], axis.stride) - 1) * axis.stride + axis.size - extents[i], 0);
      axis.dilation = 1;
      axis.before = total / 2;
      axis.after = total - axis.before;
    }
    window.push_back(axis);
  }
  return window;
}

Window allow_overhang(Window window, const Dims& extents, bool ceil_mode) {
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Dim overhang =
        axis.span() - (extents[i] + axis.before + axis.after) - (ceil_mode ? axis.stride - 1 : 0);
    if (overhang > 0 && overhang < axis.stride && extents[i] > 0) axis.after = axis.after + overhang;
  }
  return window;
}

}  // namespace oarlock
