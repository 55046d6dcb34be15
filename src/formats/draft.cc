#include "formats/draft.h"

#include <algorithm>
#include <array>

#include "formats/model_limits.h"

namespace oarlock {
namespace {

// The readers refuse an operator without a type, so no file can imitate a binding.
constexpr std::string_view kBindingType;

void add_operation(Draft& draft, Block& block, Operation operation) {
  for (const auto* slots : {&operation.inputs, &operation.outputs}) {
    for (const Slot& slot : *slots) draft.operand_count += std::ssize(slot.variables);
  }
  require_within(draft.operand_count, kMaxOperands, "operands");
  require_within(++draft.operation_count, kMaxOperations, "operators");
  block.operations.push_back(std::move(operation));
}

}  // namespace

VariableId Draft::declare(Variable variable, int depth) {
  require_within(std::ssize(variable.name), kMaxNameBytes, "bytes in one name");
  require_within(std::ssize(depths) + 1, kMaxVariables, "variables");
  program.variables.push_back(std::move(variable));
  depths.push_back(depth);
  return static_cast<VariableId>(depths.size() - 1);
}

void Draft::append(Block& block, Operation operation) {
  require(!is_binding(operation), "an operator has no type");
  add_operation(*this, block, std::move(operation));
}

void Draft::bind(Block& block, VariableId target, VariableId source) {
  add_operation(*this, block,
                {.type = std::string(kBindingType), .inputs = {{"", {source}}}, .outputs = {{"", {target}}}});
}

void Draft::set_interface(std::vector<Terminal> inputs, std::vector<Terminal> outputs) {
  std::ranges::stable_sort(inputs, {}, &Terminal::column);
  std::ranges::stable_sort(outputs, {}, &Terminal::column);
  for (const Terminal& input : inputs) program.main.arguments.push_back(input.variable);
  for (Terminal& output : outputs) {
    program.main.yields.push_back(output.variable);
    program.output_names.push_back(std::move(output.name));
  }
}

bool is_binding(const Operation& operation) { return operation.type == kBindingType; }

bool is_bookkeeping(std::string_view attribute) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"op_callstack", "op_device", "op_dist_attr", "op_namescope", "op_role", "op_role_var", "persistable",
       "place", "stop_gradient", "struct_name", "use_cudnn", "use_mkldnn", "use_onednn", "with_quant_attr"});
  return std::ranges::find(kNames, attribute) != kNames.end();
}

}  // namespace oarlock
