// The names by which a config picks out some of a model's operators.
#pragma once

#include "graph/node.h"

namespace oarlock {

// Whether one of `names` is the type or the output in the node's origin.
bool is_named(const Node& node, const std::vector<std::string>& names);

}  // namespace oarlock
