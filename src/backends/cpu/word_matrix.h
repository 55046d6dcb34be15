// int8 and bfloat16 weights, packed for the kernels that multiply words.
#pragma once

#include "backends/cpu/packed_matrix.h"

namespace oarlock::cpu {

// Packs a weight of [columns, channels, taps...], once for all who ask. Each tap's channels become whole
// words.
std::shared_ptr<const PackedMatrices> packed_words(const Kernels& kernels, const WordKernels& words,
                                                   const Weight& weight, int64_t groups);

}  // namespace oarlock::cpu
