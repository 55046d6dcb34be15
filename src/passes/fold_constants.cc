#include <algorithm>
#include <unordered_set>

#include "backends/reference/reference.h"
#include "graph/builder.h"
#include "graph/graph.h"
#include "passes/passes.h"

namespace oarlock {

bool worth_folding(const Value& value) {
  constexpr int64_t kAlwaysFolded = 4096;
  constexpr int64_t kMaxGrowth = 4;
  const int64_t size = value.size().hint();
  if (size <= kAlwaysFolded) return true;
  int64_t stored = 0;
  for (const Node* node : topological_order({value})) {
    if (const auto* constant = node->as<core::Constant>()) stored += element_count(constant->weight->shape());
  }
  return size / kMaxGrowth <= stored;
}

Values fold_constants(const Values& outputs) {
  std::unordered_set<const Node*> folded;
  const auto consider = [&](const Value& value) {
    if (value.is_constant() && value.node().as<core::Constant>() == nullptr && worth_folding(value))
      folded.insert(&value.node());
  };
  // Only the last value of a constant computation is kept.
  std::ranges::for_each(outputs, consider);
  for (const Node* node : topological_order(outputs)) {
    if (!node->constant) std::ranges::for_each(node->inputs, consider);
  }
  if (folded.empty()) return outputs;
  return rewrite(outputs, [&](const Node& original, const Value& current) {
    return folded.contains(&original) ? constant(reference::evaluate(current)) : current;
  });
}

}  // namespace oarlock
