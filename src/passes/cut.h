// Cuts a graph into parts that run in turn, some on a second backend and the rest natively.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/node.h"

namespace oarlock {

struct CutRules {
  // Why the second backend does not take the node, or nothing if it does.
  std::function<std::string(const Node&)> refusal;

  // A group must hold more of the model's operators than this.
  int min_subgraph_size = 0;
};

// A graph of its own, over the Dims of the whole.
struct Part {
  bool offloaded = false;  // Whether it is a group for the second backend.
  Values inputs, outputs;
  std::vector<int> input_slots, output_slots;

  // The nodes of the whole that it stands for. Those that depend on no input's elements are in no such list:
  // each part that needs one has a copy.
  std::vector<const Node*> nodes;
};

// Tensors pass between parts in numbered slots, of which the first are the inputs of the whole.
struct Cut {
  struct Refusal {
    const Node* node;
    std::string reason;
  };

  Values whole;  // Keeps the nodes alive.
  std::vector<Part> parts;
  std::vector<int> output_slots;
  int slot_count = 0;
  std::vector<Refusal> refusals;  // Of each node that runs natively.
};

// Groups and native parts alternate as few times as the graph allows, so no two groups could be joined.
Cut cut_graph(const Values& outputs, int input_count, const CutRules& rules);

// The model's operators that the nodes came from, in order of first appearance.
std::vector<Origin> origins_of(std::span<const Node* const> nodes);

}  // namespace oarlock
