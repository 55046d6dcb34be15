#include "formats/single_assignment.h"

#include <algorithm>

#include "formats/model_limits.h"

namespace oarlock {
namespace {

// A variable of the draft. Its first assignment keeps the id, and later ones get new ids.
using Name = VariableId;

class Renamer {
 public:
  explicit Renamer(Draft& draft)
      : variables_(draft.program.variables),
        depths_(draft.depths),
        values_(depths_.size(), kUnassigned),
        was_assigned_(depths_.size()) {
    for (const Name parameter : draft.parameters) assign(parameter);
  }

  // Afterwards every name has the value that it had before the block.
  void rename_block(Block& block, int depth) {
    const size_t history_size = history_.size();
    assign_all(block.arguments);
    for (Operation& operation : block.operations) rename_operation(operation, depth);
    std::erase_if(block.operations, is_binding);
    read_all(block.yields);
    for (; history_.size() > history_size; history_.pop_back()) {
      values_[history_.back().name] = history_.back().old_value;
    }
  }

 private:
  struct Change {
    Name name;
    VariableId old_value;
  };

  void rename_operation(Operation& operation, int depth) {
    if (!operation.blocks.empty()) expose_outer_assignments(operation, depth);
    for (Slot& slot : operation.inputs) read_all(slot.variables);
    for (Block& block : operation.blocks) rename_block(block, depth + 1);
    if (is_binding(operation)) {
      set(operation.outputs[0].variables[0], operation.inputs[0].variables[0]);
    } else {
      for (Slot& slot : operation.outputs) assign_all(slot.variables);
    }
  }

  void expose_outer_assignments(Operation& operation, int depth) const {
    std::vector<Name> names;
    for (const Block& block : operation.blocks) collect_assigned(block, depth, names);
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());

    const auto extend = [&](std::vector<Name>& list) { list.insert(list.end(), names.begin(), names.end()); };
    extend(operation.outputs[0].variables);
    for (Block& block : operation.blocks) extend(block.yields);
    if (operation.type == "while") {
      extend(operation.inputs[1].variables);
      extend(operation.blocks[0].arguments);
    }
  }

  // Adds the names declared at `depth` or further out that `block` assigns.
  void collect_assigned(const Block& block, int depth, std::vector<Name>& names) const {
    for (const Operation& operation : block.operations) {
      for (const Block& inner : operation.blocks) collect_assigned(inner, depth, names);
      for (const Slot& slot : operation.outputs) {
        std::ranges::copy_if(slot.variables, std::back_inserter(names),
                             [&](Name name) { return depths_[name] <= depth; });
      }
    }
  }

  void read_all(std::vector<Name>& names) const {
    for (Name& name : names) {
      if (name != kUnassigned) name = values_[name];
    }
  }

  void assign_all(std::vector<Name>& names) {
    for (Name& name : names) name = assign(name);
  }

  VariableId assign(Name name) {
    VariableId value = name;
    if (was_assigned_[name]) {
      require_within(std::ssize(variables_) + 1, kMaxVariables, "assignments");
      value = static_cast<VariableId>(variables_.size());
      variables_.push_back(variables_[name]);
      variables_.back().weight = nullptr;
    }
    was_assigned_[name] = true;
    set(name, value);
    return value;
  }

  void set(Name name, VariableId value) {
    history_.push_back({name, values_[name]});
    values_[name] = value;
  }

  std::vector<Variable>& variables_;
  const std::vector<int>& depths_;
  std::vector<VariableId> values_;
  std::vector<bool> was_assigned_;
  std::vector<Change> history_;
};

}  // namespace

Program to_single_assignment(Draft draft) {
  Program& program = draft.program;
  Renamer(draft).rename_block(program.main, 0);
  for (size_t i = 0; i < program.main.yields.size(); ++i) {
    require(program.main.yields[i] != kUnassigned, "no operator computes the output \"{}\"",
            program.output_names[i]);
  }
  return std::move(program);
}

}  // namespace oarlock
