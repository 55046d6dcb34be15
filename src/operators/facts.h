// What a Value holds, asked while compiling.
#pragma once

#include "graph/value.h"

namespace oarlock {

// Thrown when only running the graph so far can tell. The runtime then ends the segment before the operator
// that asked, and calls it again on real values. Operator functions let it pass.
struct NeedsRun {};

// The elements of a small tensor of whole numbers. Shape arithmetic stays symbolic, so no guard is recorded.
Dims dims_of(const Value& value);

// The elements of a small tensor, under guards.
std::vector<double> numbers_of(const Value& value);

// The elements of a constant, which must not be changed. In an eager operator every value is one.
Tensor tensor_of(const Value& value);

}  // namespace oarlock
