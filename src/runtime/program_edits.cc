#include "runtime/program_edits.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace oarlock {
namespace {

void for_each_assigned(std::span<const VariableId> variables, const std::function<void(VariableId)>& visit) {
  for (const VariableId variable : variables) {
    if (variable != kUnassigned) visit(variable);
  }
}

bool holds_effect(const Operation& operation, const OperationTest& has_effect) {
  return has_effect(operation) || std::ranges::any_of(operation.blocks, [&](const Block& block) {
           return std::ranges::any_of(
               block.operations, [&](const Operation& inner) { return holds_effect(inner, has_effect); });
         });
}

void remove_unused(Block& block, const OperationTest& has_effect, std::vector<bool>& used) {
  const auto mark = [&](VariableId variable) { used[variable] = true; };
  for_each_assigned(block.yields, mark);
  std::vector<Operation> kept;
  for (auto operation = block.operations.rbegin(); operation != block.operations.rend(); ++operation) {
    bool needed = holds_effect(*operation, has_effect);
    for_each_result(*operation, [&](VariableId variable) { needed = needed || used[variable]; });
    if (!needed) continue;
    for (Block& inner : operation->blocks) remove_unused(inner, has_effect, used);
    for (const Slot& slot : operation->inputs) for_each_assigned(slot.variables, mark);
    kept.push_back(std::move(*operation));
  }
  std::ranges::reverse(kept);
  block.operations = std::move(kept);
}

// Takes the invariant operations out of a loop's body.
std::vector<Operation> extract_invariants(Block& body, const OperationTest& is_pure) {
  std::unordered_set<VariableId> varying(body.arguments.begin(), body.arguments.end());
  std::vector<Operation> invariants;
  std::vector<Operation> rest;
  for (Operation& operation : body.operations) {
    bool invariant = is_pure(operation);
    if (invariant)
      for_each_read(operation, [&](VariableId read) { invariant = invariant && !varying.contains(read); });
    if (!invariant) for_each_result(operation, [&](VariableId result) { varying.insert(result); });
    (invariant ? invariants : rest).push_back(std::move(operation));
  }
  body.operations = std::move(rest);
  return invariants;
}

// results = while(c, initial) {invariants; rest}  is  results = if (c) {invariants; while(c, initial) {rest}}
// else initial
void hoist(Block& block, std::vector<Variable>& variables, const OperationTest& is_pure) {
  for (Operation& operation : block.operations) {
    for (Block& inner : operation.blocks) hoist(inner, variables, is_pure);
    if (operation.type != "while") continue;
    Block entered{{}, extract_invariants(operation.blocks[0], is_pure), {}};
    if (entered.operations.empty()) continue;
    Operation branch{"if", operation.dialect, {operation.inputs[0]}, operation.outputs, {}, {}};
    Block skipped{{}, {}, operation.inputs[1].variables};
    for (VariableId& result : operation.outputs[0].variables) {
      if (result == kUnassigned) continue;
      variables.push_back(Variable(variables[result]));
      result = static_cast<VariableId>(variables.size() - 1);
    }
    entered.yields = operation.outputs[0].variables;
    entered.operations.push_back(std::move(operation));
    branch.blocks.push_back(std::move(entered));
    branch.blocks.push_back(std::move(skipped));
    operation = std::move(branch);
  }
}

}  // namespace

void for_each_read(const Operation& operation, const std::function<void(VariableId)>& visit) {
  for (const Slot& slot : operation.inputs) for_each_assigned(slot.variables, visit);
  for (const Block& block : operation.blocks) {
    for (const Operation& inner : block.operations) for_each_read(inner, visit);
    for_each_assigned(block.yields, visit);
  }
}

void for_each_result(const Operation& operation, const std::function<void(VariableId)>& visit) {
  for (const Slot& slot : operation.outputs) for_each_assigned(slot.variables, visit);
}

void choose_outputs(Program& program, const std::vector<std::string>& names) {
  std::unordered_map<std::string_view, VariableId> named;
  const auto note = [&](VariableId variable) { named[program.variables[variable].name] = variable; };
  for (VariableId variable = 0; variable < std::ssize(program.variables); ++variable) {
    if (program.variables[variable].weight) note(variable);
  }
  for_each_assigned(program.main.arguments, note);
  for (const Operation& operation : program.main.operations) for_each_result(operation, note);
  for (size_t i = 0; i < program.output_names.size(); ++i)
    named[program.output_names[i]] = program.main.yields[i];

  std::vector<VariableId> chosen;
  for (const std::string& name : names) {
    const auto found = named.find(name);
    require(found != named.end(),
            "the model has no variable \"{}\" outside its loops and branches; its own outputs are {}", name,
            program.output_names);
    chosen.push_back(found->second);
  }
  program.main.yields = std::move(chosen);
  program.output_names = names;
}

std::vector<bool> remove_unused(Program& program, const OperationTest& has_effect) {
  std::vector<bool> used(program.variables.size());
  remove_unused(program.main, has_effect, used);
  return used;
}

void hoist_loop_invariants(Program& program, const OperationTest& is_pure) {
  hoist(program.main, program.variables, is_pure);
}

}  // namespace oarlock
