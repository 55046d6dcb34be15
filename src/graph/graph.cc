#include "graph/graph.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

namespace oarlock {

std::vector<Node*> topological_order(const Values& outputs) {
  struct Visit {
    Node* node;
    size_t next_input;
  };
  std::vector<Node*> order;
  std::vector<Visit> stack;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<const Node*> seen(&memory);
  for (const Value& output : outputs) {
    if (seen.insert(&output.node()).second) stack.push_back({&output.node(), 0});
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next_input == visit.node->inputs.size()) {
        order.push_back(visit.node);
        stack.pop_back();
      } else if (Node& input = visit.node->inputs[visit.next_input++].node(); seen.insert(&input).second) {
        stack.push_back({&input, 0});
      }
    }
  }
  return order;
}

Uses::Uses(const std::vector<Node*>& order, const Values& outputs) {
  readers_.reserve(order.size());
  for (Node* node : order) {
    for (const Value& input : node->inputs) readers_[&input.node()].push_back(node);
  }
  for (const Value& output : outputs) readers_[&output.node()].push_back(nullptr);
}

Node* Uses::only_reader(const Node& node) const {
  const std::vector<Node*>& all = readers(node);
  return std::ranges::count(all, all.front()) == std::ssize(all) ? all.front() : nullptr;
}

Values with_inputs(const Node& node, Values inputs) {
  Values results = make_values(node.op, std::move(inputs), node.outputs);
  results.front().node().origin = node.origin;
  return results;
}

Values rewrite(const Values& outputs, const Rewrite& rule) {
  // A node with several outputs is recorded by its first.
  const std::vector<Node*> order = topological_order(outputs);
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<const Node*, Value> replaced(order.size(), &memory);
  const auto current = [&](const Value& value) {
    const Value& first = replaced.at(&value.node());
    return value.index() == 0 ? first : Value(first.shared_node(), value.index());
  };
  for (Node* node : order) {
    Value result(node->shared_from_this(), 0);
    if (!std::ranges::all_of(node->inputs, [&](const Value& input) { return current(input).is(input); })) {
      Values inputs(node->inputs.size());
      std::ranges::transform(node->inputs, inputs.begin(), current);
      result = with_inputs(*node, std::move(inputs)).front();
    }
    if (node->outputs.size() == 1) {
      result = at_place([&] { return node->place(); }, [&] { return rule(*node, result); });
      if (node->origin) set_origin(result, node->origin);
    }
    replaced.emplace(node, std::move(result));
  }
  Values results(outputs.size());
  std::ranges::transform(outputs, results.begin(), current);
  return results;
}

std::string list_graph(const Values& outputs) {
  std::unordered_map<const Node*, size_t> numbers;
  std::string text;
  for (const Node* node : topological_order(outputs)) {
    std::vector<std::string> inputs;
    for (const Value& input : node->inputs) {
      inputs.push_back(
          format(input.index() == 0 ? "%{}" : "%{}.{}", numbers.at(&input.node()), input.index()));
    }
    const size_t number = numbers.size();
    numbers[node] = number;
    text += format("%{} = {}({}) {}{}  # {}\n", number, name_of(*node), join(inputs, ", "),
                   node->outputs[0].dtype, node->outputs[0].shape, node->place());
  }
  return text;
}

}  // namespace oarlock
