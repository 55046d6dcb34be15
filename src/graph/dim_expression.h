// The inside of a Dim, for backends that compute extents themselves or reason about their ranges.
#pragma once

#include "graph/dim.h"

namespace oarlock {

// The simplest expression that guards have shown the Dim to equal, or null if that is a constant.
const DimNode* expression_of(Dim dim);

// One for each of `symbols.sources()`.
Dims source_dims(const Symbols& symbols);

}  // namespace oarlock
