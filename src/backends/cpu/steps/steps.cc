#include "backends/cpu/steps/steps.h"

#include "backends/reference/reference.h"

namespace oarlock::cpu {
namespace {

class FallbackStep final : public Step {
 public:
  FallbackStep(const Kernels& table, Node& node)
      : Step(table, name_of(node) + " (plain)", node.inputs, outputs_of(node)) {
    checks_data = true;
  }

  std::optional<Job> bind(const Binding& binding) const override {
    return fallback_job(outputs[0].node(), binding);
  }
};

}  // namespace

StepPtr fallback_step(const Kernels& kernels, Node& node) {
  return std::make_unique<FallbackStep>(kernels, node);
}

Job fallback_job(const Node& node, const Binding& binding) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    tensors.emplace_back(node.inputs[i].dtype(), binding.inputs[i], nullptr);
  for (size_t i = 0; i < node.outputs.size(); ++i)
    tensors.emplace_back(node.outputs[i].dtype, binding.outputs[i], nullptr);
  return {.tasks = 0,
          .prepare = [&node, &extents = binding.extents, tensors](const Operands& operands) mutable {
            const auto inputs = std::span(tensors).first(operands.inputs.size());
            const auto outputs = std::span(tensors).last(operands.outputs.size());
            for (size_t i = 0; i < inputs.size(); ++i) inputs[i].point_at(operands.inputs[i]);
            for (size_t i = 0; i < outputs.size(); ++i) outputs[i].point_at(operands.outputs[i]);
            reference::compute(node, extents, inputs, outputs);
          }};
}

Values outputs_of(Node& node) {
  Values values;
  for (size_t i = 0; i < node.outputs.size(); ++i)
    values.emplace_back(node.shared_from_this(), static_cast<int>(i));
  return values;
}

const Weight* float_weight(const Value& value) {
  const auto* constant = value.node().as<core::Constant>();
  return constant != nullptr && value.dtype() == DType::kFloat32 && !value.size().is(0)
             ? constant->weight.get()
             : nullptr;
}

ViewedValue::ViewedValue(const Value& viewed, bool look_through)
    : value(viewed),
      source(look_through && viewed.node().as<core::Strided>() != nullptr ? viewed.node().inputs[0]
                                                                          : viewed) {}

ViewLayout ViewedValue::layout(const Shape& source_shape, const Extents& extents) const {
  if (source.is(value)) return {0, broadcast_strides(source_shape, source_shape.size())};
  ViewLayout result = layout_of(*value.node().as<core::Strided>(), source_shape, extents);
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (extents(value.dim(axis)) == 1) result.strides[axis] = 0;
  }
  return result;
}

Dims ViewedValue::starts() const {
  return source.is(value) ? Dims() : value.node().as<core::Strided>()->starts;
}

}  // namespace oarlock::cpu
