// The plainest loop for each core operator: the oracle of tests, the constant folder, and every backend's
// fallback.
#pragma once

#include "backends/backend.h"

namespace oarlock::reference {

// Computes one node into `outputs`, which have their shapes and are uninitialised. An output of Update or
// Scatter may be its first input.
void compute(const Node& node, const Extents& extents, std::span<const Tensor> inputs,
             std::span<const Tensor> outputs);

// The elements of a value that `is_constant()`. They may be a weight's own, so they must not be changed.
Tensor evaluate(const Value& value);
std::vector<Tensor> evaluate(const Values& values);

std::unique_ptr<Executable> compile(const Values& outputs);

}  // namespace oarlock::reference
