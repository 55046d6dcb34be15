// The discrete Fourier transform, in O(n log n) for every length.
#pragma once

#include "base/tensor.h"

namespace oarlock {

// Transforms along the last axis, without scaling. Both tensors have one shape; the input may be of any type,
// and the output is complex.
void fourier_transform(const Tensor& input, const Tensor& output, bool forward);

}  // namespace oarlock
