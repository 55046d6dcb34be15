// A Program made ready to run: what each operation is, when each variable dies, and the compiled segments.
#pragma once

#include <mutex>
#include <unordered_map>

#include "graph/node.h"
#include "operators/table.h"
#include "runtime/model.h"

namespace oarlock {

struct PlannedBlock;
class Segment;

struct Instruction {
  enum Kind : uint8_t { kGraph, kEager, kIf, kWhile, kSelect };

  Kind kind;
  const Operation* operation;
  const Operator* definition;  // Null for control flow.
  Origin origin;
  std::vector<PlannedBlock> blocks;

  // Variables to drop after this instruction; and, for a loop, those to drop once its values are set.
  std::vector<VariableId> dying, dying_on_entry;
};

struct PlannedBlock {
  const Block* block;
  std::vector<Instruction> instructions;  // Without the operations that give constants.
  std::vector<VariableId> leftovers;      // To drop once the yields are taken.
};

// The variants kept for one place in a program. Real models need one or two.
inline constexpr size_t kMaxVariants = 8;

// All methods are thread-safe.
class Plan {
 public:
  Plan(Program program, ModelOptions options);

  const Program& program() const { return program_; }
  const ModelOptions& options() const { return options_; }
  const PlannedBlock& main() const { return main_; }
  bool is_used(VariableId variable) const { return used_[variable]; }

  // A parameter, or the result of an operation on constants. No run stores these.
  bool is_constant(VariableId variable) const { return constant_depth_[variable] > 0; }
  Operand constant_operand(VariableId variable) const;

  // A variant of the segment at `start` for which `fits` holds; otherwise the one that `compile` gives.
  std::shared_ptr<const Segment> segment(
      const Instruction& start, const std::function<bool(const Segment&)>& fits,
      const std::function<std::shared_ptr<const Segment>()>& compile) const;

  // If set, is shown each segment's graph before the passes.
  std::function<void(const Segment&, const Values& outputs)> on_lowered;

 private:
  struct FoldedConstant {
    std::weak_ptr<const Weight> weight;
    WeightPtr kept;  // Only a small one: a large one lives as long as compiled code uses it.
  };

  PlannedBlock plan_block(const Block& block, std::vector<VariableId> owned);
  bool note_if_constant(const Instruction& instruction);
  Instruction classify(const Operation& operation) const;

  Program program_;
  ModelOptions options_;
  std::vector<bool> used_;
  std::vector<uint8_t> constant_depth_;
  std::unordered_map<VariableId, std::shared_ptr<const Instruction>> constant_sources_;
  PlannedBlock main_;

  mutable std::recursive_mutex mutex_;
  mutable std::unordered_map<VariableId, FoldedConstant> folded_;
  mutable std::unordered_map<const Instruction*, std::vector<std::shared_ptr<const Segment>>> segments_;
};

// A Scope that leaves constants to the plan.
class PlanScope : public Scope {
 public:
  explicit PlanScope(const Plan& plan) : plan_(plan) {}

  const Program& program() const override { return plan_.program(); }
  Operand read(VariableId variable) override { return plan_.constant_operand(variable); }
  bool is_used(VariableId variable) const override { return plan_.is_used(variable); }

  // The instruction's results. Errors and new nodes are given its name.
  std::vector<std::pair<VariableId, Operand>> lower(const Instruction& instruction);

 protected:
  const Plan& plan() const { return plan_; }

 private:
  const Plan& plan_;
};

}  // namespace oarlock
