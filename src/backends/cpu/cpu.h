// The tuned CPU backend.
#pragma once

#include "backends/backend.h"
#include "backends/cpu/isa.h"

namespace oarlock::cpu {

// `bfloat16` lets products round their operands to that type, where the kernels have it.
std::unique_ptr<Executable> compile(const Values& outputs, const Kernels& kernels = best_kernels(),
                                    bool bfloat16 = false);

}  // namespace oarlock::cpu
