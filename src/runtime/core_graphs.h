// A model's core graphs, for tools that show, count or export them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/value.h"
#include "runtime/model.h"

namespace oarlock {

// A tensor that enters or leaves a graph.
struct GraphPort {
  // The model's own name for it: that of an input or output if it is one. LoD offsets add ".lod0", ".lod1"...
  std::string name;
  VariableId variable;
};

// One segment. The hints of its Dims are the extents at the given inputs; a Dim that is not constant may
// take other values, within the guards in `symbols`.
struct CoreGraph {
  std::shared_ptr<const Symbols> symbols;
  std::vector<GraphPort> inputs;  // By core::Input::position.
  std::vector<GraphPort> outputs;

  // Each in the order of `outputs`: as the operators built them, and as a backend receives them.
  Values lowered, optimized;
};

struct CoreGraphs {
  std::vector<CoreGraph> graphs;  // In order of first use.

  // Whether the model is exactly one graph: it has no loop, branch or operator that must see its data.
  bool is_whole = false;
};

// A model that is not whole is run on `inputs`, which decide the branches and the sizes between its graphs.
// The graphs share the program's weights.
CoreGraphs core_graphs(Program program, const ModelOptions& options, std::span<const LodTensor> inputs);

}  // namespace oarlock
