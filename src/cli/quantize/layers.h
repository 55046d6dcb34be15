// The layers of a model that can run in integers, and the tensors by which a change to them is judged.
#pragma once

#include <string>
#include <vector>

#include "formats/program.h"

namespace oarlock {

// A convolution or a matrix product in the main block, whose weights are a float32 parameter.
struct Layer {
  std::string name;  // That of its weights, with "#2" for the second layer that shares them.
  size_t operation;
  size_t input_slot, weight_slot;
  VariableId input;
  WeightPtr weight;

  // The input's axes that hold its channels, counted from the end if negative. The last is included.
  int first_channel_axis, last_channel_axis;

  int output_axis = 0;        // Of the weights: 0 for [O, C / groups, KH, KW] or [O, K], and 1 for [K, O].
  int result_axes_after = 0;  // How many axes of the result follow its channels.
  int64_t groups = 1;
  int64_t stride_area = 1;  // Positions of the input for each of the result.
  bool pads = false;

  int64_t outputs() const { return weight->shape()[output_axis]; }
};

bool is_quantized(const Program& program);

// In the model's order. Refuses a model that is quantised already.
std::vector<Layer> find_layers(const Program& program);

// The outputs, except that an output which a small change can upset altogether (integers, or what follows a
// selection of boxes or a loop) gives way to the float tensors that it is computed from.
std::vector<VariableId> judged_variables(const Program& program, const std::vector<Layer>& layers);

}  // namespace oarlock
