// Host functions written once for both float32 and float64.
#pragma once

#include "graph/parameters.h"

namespace oarlock {

// A host function that calls `body(T{}, inputs, outputs)` with the type of its first input, float or double,
// unless the first output is empty.
template <class Body>
HostFunction on_floats(Body body) {
  return [body](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    if (outputs[0].size() == 0) return;
    if (inputs[0].dtype() == DType::kFloat64) {
      body(double{}, inputs, outputs);
    } else {
      body(float{}, inputs, outputs);
    }
  };
}

}  // namespace oarlock
