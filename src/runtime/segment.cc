#include "runtime/segment.h"

#include <algorithm>
#include <unordered_set>

#include "backends/compiler.h"
#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"
#include "passes/passes.h"

namespace oarlock {
namespace {

Tensor borrow_level(const std::vector<int64_t>& level) {
  return Tensor::borrow(DType::kInt64, {std::ssize(level)}, level.data());
}

}  // namespace

// Turns each variable from outside the segment into graph inputs, when it is first read.
class Segment::Lowering final : public PlanScope {
 public:
  Lowering(const Plan& plan, Segment& segment, std::span<const Datum> variables)
      : PlanScope(plan), segment_(segment), variables_(variables) {}

  Operand read(VariableId variable) override {
    if (const auto known = operands_.find(variable); known != operands_.end()) return known->second;
    return operands_[variable] = plan().is_constant(variable) ? PlanScope::read(variable) : import(variable);
  }

  void assign(VariableId variable, Operand operand) { operands_[variable] = std::move(operand); }

 private:
  Operand import(VariableId variable) {
    const auto& [tensor, lod] = variables_[variable].data;
    segment_.inputs_.push_back({variable, tensor.defined(), tensor.dtype(), tensor.rank(), lod.size()});
    if (!tensor.defined()) return {};
    const Value value = make_input(*segment_.symbols_, position_++, tensor);
    Values levels;
    for (const std::vector<int64_t>& level : lod) {
      levels.push_back(make_input(*segment_.symbols_, position_++, borrow_level(level)));
    }
    return with_lod(value, std::move(levels));
  }

  Segment& segment_;
  std::span<const Datum> variables_;
  std::unordered_map<VariableId, Operand> operands_;
  int position_ = 0;
};

Segment::Segment(const Plan& plan, const PlannedBlock& block, size_t start, std::span<const Datum> variables)
    : end_(start) {
  Lowering lowering(plan, *this, variables);
  std::vector<VariableId> assigned;
  std::unordered_set<VariableId> dying;
  for (; end_ < block.instructions.size() && block.instructions[end_].kind == Instruction::kGraph; ++end_) {
    const Instruction& instruction = block.instructions[end_];
    try {
      for (auto& [variable, operand] : lowering.lower(instruction)) {
        assigned.push_back(variable);
        lowering.assign(variable, std::move(operand));
      }
    } catch (const NeedsRun&) {
      break;
    }
    dying.insert(instruction.dying.begin(), instruction.dying.end());
  }

  Values outputs;
  for (const VariableId variable : assigned) {
    if (dying.erase(variable) != 0) continue;
    const Operand operand = lowering.read(variable);
    if (!operand.value) continue;
    outputs_.push_back({variable, true, operand.value.dtype(), operand.value.rank(), operand.lod->size()});
    outputs.push_back(operand.value);
    outputs.insert(outputs.end(), operand.lod->begin(), operand.lod->end());
  }
  std::ranges::copy_if(dying, std::back_inserter(dying_),
                       [&](VariableId each) { return plan.is_used(each); });

  if (plan.on_lowered) plan.on_lowered(*this, outputs);
  const ModelOptions& options = plan.options();
  if (options.reference) {
    executable_ = reference::compile(outputs);
  } else if (options.compiler) {
    executable_ =
        options.compiler->compile({outputs, symbols(), input_names(plan.program()), options.optimize});
  } else {
    executable_ = cpu::compile(run_passes(outputs, options.optimize), cpu::best_kernels(), options.bfloat16);
  }
}

std::vector<std::string> Segment::input_names(const Program& program) const {
  std::vector<std::string> names;
  for (const Crossing& input : inputs_) {
    const std::string& name = program.variables[input.variable].name;
    if (input.defined) names.push_back(name);
    for (size_t level = 0; input.defined && level < input.lod_levels; ++level)
      names.push_back(format("{}.lod{}", name, level));
  }
  return names;
}

bool Segment::gather_inputs(std::span<const Datum> variables, std::vector<Tensor>& inputs,
                            Shape& source_values) const {
  inputs.clear();
  for (const Crossing& input : inputs_) {
    const auto& [tensor, lod] = variables[input.variable].data;
    if (tensor.defined() != input.defined) return false;
    if (!input.defined) continue;
    if (tensor.dtype() != input.dtype || tensor.rank() != input.rank || lod.size() != input.lod_levels)
      return false;
    inputs.push_back(tensor);
    for (const std::vector<int64_t>& level : lod) inputs.push_back(borrow_level(level));
  }
  source_values.clear();
  for (const DimSource& source : symbols_->sources())
    source_values.push_back(source.read(inputs[source.input]));
  return true;
}

void Segment::hand_over_inputs(std::span<Datum> variables) const {
  for (const VariableId variable : dying_) variables[variable].data.tensor = {};
}

void Segment::store_outputs(std::vector<Tensor>& outputs, std::span<Datum> variables) const {
  auto next = outputs.begin();
  for (const Crossing& output : outputs_) {
    auto& [tensor, lod] = variables[output.variable].data;
    tensor = std::move(*next++);
    // Borrowed elements may be those of a LoD level that is about to be dropped.
    if (tensor.buffer().use_count() == 0 && tensor.dtype() == DType::kInt64) tensor = tensor.clone();
    lod.resize(output.lod_levels);
    for (std::vector<int64_t>& level : lod) level = (next++)->to_vector<int64_t>();
  }
  outputs.clear();
  for (const VariableId variable : dying_) variables[variable] = {};
}

}  // namespace oarlock
