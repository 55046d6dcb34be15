// Arguments of the detection operators that select boxes, which work in float32.
#pragma once

#include "operators/layers/pictures.h"

namespace oarlock {

inline Tensor float_tensor(const Value& value) {
  require(is_float(value.dtype()), "boxes and scores must be floats, not {}", value.dtype());
  return tensor_of(value).converted(DType::kFloat32);
}

inline Tensor float_input(const Op& op, std::string_view name, std::string_view layout) {
  return float_tensor(input_with_axes(op, name, layout));
}

inline float float_attribute(const Op& op, std::string_view name, double fallback) {
  return static_cast<float>(op.number(name, fallback));
}

}  // namespace oarlock
