#include "cli/quantize/layers.h"

#include <algorithm>
#include <optional>
#include <set>

#include "formats/draft.h"
#include "operators/custom.h"
#include "operators/table.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

int64_t integer(const Operation& operation, std::string_view name, int64_t otherwise = 0) {
  return first_value_of<int64_t>(operation.attributes, name, otherwise);
}

std::string text(const Operation& operation, std::string_view name) {
  return first_value_of<std::string>(operation.attributes, name, "");
}

// With the fields that every layer has, if the operation has just these two operands and one result.
std::optional<Layer> with_operands(const Program& program, size_t index, std::string_view input_name,
                                   std::string_view weight_name, size_t weight_rank) {
  const Operation& operation = program.main.operations[index];
  const std::vector<Slot>& slots = operation.inputs;
  const auto is_single = [](const Slot& slot) {
    return slot.variables.size() == 1 && slot.variables[0] != kUnassigned;
  };
  if (slots.size() != 2 || operation.outputs.size() != 1 || !std::ranges::all_of(slots, is_single)) return {};
  const size_t input = slots[1].name == input_name ? 1 : 0;
  const Variable& weight = program.variables[slots[1 - input].variables[0]];
  if (operation.dialect == Dialect::kLegacy && slots[1 - input].name != weight_name) return {};
  if (!weight.weight || weight.weight->dtype() != DType::kFloat32 ||
      weight.weight->shape().size() != weight_rank || element_count(weight.weight->shape()) == 0 ||
      program.variables[slots[input].variables[0]].weight) {
    return {};
  }
  return Layer{weight.name, index, input, 1 - input, slots[input].variables[0], weight.weight, -1, -1};
}

std::optional<Layer> as_convolution(const Program& program, size_t index) {
  const Operation& operation = program.main.operations[index];
  std::optional<Layer> layer = with_operands(program, index, "Input", "Filter", 4);
  // An offset cannot be carried through an activation that Paddle has fused in.
  if (!layer || !text(operation, "fuse_activation").empty() || integer(operation, "fuse_relu") != 0 ||
      integer(operation, "fuse_relu_before_depthwise_conv") != 0) {
    return {};
  }
  if (text(operation, "data_format") != "NHWC") {
    layer->first_channel_axis = layer->last_channel_axis = 1;
    layer->result_axes_after = 2;
  }
  layer->groups = integer(operation, "groups", 1);
  for (const int64_t stride : values_of<int64_t>(operation.attributes, "strides")) {
    layer->stride_area = checked_multiply(layer->stride_area, stride);
  }
  const auto paddings = values_of<int64_t>(operation.attributes, "paddings");
  const bool has_window = layer->weight->shape()[2] * layer->weight->shape()[3] > 1;
  layer->pads = std::ranges::count(paddings, 0) != std::ssize(paddings) ||
                (has_window && text(operation, "padding_algorithm") == "SAME");
  return layer;
}

std::optional<Layer> as_product(const Program& program, size_t index) {
  const Operation& operation = program.main.operations[index];
  const auto either = [&](std::string_view a, std::string_view b, std::string_view c) {
    return integer(operation, a) != 0 || integer(operation, b) != 0 || integer(operation, c) != 0;
  };
  std::optional<Layer> layer = with_operands(program, index, "X", "Y", 2);
  if (!layer || either("transpose_X", "trans_x", "transpose_x") ||
      first_value_of<double>(operation.attributes, "alpha", 1) != 1) {
    return {};
  }
  layer->output_axis = either("transpose_Y", "trans_y", "transpose_y") ? 0 : 1;
  if (operation.type == "mul" || operation.type == "matmul_with_flatten") {
    layer->first_channel_axis = static_cast<int>(integer(operation, "x_num_col_dims", 1));
  }
  return layer;
}

bool is_float_tensor(const Variable& variable) {
  return !variable.is_array && is_float(variable.dtype.value_or(DType::kFloat32));
}

}  // namespace

bool is_quantized(const Program& program) {
  return std::ranges::any_of(program.main.operations, [](const Operation& operation) {
    return operation.type.find("quantize") != std::string::npos;
  });
}

std::vector<Layer> find_layers(const Program& program) {
  require(!is_quantized(program), "the model is quantised already; give the float model");
  std::vector<Layer> layers;
  std::map<std::string, int> names;
  for (size_t i = 0; i < program.main.operations.size(); ++i) {
    const std::string& type = program.main.operations[i].type;
    std::optional<Layer> layer;
    if (type == "conv2d" || type == "depthwise_conv2d") layer = as_convolution(program, i);
    if (type == "mul" || type == "matmul" || type == "matmul_v2" || type == "matmul_with_flatten") {
      layer = as_product(program, i);
    }
    if (!layer) continue;
    if (const int uses = ++names[layer->name]; uses > 1) layer->name += format("#{}", uses);
    layers.push_back(*std::move(layer));
  }
  return layers;
}

std::vector<VariableId> judged_variables(const Program& program, const std::vector<Layer>& layers) {
  enum State : uint8_t { kUnchanged, kSmooth, kJumpy };
  std::vector<State> states(program.variables.size(), kUnchanged);
  std::vector<const Operation*> sources(program.variables.size());
  for (size_t i = 0; i < program.main.operations.size(); ++i) {
    const Operation& operation = program.main.operations[i];
    State state = std::ranges::count(layers, i, &Layer::operation) != 0 ? kSmooth : kUnchanged;
    for_each_read(operation, [&](VariableId read) { state = std::max(state, states[read]); });
    if (operation.type == "shape" || operation.type == "shape64") state = kUnchanged;
    const Operator* definition = find_operator(operation);
    const bool selects = definition == nullptr || definition->evaluation == Evaluation::kEager;
    for_each_result(operation, [&](VariableId result) {
      const bool jumps = state != kUnchanged && (selects || !is_float_tensor(program.variables[result]));
      states[result] = jumps ? kJumpy : state;
      sources[result] = &operation;
    });
  }

  std::vector<VariableId> judged;
  std::vector<VariableId> pending = program.main.yields;
  std::set<VariableId> seen;
  for (size_t i = 0; i < pending.size(); ++i) {
    const VariableId variable = pending[i];
    if (!seen.insert(variable).second) continue;
    if (states[variable] == kSmooth) judged.push_back(variable);
    if (states[variable] == kJumpy) {
      for_each_read(*sources[variable], [&](VariableId read) { pending.push_back(read); });
    }
  }
  return judged;
}

}  // namespace oarlock
