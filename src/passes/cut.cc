#include "passes/cut.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "graph/graph.h"

namespace oarlock {
namespace {

// Even stages run natively and odd ones on the second backend.
using Stages = std::map<int, std::vector<const Node*>>;

class Cutter {
 public:
  Cutter(const Values& outputs, int input_count, const CutRules& rules)
      : rules_(rules),
        order_(topological_order(outputs)),
        cut_{.whole = outputs, .slot_count = input_count} {}

  Cut cut() && {
    classify();
    Stages stages = assign_stages();
    while (refuse_small_groups(stages)) stages = assign_stages();
    for (const auto& [stage, nodes] : stages) add_part(stage % 2 == 1, nodes);
    for (const Value& output : cut_.whole) cut_.output_slots.push_back(slot_of(output));
    for (const Node* node : order_) {
      if (const auto refusal = refusals_.find(node); refusal != refusals_.end())
        cut_.refusals.push_back({node, refusal->second});
    }
    return std::move(cut_);
  }

 private:
  // A node's first output within a part.
  using Copies = std::unordered_map<const Node*, Value>;

  struct Home {
    size_t part;
    Value copy;
  };

  void classify() {
    for (const Node* node : order_) {
      if (node->as<core::Input>() != nullptr) continue;
      std::string refusal = node->as<core::Constant>() != nullptr ? "" : rules_.refusal(*node);
      const auto is_copied = [&](const Value& input) { return copied_.contains(&input.node()); };
      if (!refusal.empty()) {
        refusals_[node] = std::move(refusal);
      } else if (std::ranges::all_of(node->inputs, is_copied)) {
        copied_.insert(node);
      }
    }
  }

  // Each node takes the earliest stage of its kind that its inputs allow. No edge then points to an earlier
  // stage, so there is no cycle.
  Stages assign_stages() const {
    Stages stages;
    std::unordered_map<const Node*, int> stage_of;
    for (const Node* node : order_) {
      if (node->as<core::Input>() != nullptr || copied_.contains(node)) continue;
      int stage = 0;
      for (const Value& input : node->inputs) stage = std::max(stage, stage_of[&input.node()]);
      if (stage % 2 != (refusals_.contains(node) ? 0 : 1)) ++stage;
      stage_of[node] = stage;
      stages[stage].push_back(node);
    }
    return stages;
  }

  bool refuse_small_groups(const Stages& stages) {
    const size_t before = refusals_.size();
    for (const auto& [stage, nodes] : stages) {
      if (stage % 2 == 0 || std::ssize(origins_of(nodes)) > rules_.min_subgraph_size) continue;
      const std::string reason = format("its group would have no more than min_subgraph_size={} operators",
                                        rules_.min_subgraph_size);
      for (const Node* node : nodes) refusals_[node] = reason;
    }
    return refusals_.size() > before;
  }

  void add_part(bool offloaded, const std::vector<const Node*>& nodes) {
    Part part{.offloaded = offloaded, .nodes = nodes};
    Copies copies;
    for (const Node* node : nodes) {
      Values inputs;
      for (const Value& input : node->inputs) {
        const auto copy = copies.find(&input.node());
        inputs.push_back(copy != copies.end()              ? Value(copy->second.shared_node(), input.index())
                         : copied_.contains(&input.node()) ? input
                                                           : import(part, input));
      }
      copies[node] = with_inputs(*node, std::move(inputs)).front();
    }
    for (const auto& [node, copy] : copies) homes_[node] = {cut_.parts.size(), copy};
    cut_.parts.push_back(std::move(part));
  }

  Value import(Part& part, const Value& value) {
    const int slot = slot_of(value);
    const auto position = std::ranges::find(part.input_slots, slot) - part.input_slots.begin();
    if (position == std::ssize(part.inputs)) {
      part.input_slots.push_back(slot);
      part.inputs.push_back(
          make_value(core::Input{static_cast<int>(position), nullptr, {}}, {}, value.type()));
      part.inputs.back().node().origin = value.node().origin;
    }
    return part.inputs[position];
  }

  // Makes the value an output of its part, if it is not one yet.
  int slot_of(const Value& value) {
    const Node* node = &value.node();
    if (const auto* input = node->as<core::Input>()) return input->position;
    const auto [slot, is_new] = slots_.try_emplace({node, value.index()}, cut_.slot_count);
    if (!is_new) return slot->second;
    if (copied_.contains(node)) {
      if (cut_.parts.empty() || cut_.parts.back().offloaded) cut_.parts.emplace_back();
      homes_[node] = {cut_.parts.size() - 1, value};
    }
    const Home& home = homes_.at(node);
    cut_.parts[home.part].outputs.emplace_back(home.copy.shared_node(), value.index());
    cut_.parts[home.part].output_slots.push_back(cut_.slot_count);
    return cut_.slot_count++;
  }

  const CutRules& rules_;
  std::vector<Node*> order_;
  Cut cut_;
  std::unordered_map<const Node*, std::string> refusals_;
  std::unordered_set<const Node*> copied_;  // Into each part that reads them.
  std::unordered_map<const Node*, Home> homes_;
  std::map<std::pair<const Node*, int>, int> slots_;
};

}  // namespace

Cut cut_graph(const Values& outputs, int input_count, const CutRules& rules) {
  return Cutter(outputs, input_count, rules).cut();
}

std::vector<Origin> origins_of(std::span<const Node* const> nodes) {
  std::vector<Origin> origins;
  std::unordered_set<Origin> seen;
  for (const Node* node : nodes) {
    if (seen.insert(node->origin).second) origins.push_back(node->origin);
  }
  return origins;
}

}  // namespace oarlock
