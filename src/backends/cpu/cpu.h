// The tuned CPU backend.
#pragma once

#include "backends/backend.h"
#include "backends/cpu/isa.h"

namespace oarlock::cpu {

std::unique_ptr<Executable> compile(const Values& outputs, const Kernels& kernels = best_kernels());

}  // namespace oarlock::cpu
