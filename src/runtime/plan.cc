#include "runtime/plan.h"

#include <algorithm>
#include <set>

#include "base/fork.h"
#include "operators/custom.h"
#include "passes/passes.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

// Constants are worked out recursively, so the rest of a longer chain is left to the graph's own folding.
constexpr uint8_t kMaxConstantDepth = 12;
constexpr int64_t kMaxKeptConstant = 4096;

std::optional<Instruction::Kind> control_kind(const Operation& operation) {
  if (operation.type == "if") return Instruction::kIf;
  if (operation.type == "while") return Instruction::kWhile;
  if (operation.type == "select_input") return Instruction::kSelect;
  return std::nullopt;
}

void collect_unsupported(const Block& block, std::set<std::string>& names) {
  for (const Operation& operation : block.operations) {
    for (const Block& inner : operation.blocks) collect_unsupported(inner, names);
    if (control_kind(operation) || find_operator(operation) != nullptr) continue;
    const std::string_view reason = builtin_operators().refusal(operation);
    names.insert(reason.empty() ? operation.type : format("{} (refused: it {})", operation.type, reason));
  }
}

bool has_effect(const Operation& operation) {
  const Operator* definition = find_operator(operation);
  return definition != nullptr && definition->evaluation == Evaluation::kEffect;
}

}  // namespace

Plan::Plan(Program program, ModelOptions options)
    : program_(std::move(program)), options_(std::move(options)) {
  if (!options_.outputs.empty()) choose_outputs(program_, options_.outputs);
  used_ = remove_unused(program_, has_effect);

  std::set<std::string> missing;
  collect_unsupported(program_.main, missing);
  if (!missing.empty()) {
    unsupported("the model uses operators that Oarlock does not support: {}",
                join(std::vector(missing.begin(), missing.end()), ", "));
  }
  if (options_.optimize) {
    hoist_loop_invariants(program_,
                          [&](const Operation& each) { return classify(each).kind == Instruction::kGraph; });
    used_.resize(program_.variables.size(), true);
  }
  for (size_t i = 0; i < program_.variables.size(); ++i) {
    if (!used_[i]) program_.variables[i].weight.reset();
    constant_depth_.push_back(program_.variables[i].weight ? 1 : 0);
  }
  main_ = plan_block(program_.main, {});
}

Instruction Plan::classify(const Operation& operation) const {
  const std::optional<Instruction::Kind> control = control_kind(operation);
  const Operator* definition = control ? nullptr : find_operator(operation);
  Instruction instruction{control.value_or(Instruction::kGraph), &operation, definition,
                          std::make_shared<const std::string>(describe(operation, definition, program_))};
  if (control) return instruction;
  bool eager = definition->evaluation != Evaluation::kGraph;
  const auto note_array = [&](VariableId variable) {
    eager = eager || program_.variables[variable].is_array;
  };
  for_each_read(operation, note_array);
  for_each_result(operation, note_array);
  if (eager) instruction.kind = Instruction::kEager;
  return instruction;
}

bool Plan::note_if_constant(const Instruction& instruction) {
  uint8_t depth = 1;
  bool constant = instruction.kind == Instruction::kGraph;
  if (!constant) return false;
  for_each_read(*instruction.operation, [&](VariableId variable) {
    constant = constant && is_constant(variable);
    depth = std::max<uint8_t>(depth, constant_depth_[variable] + 1);
  });
  if (!constant || depth > kMaxConstantDepth) return false;
  const auto source = std::make_shared<const Instruction>(instruction);
  for_each_result(*instruction.operation, [&](VariableId variable) {
    constant_depth_[variable] = depth;
    constant_sources_[variable] = source;
  });
  return true;
}

// A block drops its arguments, its own results and the outer variables in `owned`, each after its last use.
PlannedBlock Plan::plan_block(const Block& block, std::vector<VariableId> owned) {
  PlannedBlock planned{&block, {}, {}};
  std::unordered_map<VariableId, size_t> last_use;
  constexpr size_t kAtTheEnd = SIZE_MAX;
  owned.insert(owned.end(), block.arguments.begin(), block.arguments.end());
  for (const VariableId variable : owned) last_use[variable] = kAtTheEnd;
  for (const Operation& operation : block.operations) {
    Instruction instruction = classify(operation);
    if (note_if_constant(instruction)) continue;
    const size_t index = planned.instructions.size();
    for_each_read(operation, [&](VariableId variable) {
      if (const auto use = last_use.find(variable); use != last_use.end()) use->second = index;
    });
    for_each_result(operation, [&](VariableId variable) { last_use[variable] = index; });
    planned.instructions.push_back(std::move(instruction));
  }
  for (const VariableId variable : block.yields) {
    if (last_use.contains(variable)) last_use[variable] = kAtTheEnd;
  }
  for (const auto& [variable, index] : last_use) {
    if (variable != kUnassigned)
      (index == kAtTheEnd ? planned.leftovers : planned.instructions[index].dying).push_back(variable);
  }

  // An array is changed in place only by its sole holder, so control flow hands over what it reads last.
  for (Instruction& instruction : planned.instructions) {
    const Operation& operation = *instruction.operation;
    for (const Block& inner : operation.blocks) {
      const bool branch = instruction.kind == Instruction::kIf;
      instruction.blocks.push_back(plan_block(inner, branch ? instruction.dying : std::vector<VariableId>()));
    }
    if (instruction.kind != Instruction::kWhile) continue;
    std::unordered_map<VariableId, int> reads;
    for_each_read(operation, [&](VariableId variable) { ++reads[variable]; });
    for (const VariableId variable : operation.inputs[1].variables) --reads[variable];
    std::ranges::copy_if(instruction.dying, std::back_inserter(instruction.dying_on_entry),
                         [&](VariableId variable) { return reads[variable] == 0; });
  }
  return planned;
}

Operand Plan::constant_operand(VariableId variable) const {
  if (const WeightPtr& weight = program_.variables[variable].weight) return with_lod(constant(weight), {});
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  if (WeightPtr weight = folded_[variable].weight.lock()) return with_lod(constant(std::move(weight)), {});
  Operand wanted;
  for (auto& [assigned, operand] : PlanScope(*this).lower(*constant_sources_.at(variable))) {
    if (operand.value && operand.lod->empty()) {
      operand.value = fold_constants({operand.value}).front();
      if (const auto* folded = operand.value.node().as<core::Constant>()) {
        const bool small = operand.value.size().hint() <= kMaxKeptConstant;
        folded_[assigned] = {folded->weight, small ? folded->weight : nullptr};
      }
    }
    if (assigned == variable) wanted = std::move(operand);
  }
  return wanted;
}

std::shared_ptr<const Segment> Plan::segment(
    const Instruction& start, const std::function<bool(const Segment&)>& fits,
    const std::function<std::shared_ptr<const Segment>()>& compile) const {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const Segment>>& variants = segments_[&start];
  for (const auto& variant : variants) {
    if (fits(*variant)) return variant;
  }
  variants.insert(variants.begin(), compile());
  if (variants.size() > kMaxVariants) variants.pop_back();
  return variants.front();
}

std::vector<std::pair<VariableId, Operand>> PlanScope::lower(const Instruction& instruction) {
  auto results = at_place([&] { return *instruction.origin; },
                          [&] { return apply(*instruction.operation, *instruction.definition, *this); });
  for (const auto& [variable, operand] : results) {
    if (!operand.value) continue;
    set_origin(operand.value, instruction.origin);
    for (const Value& level : *operand.lod) set_origin(level, instruction.origin);
  }
  return results;
}

}  // namespace oarlock
