// A run of graph operations, compiled for inputs of certain types and ranks and under certain guards.
#pragma once

#include "backends/backend.h"
#include "runtime/plan.h"

namespace oarlock {

// What a variable holds during a run.
struct Datum {
  LodTensor data;
  std::shared_ptr<TensorArray> array;
};

class Segment {
 public:
  // A variable crosses as its tensor, if it has one, and then its LoD levels.
  struct Crossing {
    VariableId variable;
    bool defined;
    DType dtype;
    int rank;
    size_t lod_levels;
  };

  // Compiles from instruction `start` up to the next one that is not a graph operation, or that must know a
  // value computed on the way. `variables` is the run in hand; its tensors may be shapes without elements.
  Segment(const Plan& plan, const PlannedBlock& block, size_t start, std::span<const Datum> variables);

  // Equal to `start` if the first operation must be run eagerly.
  size_t end() const { return end_; }

  const Symbols& symbols() const { return *symbols_; }
  std::shared_ptr<const Symbols> shared_symbols() const { return symbols_; }
  const std::vector<Crossing>& inputs() const { return inputs_; }
  const std::vector<Crossing>& outputs() const { return outputs_; }
  const Executable& executable() const { return *executable_; }

  // Fills the graph's inputs and the values of its symbols' sources. False if a type, rank or LoD depth
  // differs.
  bool gather_inputs(std::span<const Datum> variables, std::vector<Tensor>& inputs,
                     Shape& source_values) const;

  // Lets go of the gathered tensors that nothing later reads, so that the backend may overwrite them.
  void hand_over_inputs(std::span<Datum> variables) const;

  // Moves the graph's outputs into their variables, and drops the variables that are finished with.
  void store_outputs(std::vector<Tensor>& outputs, std::span<Datum> variables) const;

 private:
  class Lowering;

  std::vector<std::string> input_names(const Program& program) const;

  size_t end_;
  std::shared_ptr<Symbols> symbols_ = std::make_shared<Symbols>();
  std::vector<Crossing> inputs_, outputs_;
  std::vector<VariableId> dying_;
  std::unique_ptr<Executable> executable_;
};

}  // namespace oarlock
