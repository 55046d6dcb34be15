#include "passes/attention_pattern.h"

#include <algorithm>
#include <cmath>

#include "graph/strided.h"

namespace oarlock {
namespace {

constexpr int kMaxSteps = 8;  // Between the first product and the softmax.

bool reorders_leading_axes(const Node& node) {
  const std::optional<Shape> order = transpose_order(node);
  return order && order->back() == std::ssize(*order) - 1;
}

// The scores before their last step, which goes into the pattern. Absent if it is of another kind.
Value step_back(const Value& scores, AttentionPattern& pattern) {
  const Node& node = scores.node();
  if (node.inputs.empty()) return {};
  const Value& before = node.inputs[0];
  if (only_reshapes(node)) {
    return before.rank() >= 2 && same(before.dim(-1), scores.dim(-1)) && same(before.dim(-2), scores.dim(-2))
               ? before
               : Value();
  }
  if (!same(before.shape(), scores.shape())) return {};
  if (is_map(scores, ScalarOp::kAdd)) {
    pattern.masks.push_back({node.inputs[1], scores.shape()});
    return pattern.scale == 1 ? before : Value();
  }
  const bool divides = is_map(scores, ScalarOp::kDivide);
  const std::optional<double> number =
      divides || is_map(scores, ScalarOp::kMultiply) ? scalar_constant(node.inputs[1]) : std::nullopt;
  if (!number) return {};
  pattern.scale *= static_cast<float>(divides ? 1 / *number : *number);
  return std::isnormal(pattern.scale) ? before : Value();
}

}  // namespace

bool is_contiguous_along(const Value& value, int64_t axis) {
  const auto* view = value.node().as<core::Strided>();
  if (view == nullptr) return value.axis(axis) == value.rank() - 1;
  const core::Strided::Axis& along = view->axes[value.axis(axis)];
  return !view->starts.empty() && along.source == std::ssize(view->starts) - 1 && along.step == 1;
}

std::optional<AttentionPattern> find_attention(Node& node, const Uses& uses) {
  const auto* second = node.as<core::MatMul>();
  if (second == nullptr || second->transpose_b || node.outputs[0].dtype != DType::kFloat32)
    return std::nullopt;
  const Value& weights = node.inputs[0];
  const auto* softmax = weights.node().as<core::Softmax>();
  if (softmax == nullptr || softmax->axis != weights.rank() - 1 || uses.only_reader(weights.node()) != &node)
    return std::nullopt;

  AttentionPattern pattern{.values = node.inputs[1], .product = Value(node.shared_from_this(), 0)};
  pattern.members = {&node, &weights.node()};
  Value scores = weights.node().inputs[0];
  for (int steps = 0;; ++steps) {
    if (!scores || steps > kMaxSteps || uses.readers(scores.node()).size() != 1) return std::nullopt;
    pattern.members.push_back(&scores.node());
    if (scores.node().as<core::MatMul>() != nullptr) break;
    scores = step_back(scores, pattern);
  }
  pattern.queries = scores.node().inputs[0];
  pattern.keys = scores.node().inputs[1];
  pattern.keys_transposed = scores.node().as<core::MatMul>()->transpose_b;
  const int rank = pattern.product.rank();
  if (!same(scores.shape(), weights.shape()) || pattern.keys.rank() != rank ||
      pattern.values.rank() != rank || rank < 3 || !is_contiguous_along(pattern.queries, -1) ||
      !is_contiguous_along(pattern.values, -1) ||
      !is_contiguous_along(pattern.keys, pattern.keys_transposed ? -1 : -2) ||
      !same(product(std::span(scores.shape()).first(rank - 1)),
            product(std::span(pattern.product.shape()).first(rank - 1))))
    return std::nullopt;

  if (pattern.queries.dim(-1) == 0) return std::nullopt;

  Node* reader = uses.only_reader(node);
  pattern.result = reader != nullptr && reorders_leading_axes(*reader) ? Value(reader->shared_from_this(), 0)
                                                                       : pattern.product;
  return pattern;
}

}  // namespace oarlock
