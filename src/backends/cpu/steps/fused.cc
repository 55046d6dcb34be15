#include "backends/cpu/steps/fused.h"

#include "backends/cpu/quantization.h"
#include "backends/cpu/word_matrix.h"

namespace oarlock::cpu {
namespace {

// Whether there are only a few in any run, or only one for each picture.
bool has_few_rows(const Value& output) {
  constexpr int64_t kFew = 4;
  const auto leading = std::span(output.shape()).first(output.rank() - 1);
  const std::optional<int64_t> rows = product(leading.subspan(output.rank() == 4 ? 1 : 0)).constant();
  return rows && *rows <= kFew;
}

}  // namespace

FusedStep::FusedStep(const Kernels& table, std::string name, const Node& node, FusedEpilogue fused)
    : Step(table, std::move(name), {node.inputs[0]}, {fused.result()}),
      fused_(std::move(fused)),
      epilogue_(fused_.view()) {
  if (fused_.residual()) inputs.push_back(fused_.residual());
  input_size_ = size_of(inputs[0].dtype());
  residual_size_ = size_of(inputs.back().dtype());
  output_size_ = size_of(outputs[0].dtype());
  has_typed_rows = true;
  origin = node.origin;
  const DType weights = node.inputs.back().dtype();
  if (is_conversion(node) || weights == DType::kFloat32) return;
  words_ = weights == DType::kBFloat16 ? &table.bfloat16
           : is_natural(inputs[0])     ? &table.natural_numbers
                                       : &table.integers;
  kernel += " " + to_text(weights);
}

int64_t band_for_product(const Shape& output, const Panels& panels) {
  constexpr int64_t kSmallWeights = 32 << 10;
  const int64_t pixels = panels.size() <= kSmallWeights ? 48 : 144;
  const int64_t bands = std::max<int64_t>(1, output[1] / ceil_div(pixels, output[2]));
  return ceil_div(output[1], bands);
}

ProductWeights FusedStep::packed(const Weight& weight, const MatrixLayout& layout, int64_t groups,
                                 bool as_stored) {
  if (words_ != nullptr) return ProductWeights(packed_words(kernels, *words_, weight, groups));
  if (groups > 1 || as_stored || has_few_rows(outputs[0]))
    return ProductWeights(packed_weight(kernels, weight, layout, groups));
  ProductWeights weights(kernels, weight, layout);
  if (weights.packed() == nullptr) kernel += " in pairs";
  return weights;
}

bool is_depthwise(const Node& node) {
  const auto* conv = node.as<core::Conv>();
  return conv != nullptr && !conv->is_pointwise() && node.inputs[1].dim(1).is(1) &&
         node.inputs[1].dim(0).is(conv->groups);
}

bool is_conversion(const Node& node) {
  return host_function<Quantize>(node) != nullptr || host_function<Dequantize>(node) != nullptr;
}

bool takes_epilogue(const Node& node) {
  if (node.inputs.size() != 2 || node.outputs[0].dtype != DType::kFloat32) return false;
  if (node.inputs[1].node().as<core::Constant>() == nullptr || node.inputs[1].size().is(0)) return false;
  // A single column fills one lane of a tile, and is better done as dot products.
  if (node.as<core::MatMul>() != nullptr)
    return node.inputs[1].rank() == 2 && !node.outputs[0].shape.back().is(1);
  return node.as<core::Conv>() != nullptr || node.as<core::ConvTranspose>() != nullptr;
}

StepPtr fused_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  if (joins_channels(node)) return join_channels_step(kernels, node, std::move(epilogue));
  if (is_conversion(node)) return conversion_step(kernels, node, std::move(epilogue));
  if (node.as<core::ConvTranspose>() != nullptr)
    return conv_transpose_step(kernels, node, std::move(epilogue));
  const Shape& weight = weight_of(node).shape();
  const MatrixLayout by_columns{weight[0], weight[1], weight[1], 1};
  if (const auto* product = node.as<core::MatMul>()) {
    const MatrixLayout by_rows{weight[1], 1, weight[0], weight[1]};
    return dense_step(kernels, node, product->transpose_b ? by_columns : by_rows, std::move(epilogue));
  }
  const core::Conv& conv = *node.as<core::Conv>();
  if (conv.is_pointwise()) return dense_step(kernels, node, by_columns, std::move(epilogue));
  return (is_depthwise(node) ? depthwise_step : conv_step)(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
