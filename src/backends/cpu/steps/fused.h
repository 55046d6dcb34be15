// Steps that multiply by constant weights and finish with an epilogue.
#pragma once

#include "backends/cpu/product_weights.h"
#include "backends/cpu/steps/steps.h"

namespace oarlock::cpu {

// Input 0 is the node's own, and input 1 the residual if there is one.
class FusedStep : public Step {
 public:
  FusedStep(const Kernels& table, std::string name, const Node& node, FusedEpilogue fused);

 protected:
  struct Places {
    const void *input, *residual;
    void* output;
  };

  // The node's weight, whose place is `layout` if it holds floats. Only without `as_stored` may those be
  // scaled.
  ProductWeights packed(const Weight& weight, const MatrixLayout& layout, int64_t groups = 1,
                        bool as_stored = false);

  bool reads_bytes() const { return input_size_ == 1; }
  bool has_residual() const { return inputs.size() > 1; }

  // At those elements of the input, and of the output and the residual.
  Places places(const Operands& operands, int64_t input, int64_t output) const {
    return {operands.inputs[0] + input * input_size_,
            has_residual() ? operands.inputs[1] + output * residual_size_ : nullptr,
            operands.outputs[0] + output * output_size_};
  }

  // At row y of each, and that element of the output's and the residual's. The input's is of use only to a
  // step without a window.
  Places places(const Band& band, int64_t y, int64_t element = 0) const {
    const auto at = [&](const Rows& rows, int64_t size) {
      return static_cast<std::byte*>(rows.at(y, size)) + element * size;
    };
    return {band.inputs[0].at(y, input_size_), has_residual() ? at(band.inputs[1], residual_size_) : nullptr,
            at(band.output, output_size_)};
  }

  FusedEpilogue fused_;
  Epilogue epilogue_;
  const WordKernels* words_ = nullptr;  // Null for float32 weights.
  int64_t input_size_, residual_size_, output_size_;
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

inline int64_t channel_parts(int64_t groups, const Panels& panels) {
  return groups > 1 ? groups : panels.count();
}

// A band's part of the channels, as groups and the panels of each.
inline std::pair<Interval, Interval> share_channels(const Band& band, int64_t groups, const Panels& panels) {
  if (groups > 1) return {share(groups, band.part, band.parts), {0, panels.count()}};
  return {{0, 1}, share(panels.count(), band.part, band.parts)};
}

inline const Weight& weight_of(const Node& node) {
  return *node.inputs[1].node().as<core::Constant>()->weight;
}

// `layout` is the place of the [depth, columns] matrix in the node's weight.
StepPtr dense_step(const Kernels& kernels, const Node& node, const MatrixLayout& layout,
                   FusedEpilogue epilogue);
StepPtr depthwise_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);
StepPtr conv_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);
StepPtr conv_transpose_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);
StepPtr join_channels_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);
StepPtr conversion_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue);

}  // namespace oarlock::cpu
