// What the rewrites to int8 and to bfloat16 share.
#pragma once

#include "backends/cpu/steps/steps.h"
#include "graph/builder.h"

namespace oarlock::cpu {

// Whether the node is a Conv or a MatMul with constant float32 weights.
inline bool can_narrow(const Node& node) {
  return takes_epilogue(node) && node.as<core::ConvTranspose>() == nullptr &&
         float_weight(node.inputs[1]) != nullptr;
}

// Winograd's method gains more than words of two values do, except on the small pictures that go with the
// widest layers.
inline bool suits_winograd(const Node& node) {
  const auto* conv = node.as<core::Conv>();
  if (conv == nullptr) return false;
  const int64_t channels = node.inputs[1].dim(1).hint();
  return channels >= 32 && channels <= 256 && std::ranges::all_of(conv->window, [](const WindowAxis& axis) {
           return axis.size == 3 && axis.stride == 1;
         });
}

// A narrow weight has its outputs first, so such a node's must be transposed.
inline bool has_outputs_last(const Node& node) {
  const auto* product = node.as<core::MatMul>();
  return product != nullptr && !product->transpose_b;
}

inline Tensor transposed(const Kernels& kernels, const Tensor& matrix) {
  Tensor turned(DType::kFloat32, {matrix.dim(1), matrix.dim(0)});
  kernels.transpose(matrix.data<float>(), matrix.dim(1), matrix.dim(0), matrix.dim(1), turned.data<float>(),
                    matrix.dim(0));
  return turned;
}

inline Value with_narrow_weight(const Node& node, const Value& input, const WeightPtr& weight) {
  return make_value(node.as<core::MatMul>() != nullptr ? core::MatMul{true} : node.op,
                    {input, constant(weight)}, node.outputs[0]);
}

}  // namespace oarlock::cpu
