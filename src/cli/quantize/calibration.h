// Chooses the integers and scales of each layer.
//
// One scale must serve all channels of an input, though their ranges may differ a hundredfold. So the
// channels may first be balanced, by an identity that holds for any centre m and divisor d:
//
//   W x = (W d) ((x - m) / d) + W m
//
// Padding is zeros that never had m taken from them, so a layer that pads keeps m = 0.
#pragma once

#include <span>

#include "cli/quantize/statistics.h"
#include "formats/model_editor.h"

namespace oarlock {

// For each layer, the splices that quantise it, whichever others are quantised. Without `balance` they are
// only quantisers and dequantisers.
std::vector<std::vector<Splice>> calibrate(std::span<const Layer> layers,
                                           std::span<const InputStatistics> statistics, bool balance);

}  // namespace oarlock
