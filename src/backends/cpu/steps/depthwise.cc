// Convolutions with one filter for each channel.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kFloatsPerPointer = 2;

class DepthwiseStep final : public FusedStep {
 public:
  DepthwiseStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "depthwise", node, std::move(fused)), window_(node.as<core::Conv>()->window) {
    settings = {window_[0].before, window_[1].before};
    const Weight& weight = *float_weight(node.inputs[1]);
    weights_ = weight.form<Tensor>(format("{} depthwise", table.name), [&] {
      const Tensor plain = weight.tensor();
      const int64_t channels = plain.dim(0);
      const int64_t taps = window_[0].size * window_[1].size;
      const int64_t lanes = std::min(table.lanes, channels);
      Tensor packed = Tensor::zeros(DType::kFloat32, {ceil_div(channels, lanes), taps, table.lanes});
      for (int64_t vector = 0; vector < packed.dim(0); ++vector) {
        table.transpose(plain.data<float>() + std::min(vector * lanes, channels - lanes) * taps, taps, lanes,
                        taps, packed.data<float>() + vector * taps * table.lanes, table.lanes);
      }
      return packed;
    });
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const BoundWindow down(window_[0], binding.extents, input[1]);
    const BoundWindow across(window_[1], binding.extents, input[2]);
    const DepthwiseRow shared{nullptr,
                              weights_->data<float>(),
                              down.size * across.size * kernels.lanes,
                              0,
                              across.size,
                              across.stride,
                              across.dilation,
                              across.before,
                              input[2],
                              output[2],
                              output[3],
                              nullptr,
                              &epilogue_};
    return RowJob{.scratch = down.size * kFloatsPerPointer,
                  .flops = 2. * static_cast<double>(element_count(output)) *
                           static_cast<double>(down.size * across.size),
                  .needs = down,
                  .run = [this, down, shared](const Band& band) {
                    const auto** rows = reinterpret_cast<const float**>(band.scratch);
                    const int64_t y = band.rows.begin;
                    DepthwiseRow row = shared;
                    for (int64_t tap = 0; tap < down.size; ++tap) {
                      if (down.position(y, tap) < 0) row.weights += row.columns * kernels.lanes;
                      if (down.contains(down.position(y, tap)))
                        rows[row.row_count++] = band.inputs[0][down.position(y, tap)];
                    }
                    row.rows = rows;
                    row.output = band.output[y];
                    row.residual = residual_row(band, y);
                    kernels.depthwise_row(row);
                  }};
  }

 private:
  std::array<WindowAxis, 2> window_;
  std::shared_ptr<const Tensor> weights_;
};

}  // namespace

StepPtr depthwise_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<DepthwiseStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
