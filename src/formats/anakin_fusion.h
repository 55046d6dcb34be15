// Undoes the fusions in a graph that Anakin's runtime saved.
#pragma once

#include "formats/program.h"

namespace oarlock {

// The plain operators that `node` stands for, each to be applied to the result of the one before. Only the
// inputs that hold weights are taken and given.
std::vector<Operation> unfuse_anakin_node(Operation node);

}  // namespace oarlock
