// The forms of a convolution by Winograd's method.
#pragma once

#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {

// The functions below take only such a convolution.
bool may_use_winograd(const Node& node);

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
