// Core graphs as ONNX. Extents that are not constant stay free; the model holds wherever the guards do.
#pragma once

#include <functional>

#include "backends/onnx/model.h"
#include "graph/node.h"

namespace oarlock::onnx {

struct Options {
  // For a group of the mixed engine, and not a whole model. It keeps to what TensorRT's parser takes, and may
  // have the further input and output that Translation describes.
  bool for_tensorrt = false;

  // Whether a node may compute in float16. Products then do, with the simple operators that follow them.
  std::function<bool(const Node&)> allows_half;
};

struct Input {
  std::string name;
  TensorType type;
};

struct Output {
  std::string name;
  Value value;
};

struct Translation {
  Model model;

  // Extents that no input's shape gives. If there are any, a last input takes them as int64.
  Dims given_extents;

  // If so, a last output counts the indices out of range and the integers divided by zero, as one float32.
  bool counts_faults = false;
};

// `inputs` are by position. What ONNX cannot express is an Error that names the operator.
Translation translate(const std::vector<Input>& inputs, const std::vector<Output>& outputs,
                      const Options& options = {});

// Why `translate` would refuse the node, or nothing.
std::string refusal(const Node& node, const Options& options = {});

}  // namespace oarlock::onnx
