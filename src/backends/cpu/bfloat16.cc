#include "backends/cpu/bfloat16.h"

#include "backends/cpu/narrow_layers.h"
#include "graph/graph.h"

namespace oarlock::cpu {
namespace {

// Rounding the input would cost more than a thinner layer saves.
constexpr int64_t kLeastChannels = 32;

}  // namespace

Values use_bfloat16(const Values& outputs, const Kernels& kernels) {
  if (kernels.bfloat16.product.multiply_panel == nullptr) return outputs;
  return rewrite(outputs, [&](const Node&, const Value& current) {
    const Node& node = current.node();
    if (!can_narrow(node) || is_depthwise(node) || suits_winograd(node)) return current;
    const Weight& weight = *float_weight(node.inputs[1]);
    if (std::min(weight.shape()[0], weight.shape()[1]) < kLeastChannels) return current;
    const auto rounded = weight.form<WeightPtr>(format("bfloat16 {}", has_outputs_last(node)), [&] {
      const Tensor plain = has_outputs_last(node) ? transposed(kernels, weight.tensor()) : weight.tensor();
      return std::make_shared<const Weight>(plain.converted(DType::kBFloat16));
    });
    return with_narrow_weight(node, node.inputs[0], *rounded);
  });
}

}  // namespace oarlock::cpu
