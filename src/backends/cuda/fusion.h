// Decides which values lie in memory, and in what type. Any other is computed inside the kernel that reads
// it.
#pragma once

#include "backends/cuda/layers.h"

namespace oarlock::cuda {

// The nodes that get a step, with the type of their first result in memory. A node that only reshapes is
// never among them, and a view is only if something needs its elements in order.
using Stored = std::unordered_map<const Node*, DType>;
Stored choose_stored(const std::vector<Node*>& order, const Values& outputs, const Layers& layers,
                     const Options& options);

// Whether each element is a loop over inputs that are in memory.
bool loops(const Node& node);

// Whether a team of threads computes each line of the result, so that it cannot stand inside an expression.
bool works_on_lines(const Node& node);

bool divides_integers(const Node& node);

}  // namespace oarlock::cuda
