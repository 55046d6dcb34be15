// int8 weights, packed for the integer kernels.
#pragma once

#include "backends/cpu/packed_matrix.h"

namespace oarlock::cpu {

// Packs a weight of [columns, channels, taps...], once for all who ask. Each tap's channels become whole
// words.
std::shared_ptr<const PackedMatrices> packed_integers(const Kernels& kernels, const Weight& weight,
                                                      int64_t groups);

}  // namespace oarlock::cpu
