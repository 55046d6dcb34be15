// The mixed engine: groups run on TensorRT, and everything else natively.
#pragma once

#include "backends/compiler.h"
#include "backends/tensorrt/options.h"
#include "passes/cut.h"

namespace oarlock::tensorrt {

// Which nodes of a lowered graph go to TensorRT. It needs no GPU.
Cut cut(const Values& outputs, int input_count, const Options& options);

// Why that GPU cannot run engines, or nothing.
std::string obstacle(int device);

// An Error if there is an obstacle.
std::shared_ptr<const Compiler> mixed_compiler(Options options);

// Runs on the CPU and notes the shapes that enter each graph. It writes their ranges when it is destroyed.
std::shared_ptr<const Compiler> range_collector(std::filesystem::path file, Log log);

}  // namespace oarlock::tensorrt
