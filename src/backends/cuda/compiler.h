// The CUDA backend: groups run on generated kernels, cuBLASLt and cuDNN, and the host's operators on the CPU.
#pragma once

#include "backends/compiler.h"
#include "backends/cuda/options.h"

namespace oarlock::cuda {

// Why that GPU cannot be used, or nothing.
std::string obstacle(int device);

// An Error if there is an obstacle.
std::shared_ptr<const Compiler> make_compiler(Options options);

}  // namespace oarlock::cuda
