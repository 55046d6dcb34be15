// Decodes the protobuf messages of an Anakin model. The results point into the bytes.
#pragma once

#include <string_view>
#include <unordered_map>

#include "formats/draft.h"

namespace oarlock {

struct AnakinTensor {
  std::string_view shared_from;  // If not empty, the node whose attribute of this name has the elements.
  Tensor elements;               // float32; undefined if there are none that Anakin could read.
};

struct AnakinNode {
  std::string_view name, type;
  Attributes attributes;
  std::map<std::string_view, AnakinTensor> tensors;
};

struct AnakinGraph {
  using Edges = std::unordered_map<std::string_view, std::vector<std::string_view>>;

  std::vector<AnakinNode> nodes;
  Edges producers;  // Of each node, in the order of its operands.
  Edges consumers;  // Of each node, in the order of its results.
  std::vector<std::string_view> inputs, outputs;
};

AnakinGraph decode_anakin_graph(std::string_view message);

}  // namespace oarlock
