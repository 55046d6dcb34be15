// Which kernels this processor runs.
#pragma once

#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace oarlock::cpu {

// The table of each instruction set that the processor has, best last.
const std::vector<Kernels>& available_kernels();

// The best of them, capped by the environment variable OARLOCK_ISA.
const Kernels& best_kernels();

// What one core can do with those kernels, measured now, in FLOP/s.
double measure_peak_flops();

}  // namespace oarlock::cpu
