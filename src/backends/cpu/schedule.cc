#include "backends/cpu/schedule.h"

#include <map>
#include <unordered_set>

#include "backends/cpu/quantization.h"
#include "backends/cpu/steps/steps.h"

namespace oarlock::cpu {
namespace {

// Decides which nodes run inside another node's step.
class Fusion {
 public:
  Fusion(const std::vector<Node*>& order, const Values& outputs) : uses_(order, outputs) {
    for (Node* node : order) {
      if (std::optional<AttentionPattern> pattern = find_attention(*node, uses_)) {
        absorbed_.insert(pattern->members.begin(), pattern->members.end());
        const Node* last = &pattern->result.node();
        attentions_.emplace(last, std::move(*pattern));
      }
    }
    for (Node* node : order) {
      if (!takes_epilogue(*node)) continue;
      const bool residual = node->as<core::ConvTranspose>() == nullptr;
      const bool quantizes = node->inputs[0].dtype() == DType::kInt8;
      fuse_epilogue(*node, {outputs_of(*node).front(), {true, residual, quantizes}});
    }
    for (Node* node : order) {
      if (joins_channels(*node)) fuse_epilogue(*node, {outputs_of(*node).front(), {true, false, false}});
      if (!is_conversion(*node) || absorbed_.contains(node)) continue;
      FusedEpilogue epilogue(node->inputs[0], {false, true, true});
      epilogue.absorb(*node);
      fuse_epilogue(*node, std::move(epilogue));
    }
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (is_vector_map(**node) && !absorbed_.contains(*node)) join_expression(**node);
    }
  }

  // The step that gives the node's outputs.
  StepPtr make_step(const Kernels& kernels, Node& node) {
    if (const auto fused = epilogues_.find(&node); fused != epilogues_.end()) {
      return fused_step(kernels, *fused->second.first, std::move(fused->second.second));
    }
    if (const auto attention = attentions_.find(&node); attention != attentions_.end())
      return attention_step(kernels, std::move(attention->second));
    if (const auto members = expressions_.find(&node); members != expressions_.end()) {
      return map_step(kernels, {members->second.rbegin(), members->second.rend()});
    }
    for (const auto make : {batched_product_step, double_product_step, recurrent_step, movement_step,
                            indexing_step, sampling_step, reduction_step}) {
      if (StepPtr step = make(kernels, node)) return step;
    }
    return fallback_step(kernels, node);
  }

 private:
  void fuse_epilogue(const Node& first, FusedEpilogue epilogue) {
    const auto free_reader = [&](const Node& node) {
      Node* reader = uses_.only_reader(node);
      return absorbed_.contains(reader) ? nullptr : reader;
    };
    while (Node* reader = free_reader(epilogue.result().node())) {
      // An epilogue does not end by dequantising, since whatever follows may read the int8 itself.
      if (host_function<Dequantize>(*reader) != nullptr) {
        FusedEpilogue longer = epilogue;
        Node* next = free_reader(*reader);
        if (next == nullptr || !longer.absorb(*reader) || !longer.absorb(*next)) break;
        epilogue = std::move(longer);
        absorbed_.insert(next);
      } else if (!epilogue.absorb(*reader)) {
        break;
      }
      absorbed_.insert(reader);
    }
    const Node* last = &epilogue.result().node();
    epilogues_.emplace(last, std::pair(&first, std::move(epilogue)));
  }

  // A Map joins the expression that holds all of its readers, unless a broadcast would then repeat its work.
  void join_expression(Node& node) {
    const auto root_of = [&](const Node* reader) {
      const auto found = roots_.find(reader);
      return found == roots_.end() ? nullptr : found->second;
    };
    const std::vector<Node*>& readers = uses_.readers(node);
    const Node* root = root_of(readers.front());
    const bool joins =
        root != nullptr && expressions_[root].size() < kMaxMapMembers &&
        same(node.outputs[0].shape, root->outputs[0].shape) &&
        std::ranges::all_of(readers, [&](const Node* reader) { return root_of(reader) == root; });
    roots_[&node] = joins ? root : &node;
    expressions_[roots_[&node]].push_back(&node);
  }

  Uses uses_;
  std::unordered_map<const Node*, std::pair<const Node*, FusedEpilogue>> epilogues_;  // By their last node.
  std::unordered_map<const Node*, AttentionPattern> attentions_;                      // Likewise.
  std::unordered_set<const Node*> absorbed_;
  std::unordered_map<const Node*, const Node*> roots_;
  std::unordered_map<const Node*, std::vector<Node*>> expressions_;  // By their root, which comes first.
};

// The value whose memory `value` is.
Value stored(Value value) {
  while (only_reshapes(value.node())) value = Value(value.node().inputs[0]);
  return value;
}

std::vector<StepPtr> make_steps(const Values& outputs, const Kernels& kernels) {
  const std::vector<Node*> order = topological_order(outputs);
  Fusion fusion(order, outputs);
  std::unordered_set<const Node*> needed;
  for (const Value& output : outputs) needed.insert(&stored(output).node());
  std::vector<StepPtr> steps;
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    Node& node = **each;
    if (!needed.contains(&node) || node.as<core::Input>() != nullptr || node.as<core::Constant>() != nullptr)
      continue;
    steps.push_back(at_place([&] { return node.place(); }, [&] { return fusion.make_step(kernels, node); }));
    if (!steps.back()->origin) steps.back()->origin = std::make_shared<const std::string>(node.place());
    for (const Value& input : steps.back()->inputs) needed.insert(&stored(input).node());
  }
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace

Schedule::Schedule(const Values& results, const Kernels& kernels) : outputs(results) {
  std::map<std::pair<const Node*, int>, int> numbers;
  const auto slot_of = [&](const Value& any) {
    const Value value = stored(any);
    const auto [place, added] = numbers.try_emplace({&value.node(), value.index()}, slots.size());
    if (added) {
      slots.push_back({value, size_of(value.dtype())});
      if (const auto* constant = value.node().as<core::Constant>())
        slots.back().constant = constant->weight->tensor();
    }
    return place->second;
  };
  for (StepPtr& step : make_steps(outputs, kernels)) {
    Entry entry{std::move(step)};
    const auto index = static_cast<int>(steps.size());
    for (const Value& input : entry.step->inputs) {
      entry.inputs.push_back(slot_of(input));
      std::ranges::copy(input.shape(), std::back_inserter(dims));
      slots[entry.inputs.back()].readers.push_back(index);
    }
    for (const Value& output : entry.step->outputs) {
      entry.outputs.push_back(slot_of(output));
      std::ranges::copy(output.shape(), std::back_inserter(dims));
      slots[entry.outputs.back()].producer = index;
    }
    std::ranges::copy(entry.step->settings, std::back_inserter(dims));
    steps.push_back(std::move(entry));
  }
  for (const Value& output : outputs) {
    output_slots.push_back(slot_of(output));
    slots[output_slots.back()].is_output = true;
  }
  for (const int output : output_slots) {
    const int producer = slots[output].producer;
    if (producer < 0 || !steps[producer].step->works_in_place) continue;
    Slot& source = slots[steps[producer].inputs[0]];
    if (source.producer >= 0 && !source.is_output && source.readers.size() == 1) source.host = output;
  }
}

}  // namespace oarlock::cpu
