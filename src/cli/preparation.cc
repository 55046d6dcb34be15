#include "cli/preparation.h"

#include <cmath>

#include "backends/reference/reference.h"
#include "graph/builder.h"

namespace oarlock {
namespace {

Value per_channel(const std::vector<double>& numbers, Dim channels, std::string_view what) {
  require(numbers.size() == 1 || channels.is(std::ssize(numbers)), "the {} has {} numbers, for {} channels",
          what, numbers.size(), channels);
  return constant(Tensor::of(numbers).converted(DType::kFloat32));
}

// As OpenCV resizes 8-bit pictures, which is what Paddle's models were trained on.
Value resized(const Value& pixels, PictureSize size, Sampling::Method method) {
  if (pixels.dim(1).is(size.height) && pixels.dim(2).is(size.width)) return pixels;
  const Value exact = resize(pixels, {{size.height}, {size.width}},
                             {.method = method, .half_pixel = method != Sampling::kNearest});
  return clamp(floor(exact + 0.5), 0, 255);
}

Value cropped(const Value& pixels, PictureSize size, PictureSize crop) {
  require(crop.height <= size.height && crop.width <= size.width,
          "a crop of {} x {} does not fit the resized picture, which is {} x {}", crop.height, crop.width,
          size.height, size.width);
  return narrow(narrow(pixels, 1, (size.height - crop.height) / 2, crop.height), 2,
                (size.width - crop.width) / 2, crop.width);
}

}  // namespace

PictureSize rescaled(PictureSize size, int64_t wanted, int64_t side) {
  const double ratio = static_cast<double>(wanted) / static_cast<double>(side);
  return {std::llrint(static_cast<double>(size.height) * ratio),
          std::llrint(static_cast<double>(size.width) * ratio)};
}

PreparedPicture prepare(const Tensor& picture, const Preparation& preparation, const Port& input) {
  const Shape& declared = input.shape;
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  const bool is_last = declared.size() == 4 && !is_channels(declared[1]) && is_channels(declared[3]);
  require(declared.size() == 4 && (is_last || is_channels(declared[1]) || declared[1] < 0),
          "the input \"{}\" has the shape {}, which does not take a picture; give a .npy file", input.name,
          declared);

  const PictureSize original{picture.dim(0), picture.dim(1)};
  const PictureSize fixed{declared[is_last ? 1 : 2], declared[is_last ? 2 : 3]};
  PictureSize size = original;
  if (preparation.resize) {
    size = preparation.resize(original);
  } else if (fixed.shorter() > 0 && !preparation.crop) {
    size = fixed;
  } else if (fixed.longer() > 0 && !preparation.crop) {
    size = rescaled(original, fixed.longer(), fixed.height > 0 ? original.height : original.width);
  }
  size = {std::max<int64_t>(size.height, 1), std::max<int64_t>(size.width, 1)};

  Value x =
      resized(constant(picture.converted(DType::kFloat32).reshaped({1, original.height, original.width, 3})),
              size, preparation.method);
  if (preparation.crop) x = cropped(x, size, *preparation.crop);
  if (declared[is_last ? 3 : 1] == 1) {
    x = floor(sum(x * constant(Tensor::of<float>({0.299f, 0.587f, 0.114f})), {3}, true) + 0.5);
  } else if (preparation.bgr) {
    x = flip(x, 3);
  }
  x = x * preparation.scale - per_channel(preparation.mean, x.dim(3), "mean");
  x = x / per_channel(preparation.deviation, x.dim(3), "std");
  if (preparation.pad) {
    const PictureSize padded = preparation.pad(preparation.crop.value_or(size));
    x = pad(x, Dims(4, 0), {0, max(padded.height - x.dim(1), 0), max(padded.width - x.dim(2), 0), 0});
  }
  return {reference::evaluate(is_last ? x : channels_first(x)).converted(input.dtype), original, size};
}

Tensor size_input(const Port& input, PictureSize original, PictureSize resized) {
  const auto real = [](int64_t extent) { return static_cast<double>(extent); };
  const double scale_y = real(resized.height) / real(original.height);
  const double scale_x = real(resized.width) / real(original.width);
  const int64_t count = input.shape.size() == 2 ? input.shape[1] : 0;
  std::vector<double> row;
  if (input.name == "im_shape" && count == 2) row = {real(resized.height), real(resized.width)};
  if (input.name == "scale_factor" && count == 2) row = {scale_y, scale_x};
  // Those of Fluid's detectors.
  if (input.name == "im_size" && count == 2) row = {real(original.height), real(original.width)};
  if (input.name == "im_shape" && count == 3) row = {real(original.height), real(original.width), 1};
  if (input.name == "im_info" && count == 3) row = {real(resized.height), real(resized.width), scale_x};
  return row.empty() ? Tensor() : Tensor::of(row, {1, count}).converted(input.dtype);
}

}  // namespace oarlock
