// Products in bfloat16, for callers who ask for speed at the cost of precision.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "graph/value.h"

namespace oarlock::cpu {

// Gives bfloat16 weights to the layers that gain from them. Such a layer rounds its input likewise, and sums
// in float32. The graph that results is for this backend alone.
Values use_bfloat16(const Values& outputs, const Kernels& kernels);

}  // namespace oarlock::cpu
