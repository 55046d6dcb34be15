// Steps that multiply by constant weights and finish with an epilogue.
#pragma once

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/steps/steps.h"

namespace oarlock::cpu {

// Input 0 is the node's own, and input 1 the residual if there is one.
class FusedStep : public Step {
 public:
  FusedStep(const Kernels& table, std::string name, const Node& node, FusedEpilogue fused);

 protected:
  bool has_residual() const { return inputs.size() > 1; }
  const float* residual_row(const Band& band, int64_t y) const {
    return has_residual() ? band.inputs[1][y] : nullptr;
  }

  FusedEpilogue fused_;
  Epilogue epilogue_;
};

// A window along one axis, bound to a run.
struct BoundWindow {
  BoundWindow(const WindowAxis& window, const Extents& extents, int64_t input_extent)
      : size(window.size),
        stride(window.stride),
        dilation(window.dilation),
        before(extents(window.before)),
        extent(input_extent) {}

  int64_t position(int64_t output, int64_t tap) const { return output * stride + tap * dilation - before; }
  bool contains(int64_t input) const { return input >= 0 && input < extent; }

  // For RowJob::needs of a FusedStep.
  Interval operator()(size_t input, Interval rows) const {
    if (input > 0) return rows;
    return {std::clamp<int64_t>(position(rows.begin, 0), 0, extent),
            std::clamp<int64_t>(position(rows.end - 1, size - 1) + 1, 0, extent)};
  }

  int64_t size, stride, dilation, before, extent;
};

// The rows of a band that give a matrix product enough pixels to pay for reading its weights.
int64_t band_for_product(const Shape& output, const Panels& panels);

// `layout` is the place of the [depth, columns] matrix in the node's weight.
StepPtr dense_step(const Kernels& kernels, const Node& node, const MatrixLayout& layout,
                   FusedEpilogue epilogue);
StepPtr depthwise_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);
StepPtr conv_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);
StepPtr conv_transpose_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);

// For a 3x3 convolution of stride 1 with packed weights `plain`. Nothing if the direct form is faster at this
// shape.
std::optional<RowJob> winograd_job(const Kernels& kernels, const Weight& weight, const PackedMatrices& plain,
                                   const std::array<BoundWindow, 2>& window, const Epilogue& epilogue,
                                   const Binding& binding);

}  // namespace oarlock::cpu
