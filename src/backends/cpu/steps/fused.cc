#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {

FusedStep::FusedStep(const Kernels& table, std::string name, const Node& node, FusedEpilogue fused)
    : Step(table, std::move(name), {node.inputs[0]}, {fused.result()}),
      fused_(std::move(fused)),
      epilogue_(fused_.view()) {
  if (fused_.residual()) inputs.push_back(fused_.residual());
  origin = node.origin;
}

int64_t band_for_product(const Shape& output, const Panels& panels) {
  constexpr int64_t kSmallWeights = 32 << 10;
  const int64_t pixels = panels.size() <= kSmallWeights ? 48 : 144;
  const int64_t bands = std::max<int64_t>(1, output[1] / ceil_div(pixels, output[2]));
  return ceil_div(output[1], bands);
}

bool takes_epilogue(const Node& node) {
  if (node.inputs.size() != 2 || float_weight(node.inputs[1]) == nullptr) return false;
  // A single column fills one lane of a tile, and is better done as dot products.
  if (node.as<core::MatMul>() != nullptr)
    return node.inputs[1].rank() == 2 && !node.outputs[0].shape.back().is(1);
  return node.as<core::Conv>() != nullptr || node.as<core::ConvTranspose>() != nullptr;
}

StepPtr fused_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  if (node.as<core::ConvTranspose>() != nullptr)
    return conv_transpose_step(kernels, node, std::move(epilogue));
  const Shape& weight = float_weight(node.inputs[1])->shape();
  const MatrixLayout by_columns{weight[0], weight[1], weight[1], 1};
  if (const auto* product = node.as<core::MatMul>()) {
    const MatrixLayout by_rows{weight[1], 1, weight[0], weight[1]};
    return dense_step(kernels, node, product->transpose_b ? by_columns : by_rows, std::move(epilogue));
  }
  const core::Conv& conv = *node.as<core::Conv>();
  if (conv.is_pointwise()) return dense_step(kernels, node, by_columns, std::move(epilogue));
  const bool depthwise = weight[1] == 1 && weight[0] == conv.groups;
  return (depthwise ? depthwise_step : conv_step)(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
