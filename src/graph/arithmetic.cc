#include "graph/arithmetic.h"

namespace oarlock {
namespace {

double count_of(const Dims& shape) { return static_cast<double>(element_count(hints(shape))); }
double row_of(const Value& weight) { return count_of({weight.shape().begin() + 1, weight.shape().end()}); }

}  // namespace

double multiply_adds_of(const Node& node) {
  const Values& inputs = node.inputs;
  const double outputs = count_of(node.outputs[0].shape);
  if (node.as<core::Conv>() != nullptr) return outputs * row_of(inputs[1]);
  if (node.as<core::ConvTranspose>() != nullptr) return count_of(inputs[0].shape()) * row_of(inputs[1]);
  if (node.as<core::MatMul>() != nullptr) return outputs * count_of({inputs[0].dim(-1)});
  return node.as<core::Recurrent>() != nullptr ? outputs * row_of(inputs[core::Recurrent::kWeight]) : 0;
}

double arithmetic_of(const Node& node) {
  const bool copies = node.as<core::Reshape>() != nullptr || node.as<core::Strided>() != nullptr ||
                      node.as<core::Update>() != nullptr || node.as<core::Concat>() != nullptr ||
                      node.as<core::Gather>() != nullptr;
  if (copies || node.inputs.empty()) return 0;
  const double products = multiply_adds_of(node);
  return products > 0 ? 2 * products
                      : std::max(count_of(node.outputs[0].shape), count_of(node.inputs[0].shape()));
}

}  // namespace oarlock
