// Paddle's convolutions, for the operators that fuse more work onto them.
#pragma once

#include "operators/op.h"

namespace oarlock {

// Both read the operands `input`, `filter` and, if there is one, `bias`, and the attributes of conv2d or
// conv2d_transpose. The result is in the operation's own layout.
Value convolution(const Op& op);
Value transposed_convolution(const Op& op);

// The spatial extents of a filter.
Shape kernel_of(const Value& filter);

}  // namespace oarlock
