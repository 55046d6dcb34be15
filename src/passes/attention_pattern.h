// Finds softmax(q k' * scale + masks) v among a graph's nodes.
#pragma once

#include "graph/graph.h"

namespace oarlock {

struct AttentionPattern {
  struct Mask {
    Value value;
    Dims scores;  // The shape that it broadcasts to, in which the batch axes may be split differently.
  };

  // The features of each are contiguous. The keys are [..., features, keys] unless `keys_transposed`.
  Value queries, keys, values;
  bool keys_transposed = false;
  float scale = 1;
  std::vector<Mask> masks;

  Value product;  // The second one.
  Value result;   // That, or a view that reorders its leading axes.
  std::vector<const Node*> members;
};

// Whether reading `value` in place walks that axis one element at a time.
bool is_contiguous_along(const Value& value, int64_t axis);

// The attention whose second product is `node`, if nothing else reads what lies inside it.
std::optional<AttentionPattern> find_attention(Node& node, const Uses& uses);

}  // namespace oarlock
