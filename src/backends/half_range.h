// What float16 can hold, for the backends that use it on request.
#pragma once

#include "graph/node.h"

namespace oarlock {

// False only for a float32 constant whose largest finite magnitude is neither 0 nor a normal float16.
bool fits_half(const Value& value);

// For biases, scales, shortcuts and activations. A square or a quotient too easily leaves float16's range.
bool keeps_half_range(ScalarOp op, const Values& operands);

}  // namespace oarlock
