// What a graph goes through before it is cut for the GPU.
#pragma once

#include "backends/cuda/options.h"
#include "graph/node.h"

namespace oarlock::cuda {

// The common passes, and then rewrites that suit cuBLASLt and cuDNN.
Values prepare(const Values& outputs, bool optimize, const Options& options);

// Why the node must run on the CPU, or nothing.
std::string refusal(const Node& node);

}  // namespace oarlock::cuda
