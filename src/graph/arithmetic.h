// How much a node computes.
#pragma once

#include "graph/node.h"

namespace oarlock {

// At the hints. Only convolutions, matrix products and recurrent layers have any.
double multiply_adds_of(const Node& node);

// All of its operations: two for a multiply-add, one for any other function, and none for a copy.
double arithmetic_of(const Node& node);

}  // namespace oarlock
