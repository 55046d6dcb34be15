// Self-attention's three projections as one product, which at a small batch takes no longer than any of them.
#pragma once

#include "graph/value.h"

namespace oarlock::cuda {

Values merge_projections(const Values& outputs);

}  // namespace oarlock::cuda
