#include "formats/anakin.h"

#include <algorithm>

#include "formats/anakin_fusion.h"
#include "formats/anakin_proto.h"
#include "formats/model_limits.h"

namespace oarlock {
namespace {

std::span<const std::string_view> neighbours(const AnakinGraph::Edges& edges, std::string_view node) {
  const auto found = edges.find(node);
  return found == edges.end() ? std::span<const std::string_view>() : found->second;
}

// Whether the inputs come with offsets. Im2Sequence makes its own, from pictures.
bool takes_sequences(const AnakinGraph& graph) {
  const auto has = [&](std::string_view type) {
    return std::ranges::find(graph.nodes, type, &AnakinNode::type) != graph.nodes.end();
  };
  return !has("Im2Sequence") && (has("SequencePool") || has("SequenceConv") || has("LSTM") || has("Lstm") ||
                                 has("Gru") || has("CrfDecoding"));
}

std::vector<Slot> positional_inputs(const std::vector<VariableId>& operands,
                                    const std::vector<Slot>& weights) {
  std::vector<Slot> inputs{{"", operands}};
  for (const char* name : {"weight_1", "weight_2", "weight_3"}) {
    const auto weight = std::ranges::find(weights, name, &Slot::name);
    inputs.push_back(weight == weights.end() ? Slot{name} : *weight);
  }
  return inputs;
}

class AnakinReader {
 public:
  explicit AnakinReader(std::string_view bytes)
      : graph_(decode_anakin_graph(bytes)),
        results_(graph_.nodes.size()),
        has_lod_(takes_sequences(graph_)) {}

  Draft read() && {
    draft_.program.format = "Anakin";
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const AnakinNode& node = graph_.nodes[i];
      require(index_.emplace(node.name, i).second, "two nodes have the name \"{}\"", node.name);
      at_node(node, [&] { declare_weights(node, results_[i]); });
    }
    for (const size_t i : execution_order()) {
      at_node(graph_.nodes[i], [&] { read_node(graph_.nodes[i], results_[i]); });
    }

    std::vector<Terminal> inputs, outputs;
    for (const std::string_view name : graph_.inputs) {
      require(graph_.nodes[index_of(name)].type == "Input", "the input \"{}\" is not an Input node", name);
      inputs.push_back({0, results_[index_of(name)].whole});
    }
    for (const std::string_view name : graph_.outputs) {
      outputs.push_back({0, results_[index_of(name)].whole, std::string(name)});
    }
    draft_.set_interface(std::move(inputs), std::move(outputs));
    return std::move(draft_);
  }

 private:
  struct Results {
    std::map<std::string_view, VariableId> weights;
    VariableId whole = kUnassigned;
    std::map<std::string_view, VariableId> parts;  // Of a Slice, by consumer.
  };

  template <class Body>
  static void at_node(const AnakinNode& node, const Body& body) {
    at_place([&] { return format("{} \"{}\"", node.type, node.name); }, body);
  }

  size_t index_of(std::string_view name) const {
    const auto found = index_.find(name);
    require(found != index_.end(), "there is no node \"{}\"", name);
    return found->second;
  }

  void declare_weights(const AnakinNode& node, Results& results) {
    for (const auto& [attribute, tensor] : node.tensors) {
      if (!tensor.shared_from.empty()) {
        const auto& owned = results_[index_of(tensor.shared_from)].weights;
        require(owned.contains(attribute), "it shares {} with \"{}\", which has none", attribute,
                tensor.shared_from);
        results.weights[attribute] = owned.at(attribute);
      } else if (tensor.elements.defined()) {
        results.weights[attribute] = draft_.parameters.emplace_back(
            draft_.declare({.name = format("{}.{}", node.name, attribute),
                            .dtype = DType::kFloat32,
                            .shape = tensor.elements.shape(),
                            .weight = std::make_shared<Weight>(tensor.elements)},
                           0));
      }
    }
  }

  // Each node after its producers, and as soon after them as may be, so that results do not wait long.
  std::vector<size_t> execution_order() const {
    const size_t count = graph_.nodes.size();
    std::vector<std::vector<size_t>> consumers(count);
    std::vector<size_t> waiting_for(count), ready, order;
    for (size_t i = count; i-- > 0;) {
      const auto producers = neighbours(graph_.producers, graph_.nodes[i].name);
      for (const std::string_view producer : producers) consumers[index_of(producer)].push_back(i);
      waiting_for[i] = producers.size();
      if (producers.empty()) ready.push_back(i);
    }
    while (!ready.empty()) {
      order.push_back(ready.back());
      ready.pop_back();
      for (const size_t consumer : consumers[order.back()]) {
        if (--waiting_for[consumer] == 0) ready.push_back(consumer);
      }
    }
    require(order.size() == count, "the graph has a cycle");
    return order;
  }

  std::vector<VariableId> operands_of(const AnakinNode& node) const {
    std::vector<VariableId> operands;
    for (const std::string_view name : neighbours(graph_.producers, node.name)) {
      const Results& producer = results_[index_of(name)];
      const auto part = producer.parts.find(node.name);
      operands.push_back(part == producer.parts.end() ? producer.whole : part->second);
      require(operands.back() != kUnassigned, "it reads \"{}\", which has no result for it", name);
    }
    return operands;
  }

  void read_node(AnakinNode& node, Results& results) {
    require(!is_control_flow(node.type), "Anakin has no such operator");
    if (node.type == "Input") {
      results.whole = declare_input(node);
      return;
    }
    std::vector<VariableId> operands = operands_of(node);
    require(!operands.empty(), "it has no input");
    if (node.type == "Output" || node.type == "Split") {
      results.whole = operands[0];
      return;
    }

    Operation fused{.type = std::string(node.type),
                    .dialect = Dialect::kAnakin,
                    .attributes = std::move(node.attributes)};
    for (const auto& [attribute, weight] : results.weights)
      fused.inputs.push_back({std::string(attribute), {weight}});
    for (Operation& operation : unfuse_anakin_node(std::move(fused))) {
      operation.inputs = positional_inputs(operands, operation.inputs);
      operands = declare_results(node, results);
      operation.outputs = {{"", operands}};
      draft_.append(draft_.program.main, std::move(operation));
    }
  }

  VariableId declare_input(const AnakinNode& node) {
    Variable input{.name = std::string(node.name), .dtype = DType::kFloat32, .lod_level = has_lod_ ? 1 : 0};
    if (const auto extents = values_of<int64_t>(node.attributes, "input_shape"); !extents.empty()) {
      input.shape = declared_shape({extents.begin(), extents.end()});
      input.shape->front() = -1;
    }
    return draft_.declare(std::move(input), 0);
  }

  std::vector<VariableId> declare_results(const AnakinNode& node, Results& results) {
    if (node.type != "Slice") return {results.whole = draft_.declare({.name = std::string(node.name)}, 0)};
    std::vector<VariableId> parts;
    for (const std::string_view consumer : neighbours(graph_.consumers, node.name)) {
      parts.push_back(results.parts[consumer] =
                          draft_.declare({.name = format("{}:{}", node.name, parts.size())}, 0));
    }
    return parts;
  }

  AnakinGraph graph_;
  std::vector<Results> results_;
  bool has_lod_;
  std::unordered_map<std::string_view, size_t> index_;
  Draft draft_;
};

}  // namespace

Draft read_anakin_draft(std::string_view bytes) { return AnakinReader(bytes).read(); }

}  // namespace oarlock
