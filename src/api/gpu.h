// From the config's GPU and TensorRT settings to the backends.
#pragma once

#include <memory>

#include "oarlock_settings.h"

namespace oarlock {

class Compiler;

// Why the chosen GPU cannot be used, or nothing.
std::string gpu_obstacle(const Settings& settings);

// Whether a GPU is asked for and can be used.
bool uses_gpu(const Settings& settings);

// Which backends then serve. With both, CUDA runs what TensorRT does not.
bool uses_cuda(const Settings& settings);
bool uses_tensorrt(const Settings& settings);

// Null if the model is simply to run on the CPU.
std::shared_ptr<const Compiler> gpu_compiler(const Settings& settings);

}  // namespace oarlock
