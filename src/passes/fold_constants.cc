#include <algorithm>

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
  const Uses uses(topological_order(outputs), outputs);
  const auto leaves_the_constants = [](const Node* reader) { return reader == nullptr || !reader->constant; };
  return rewrite(outputs, [&](const Node& original, const Value& current) {
    const bool folds = current.is_constant() && current.node().as<core::Constant>() == nullptr &&
                       std::ranges::any_of(uses.readers(original), leaves_the_constants) &&
                       worth_folding(current);
    return folds ? constant(reference::evaluate(current)) : current;
  });
}

}  // namespace oarlock
