// Whole graphs: their order, their uses, and rewriting them.
#pragma once

#include <functional>
#include <unordered_map>

#include "graph/node.h"

namespace oarlock {

// The nodes that `outputs` reach, each after its inputs, depth first.
std::vector<Node*> topological_order(const Values& outputs);

// Who reads each node.
class Uses {
 public:
  Uses(const std::vector<Node*>& order, const Values& outputs);

  // A reader appears once for each input that it takes from the node. Null stands for an output of the graph.
  const std::vector<Node*>& readers(const Node& node) const { return readers_.at(&node); }

  // The node that alone reads `node`, or null.
  Node* only_reader(const Node& node) const;

 private:
  std::unordered_map<const Node*, std::vector<Node*>> readers_;
};

// Given a node as it was and the node's first output on rewritten inputs, returns what replaces that output.
// It is not called for a node with several outputs. New nodes inherit the origin.
using Rewrite = std::function<Value(const Node& original, const Value& current)>;
Values rewrite(const Values& outputs, const Rewrite& rule);

// The same operator and shapes on other inputs.
Values with_inputs(const Node& node, Values inputs);

// One node a line, in order.
std::string list_graph(const Values& outputs);

}  // namespace oarlock
