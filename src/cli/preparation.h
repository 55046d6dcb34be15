// From a decoded picture to a model's input: resize, crop, normalise and pad, in that order.
#pragma once

#include <functional>
#include <optional>

#include "graph/parameters.h"
#include "runtime/model.h"

namespace oarlock {

struct PictureSize {
  int64_t height, width;

  int64_t shorter() const { return std::min(height, width); }
  int64_t longer() const { return std::max(height, width); }
};

// A new size from the present one.
using SizeRule = std::function<PictureSize(PictureSize)>;

// Each side times `wanted / side`, rounded as Python does.
PictureSize rescaled(PictureSize size, int64_t wanted, int64_t side);

struct Preparation {
  bool bgr = false;

  // Without a rule, the picture takes the extents that the input declares.
  SizeRule resize;
  Sampling::Method method = Sampling::kLinear;

  std::optional<PictureSize> crop;  // Of the centre.

  // (pixel * scale - mean) / deviation, with one number or one for each channel.
  double scale = 1;
  std::vector<double> mean{0}, deviation{1};

  SizeRule pad;  // With zeros, below and on the right.
};

struct PreparedPicture {
  Tensor tensor;  // A batch of one.
  PictureSize original, resized;
};

// The input's declared shape says whether channels come first or last, and whether there is just one.
PreparedPicture prepare(const Tensor& picture, const Preparation& preparation, const Port& input);

// The value of an input in which a detector takes its picture's size; otherwise undefined.
Tensor size_input(const Port& input, PictureSize original, PictureSize resized);

}  // namespace oarlock
