// Makes the groups of a convolution wide enough to fill a vector.
#pragma once

#include "graph/value.h"

namespace oarlock::cpu {

// Neighbouring groups become one, with zeros for the weights between them.
Values merge_groups(const Values& outputs, int64_t lanes);

}  // namespace oarlock::cpu
