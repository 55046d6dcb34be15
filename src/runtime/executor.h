// Walks a Plan: control flow, eager operations, and segments, which it finds or compiles, binds and runs.
#pragma once

#include "runtime/segment.h"

namespace oarlock {

class Executor {
 public:
  explicit Executor(const Plan& plan);

  // The outputs may share elements with inputs, weights or each other.
  void run(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs);

  Workspace workspace;
  Profile profile;

  // Compiling, and holding many small tensors, leave free pages in the C library's heap.
  bool may_have_grown_heap = false;

 private:
  class EagerScope;

  // A segment with this executor's state for it.
  struct BoundSegment {
    std::shared_ptr<const Segment> segment;
    std::unique_ptr<Session> session;
    std::optional<Shape> source_values;  // Those that the session is bound to.
    Extents extents;
  };

  std::vector<Datum> run_block(const PlannedBlock& block);
  size_t run_segment(const PlannedBlock& block, size_t start);
  BoundSegment& find_segment(const PlannedBlock& block, size_t start);
  bool try_bind(BoundSegment& bound);
  void run_instruction(const Instruction& instruction);
  void run_eager(const Instruction& instruction);
  void run_while(const Instruction& instruction);

  Datum fetch(VariableId variable) const;
  std::vector<Datum> fetch(std::span<const VariableId> variables) const;
  void assign(std::span<const VariableId> variables, std::span<Datum> values);
  void drop(std::span<const VariableId> variables);

  const Plan& plan_;
  int64_t packing_allowance_ = 0;
  std::vector<Datum> variables_;
  std::unordered_map<const Instruction*, std::vector<std::unique_ptr<BoundSegment>>>
      segments_;  // Latest first.

  // Kept only so that their memory serves every run.
  std::vector<Tensor> segment_inputs_, segment_outputs_;
  Shape source_values_;
  Extents trial_extents_;
};

}  // namespace oarlock
