// What runs a part of the graph whenever TensorRT does not.
#pragma once

#include "backends/tensorrt/options.h"
#include "passes/cut.h"

namespace oarlock::tensorrt {

// On the options' native backend if they have one, and otherwise, or in a forked child, on the CPU.
std::unique_ptr<Executable> compile_native(const Part& part, const LoweredGraph& whole,
                                           const Options& options);

}  // namespace oarlock::tensorrt
