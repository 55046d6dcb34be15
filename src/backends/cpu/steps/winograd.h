// The forms of a convolution by Winograd's method.
#pragma once

#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {

// The functions below take only such a convolution. With fewer channels, the transforms cost more than any
// direct form.
inline bool may_use_winograd(const Node& node) {
  constexpr int64_t kLeastChannels = 4;
  return node.inputs[1].dim(1).hint() >= kLeastChannels &&
         std::ranges::all_of(node.as<core::Conv>()->window,
                             [](const WindowAxis& axis) { return axis.stride == 1 && axis.size > 1; });
}

// For a convolution with packed weights `plain`. Nothing if the direct form is faster at this shape.
std::optional<RowJob> winograd_rows(const Kernels& kernels, const Weight& weight, const PackedMatrices& plain,
                                    const std::array<BoundWindow, 2>& window, const Epilogue& epilogue,
                                    const Binding& binding);

// Whether the pictures are so small that only several together pay for transforming the weights.
bool batches_winograd(const Kernels& kernels, const PackedMatrices& plain,
                      const std::array<BoundWindow, 2>& window, const Binding& binding);
Job winograd_batch(const Kernels& kernels, const PackedMatrices& plain,
                   const std::array<BoundWindow, 2>& window, const Epilogue& epilogue,
                   const Binding& binding);

}  // namespace oarlock::cpu
