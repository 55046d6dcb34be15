// Turns simulated quantisation into integer arithmetic.
//
// The graph that results is for this backend alone: a Conv or a MatMul may take int8 operands and give
// float32.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "graph/node.h"

namespace oarlock::cpu {

// The function of a Host node that gives round(clamp(x * factor, low, high)) as int8.
struct Quantize {
  float factor, low, high;
  bool ties_away;

  int8_t operator()(float x) const;
  void operator()(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
};

// The function of a Host node that gives int8 times `scale` as float32.
struct Dequantize {
  float scale;

  void operator()(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
};

template <class Function>
const Function* host_function(const Node& node) {
  const auto* host = node.as<core::Host>();
  return host == nullptr ? nullptr : host->function.target<Function>();
}

// Whether no element of an int8 value can be negative.
bool is_natural(Value bytes);

// The same outputs if no layer would gain.
Values use_integers(const Values& outputs, const Kernels& kernels);

}  // namespace oarlock::cpu
