#include "runtime/executor.h"

#include <algorithm>

#include "backends/cpu/cpu.h"
#include "backends/device_inputs.h"
#include "base/fork.h"
#include "base/run_guard.h"
#include "graph/graph.h"

namespace oarlock {
namespace {

// Weights do not count against a run's memory limit. An 8-bit one grows fourfold as floats, and as much
// again in Winograd's form.
constexpr int64_t kMostWeightGrowth = 16;

// This many entries, each too small for pages of its own, may fill 8 MB of the heap.
constexpr size_t kLongArray = 32;

int64_t selector(const Datum& datum, const Instruction& instruction, DType dtype) {
  const Tensor& tensor = datum.data.tensor;
  require(tensor.defined(), "{}: the condition has no value", *instruction.origin);
  require(tensor.size() == 1, "{}: the condition must be one value, but it is {}", *instruction.origin,
          tensor);
  return tensor.converted(dtype).item<int64_t>();
}

bool is_true(const Datum& datum, const Instruction& instruction) {
  return selector(datum, instruction, DType::kBool) != 0;
}

// Whether the kernels would save more on this constant computation than it costs to set them up.
bool is_worth_compiling(const Value& value) {
  constexpr int64_t kLeastElements = 16 << 10;
  if (value.node().as<core::Constant>() != nullptr) return false;
  return std::ranges::any_of(topological_order({value}), [](const Node* node) {
    const auto is_large = [](const Value& each) { return each.size().hint() >= kLeastElements; };
    return node->as<core::Host>() == nullptr && !only_reshapes(*node) &&
           std::ranges::any_of(node->inputs, is_large);
  });
}

Tensor run_once(const Value& value, Workspace& workspace) {
  const std::unique_ptr<Executable> executable = cpu::compile({value});
  const std::unique_ptr<Session> session = executable->start();
  const Extents extents;
  std::vector<Tensor> outputs;
  session->bind(extents, workspace);
  session->run({}, outputs, workspace);
  return outputs.front();
}

}  // namespace

class Executor::EagerScope final : public PlanScope {
 public:
  EagerScope(Executor& executor, const Instruction& instruction)
      : PlanScope(executor.plan_), variables_(executor.variables_), instruction_(instruction) {}

  Operand read(VariableId variable) override {
    if (plan().is_constant(variable)) return PlanScope::read(variable);
    const Datum& datum = variables_[variable];
    return datum.array ? Operand(datum.array) : Operand(datum.data);
  }

  void release(VariableId variable) override {
    if (std::ranges::count(instruction_.dying, variable) != 0) variables_[variable] = {};
  }

 private:
  std::vector<Datum>& variables_;
  const Instruction& instruction_;
};

Executor::Executor(const Plan& plan) : plan_(plan), variables_(plan.program().variables.size()) {
  for (const Variable& variable : plan.program().variables) {
    if (variable.weight)
      packing_allowance_ += kMostWeightGrowth * byte_size(variable.weight->dtype(), variable.weight->shape());
  }
}

void Executor::run(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs) {
  const Program& program = plan_.program();
  std::vector<Datum> results;
  try {
    for (size_t i = 0; i < inputs.size(); ++i) variables_[program.main.arguments[i]].data = inputs[i];
    results = run_block(plan_.main());
  } catch (...) {
    std::ranges::fill(variables_, Datum());
    segment_inputs_.clear();
    segment_outputs_.clear();
    throw;
  }
  for (Datum& result : results) {
    const std::string& name = program.output_names[outputs.size()];
    if (result.array) unsupported("the output \"{}\" is a tensor array; choose a tensor as the output", name);
    require(result.data.tensor.defined(), "the output \"{}\" has no value: nothing that ran has assigned it",
            name);
    DeviceInputs::fetch({&result.data.tensor, 1});
    outputs.push_back(std::move(result.data));
  }
}

std::vector<Datum> Executor::run_block(const PlannedBlock& block) {
  for (size_t next = 0; next < block.instructions.size();) {
    RunGuard::checkpoint();
    const Instruction& instruction = block.instructions[next];
    const size_t end = instruction.kind == Instruction::kGraph ? run_segment(block, next) : next;
    if (end == next) run_instruction(instruction);
    next = std::max(end, next + 1);
  }
  std::vector<Datum> yields = fetch(block.block->yields);
  drop(block.leftovers);
  return yields;
}

void Executor::run_instruction(const Instruction& instruction) {
  DeviceInputs::fetch_all();
  const Operation& operation = *instruction.operation;
  if (instruction.kind == Instruction::kIf) {
    const bool taken = is_true(fetch(operation.inputs[0].variables[0]), instruction);
    std::vector<Datum> results = run_block(instruction.blocks[taken ? 0 : 1]);
    assign(operation.outputs[0].variables, results);
  } else if (instruction.kind == Instruction::kSelect) {
    const std::vector<VariableId>& candidates = operation.inputs[1].variables;
    const int64_t index = selector(fetch(operation.inputs[0].variables[0]), instruction, DType::kInt64);
    require(index >= 0 && index < std::ssize(candidates), "{}: the mask {} does not choose one of {} inputs",
            *instruction.origin, index, candidates.size());
    Datum chosen = fetch(candidates[index]);
    assign(operation.outputs[0].variables, {&chosen, 1});
  } else if (instruction.kind == Instruction::kWhile) {
    run_while(instruction);
  } else {
    run_eager(instruction);
  }
  drop(instruction.dying);
}

void Executor::run_while(const Instruction& instruction) {
  const Operation& operation = *instruction.operation;
  const PlannedBlock& body = instruction.blocks[0];
  std::vector<Datum> state = fetch(operation.inputs[1].variables);
  state.insert(state.begin(), fetch(operation.inputs[0].variables[0]));
  drop(instruction.dying_on_entry);
  while (is_true(state[0], instruction)) {
    RunGuard::checkpoint();
    assign(body.block->arguments, std::span(state).subspan(1));
    state = run_block(body);
  }
  assign(operation.outputs[0].variables, std::span(state).subspan(1));
}

void Executor::run_eager(const Instruction& instruction) {
  const Stopwatch stopwatch;
  for (auto& [variable, operand] : EagerScope(*this, instruction).lower(instruction)) {
    may_have_grown_heap |= operand.array && operand.array->size() > kLongArray;
    if (operand.value && !plan_.options().reference && is_worth_compiling(operand.value))
      operand.value = constant(run_once(operand.value, workspace));
    variables_[variable] = {lod_tensor_of(operand), std::move(operand.array)};
  }
  if (workspace.profile != nullptr)
    workspace.profile->record("eager", *instruction.origin, stopwatch.seconds(), 0);
}

size_t Executor::run_segment(const PlannedBlock& block, size_t start) {
  BoundSegment& bound = find_segment(block, start);
  bound.segment->hand_over_inputs(variables_);
  bound.session->run(segment_inputs_, segment_outputs_, workspace);
  segment_inputs_.clear();
  bound.segment->store_outputs(segment_outputs_, variables_);
  return bound.segment->end();
}

Executor::BoundSegment& Executor::find_segment(const PlannedBlock& block, size_t start) {
  std::vector<std::unique_ptr<BoundSegment>>& variants = segments_[&block.instructions[start]];
  for (auto variant = variants.begin(); variant != variants.end(); ++variant) {
    if (!try_bind(**variant)) continue;
    std::rotate(variants.begin(), variant, variant + 1);
    return *variants.front();
  }
  auto bound = std::make_unique<BoundSegment>();
  bound->segment = plan_.segment(
      block.instructions[start],
      [&](const Segment& segment) {
        return segment.gather_inputs(variables_, segment_inputs_, source_values_) &&
               segment.symbols().evaluate(source_values_, trial_extents_);
      },
      [&] {
        const RunGuard::Preparation preparation(packing_allowance_);
        may_have_grown_heap = true;
        return std::make_shared<const Segment>(plan_, block, start, variables_);
      });
  bound->session = bound->segment->executable().start();
  require(try_bind(*bound), "{}: the compiled code does not fit the inputs that it was compiled for",
          *block.instructions[start].origin);
  if (variants.size() == kMaxVariants) variants.pop_back();
  return **variants.insert(variants.begin(), std::move(bound));
}

bool Executor::try_bind(BoundSegment& bound) {
  if (!bound.segment->gather_inputs(variables_, segment_inputs_, source_values_)) return false;
  if (bound.source_values == source_values_) return true;
  if (!bound.segment->symbols().evaluate(source_values_, trial_extents_)) return false;
  const Stopwatch stopwatch;
  const RunGuard::Preparation preparation(packing_allowance_);
  const DelayFork delay;  // A backend may take locks that clones share.
  bound.source_values.reset();
  std::swap(bound.extents, trial_extents_);
  bound.session->bind(bound.extents, workspace);
  bound.source_values = source_values_;
  if (workspace.profile != nullptr) workspace.profile->record("bind", "new shapes", stopwatch.seconds(), 0);
  return true;
}

Datum Executor::fetch(VariableId variable) const {
  if (variable == kUnassigned) return {};
  return plan_.is_constant(variable) ? Datum{lod_tensor_of(plan_.constant_operand(variable)), nullptr}
                                     : variables_[variable];
}

std::vector<Datum> Executor::fetch(std::span<const VariableId> variables) const {
  std::vector<Datum> values;
  values.reserve(variables.size());
  for (const VariableId variable : variables) values.push_back(fetch(variable));
  return values;
}

void Executor::assign(std::span<const VariableId> variables, std::span<Datum> values) {
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i] != kUnassigned) variables_[variables[i]] = std::move(values[i]);
  }
}

void Executor::drop(std::span<const VariableId> variables) {
  for (const VariableId variable : variables) variables_[variable] = {};
}

}  // namespace oarlock
