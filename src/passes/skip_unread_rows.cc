// slice(f(x)) = f(slice(x)) along an axis whose positions f treats separately. A classifier that reads only
// its first token, for one, need not compute its last layer for the others.
#include <algorithm>

#include "graph/builder.h"
#include "graph/graph.h"
#include "graph/strided.h"
#include "passes/passes.h"

namespace oarlock {
namespace {

// The only positions of one axis that are read.
struct Demand {
  int axis;
  Dim start, count;

  bool is(const Demand& other) const {
    return axis == other.axis && same(start, other.start) && same(count, other.count);
  }
};

// The output axes of a view that walk the input's axis `source`.
std::vector<int> axes_along(const core::Strided& view, int source) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(view.axes); ++axis) {
    if (view.axes[axis].source == source) axes.push_back(axis);
  }
  return axes;
}

// What a view asks of its input by itself: a fixed few positions of an axis other than the last.
std::optional<Demand> demand_of_view(const Node& node) {
  const auto* view = node.as<core::Strided>();
  const Value& input = node.inputs[0];
  for (int source = 0; view != nullptr && source + 1 < input.rank(); ++source) {
    const std::vector<int> axes = axes_along(*view, source);
    if (axes.size() > 1 || (axes.size() == 1 && view->axes[axes[0]].step != 1)) continue;
    const Dim count = axes.empty() ? 1 : node.outputs[0].shape[axes[0]];
    if (count.constant() && count.hint() > 0 && count.hint() < input.dim(source).hint())
      return Demand{source, view->starts[source], count};
  }
  return std::nullopt;
}

std::optional<int> axis_before_reshape(const Dims& from, const Dims& to, int axis) {
  const Dim leading = product(std::span(to).first(axis));
  for (int source = 0; source < std::ssize(from); ++source) {
    if (same(from[source], to[axis]) && same(product(std::span(from).first(source)), leading)) return source;
  }
  return std::nullopt;
}

// The axis of the node's first input that the output's `axis` follows position for position.
std::optional<int> followed_axis(const Node& node, int axis) {
  const Dims& shape = node.outputs[0].shape;
  const bool last = axis + 1 == std::ssize(shape);
  if (node.as<core::Reshape>() != nullptr) return axis_before_reshape(node.inputs[0].shape(), shape, axis);
  if (const auto* view = node.as<core::Strided>()) {
    const auto [source, step] = view->axes[axis];
    const bool whole = source != core::Strided::kRepeat && step == 1 &&
                       axes_along(*view, source).size() == 1 && same(node.inputs[0].dim(source), shape[axis]);
    return whole ? std::optional(source) : std::nullopt;
  }
  const auto* softmax = node.as<core::Softmax>();
  const bool by_rows =
      node.as<core::MatMul>() != nullptr && (node.inputs[1].rank() == 2 || axis + 2 == std::ssize(shape));
  const bool separate = node.as<core::Map>() != nullptr || (softmax != nullptr && softmax->axis != axis) ||
                        (!last && (by_rows || node.as<core::Norm>() != nullptr));
  return separate ? std::optional(axis) : std::nullopt;
}

// What a node that computes only `demand` of its output reads of one input. Nothing means all of it.
std::optional<Demand> demand_on_input(const Node& node, size_t input, const Demand& demand) {
  const Value& value = node.inputs[input];
  const bool broadcast =
      node.as<core::Map>() != nullptr ? value.rank() == 0 || value.dim(demand.axis).is(1) : input > 0;
  if (broadcast) return std::nullopt;
  return Demand{followed_axis(node, demand.axis).value(), demand.start, demand.count};
}

using Demands = std::unordered_map<const Node*, Demand>;

// The nodes that can compute just what all of their readers ask.
Demands find_narrowed(const std::vector<Node*>& order, const Values& outputs) {
  std::unordered_map<const Node*, std::optional<Demand>> asked;
  const auto ask = [&](const Value& value, const std::optional<Demand>& demand) {
    const auto [place, first] = asked.try_emplace(&value.node(), demand);
    if (!first && !(demand && place->second && place->second->is(*demand))) place->second.reset();
  };
  for (const Value& output : outputs) ask(output, std::nullopt);
  Demands narrowed;
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    const Node& node = **each;
    const std::optional<Demand> demand = asked.at(&node);
    const bool narrows = demand && !node.outputs[0].shape.empty() && node.outputs.size() == 1 &&
                         followed_axis(node, demand->axis);
    if (narrows) narrowed.emplace(&node, *demand);
    for (size_t i = 0; i < node.inputs.size(); ++i)
      ask(node.inputs[i], narrows ? demand_on_input(node, i, *demand) : demand_of_view(node));
  }
  return narrowed;
}

}  // namespace

Values skip_unread_rows(const Values& outputs) {
  const Demands narrowed = find_narrowed(topological_order(outputs), outputs);
  if (narrowed.empty()) return outputs;
  // A narrowed node's replacement is smaller than it was, and each of its readers is rebuilt here to suit.
  return rewrite(outputs, [&](const Node& original, const Value& current) {
    Values inputs = current.node().inputs;
    const auto demand = narrowed.find(&original);
    if (demand == narrowed.end()) {
      const auto source = inputs.empty() ? narrowed.end() : narrowed.find(&original.inputs[0].node());
      if (source == narrowed.end()) return current;
      core::Strided view = *original.as<core::Strided>();
      view.starts[source->second.axis] = 0;
      return strided(inputs[0], view, current.shape());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Demand> read = demand_on_input(original, i, demand->second);
      if (read && !narrowed.contains(&original.inputs[i].node()))
        inputs[i] = narrow(inputs[i], read->axis, read->start, read->count);
    }
    TensorType type = current.type();
    type.shape[demand->second.axis] = demand->second.count;
    if (const auto* view = original.as<core::Strided>()) return strided(inputs[0], *view, type.shape);
    return make_value(original.op, std::move(inputs), std::move(type));
  });
}

}  // namespace oarlock
