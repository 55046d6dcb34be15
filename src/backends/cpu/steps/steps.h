// Makes the step for a node. Each function gives null for a node that its kernels do not cover.
#pragma once

#include <memory>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/step.h"
#include "graph/strided.h"
#include "passes/attention_pattern.h"

namespace oarlock::cpu {

using StepPtr = std::unique_ptr<Step>;

// `fused_step` covers products with constant weights, conversions to and from int8, and joins of channels.
bool takes_epilogue(const Node& node);
bool is_depthwise(const Node& node);
bool is_conversion(const Node& node);
bool joins_channels(const Node& node);
StepPtr fused_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);

// Whether a Map can be one of the members of `map_step`, which are in topological order and end with the
// result.
inline constexpr size_t kMaxMapMembers = 12;
inline constexpr size_t kMaxMapOperands = 2 * kMaxMapMembers + 1;
bool is_vector_map(const Node& node);
StepPtr map_step(const Kernels& kernels, const std::vector<Node*>& members);

StepPtr attention_step(const Kernels& kernels, AttentionPattern pattern);
StepPtr batched_product_step(const Kernels& kernels, Node& node);
StepPtr double_product_step(const Kernels& kernels, Node& node);
StepPtr recurrent_step(const Kernels& kernels, Node& node);
StepPtr movement_step(const Kernels& kernels, Node& node);
StepPtr indexing_step(const Kernels& kernels, Node& node);
StepPtr sampling_step(const Kernels& kernels, Node& node);
StepPtr reduction_step(const Kernels& kernels, Node& node);

// The reference loop, which covers every node.
StepPtr fallback_step(const Kernels& kernels, Node& node);
Job fallback_job(const Node& node, const Binding& binding);

// For a sum of no terms.
inline Job zeros_job(int64_t count) {
  return {.run = [count](const Operands& operands, int64_t, float*) {
    std::fill_n(operands.output(), count, 0.f);
  }};
}

Values outputs_of(Node& node);

// The weight of a Constant of non-empty float32, or null.
const Weight* float_weight(const Value& value);

// A value read in place through the view that it is, if it is one.
struct ViewedValue {
  explicit ViewedValue(const Value& viewed, bool look_through);

  // With a stride for each axis of `value`, given the shape of `source`.
  ViewLayout layout(const Shape& source_shape, const Extents& extents) const;
  Dims starts() const;

  Value value, source;
};

}  // namespace oarlock::cpu
