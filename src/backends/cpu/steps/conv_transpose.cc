// Transposed convolutions as matrix products.
#include "backends/cpu/steps/padded_lines.h"

namespace oarlock::cpu {
namespace {

// Before cropping, output position q * stride + phase sums filter[phase + t * stride] * x[q - t] over t. So
// each output row is a plain convolution with the filter rows of its phase, which gives `stride` pixels at
// each q.
class ConvTransposeStep final : public FusedStep {
 public:
  ConvTransposeStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "conv_transpose", node, std::move(fused)),
        window_(node.as<core::ConvTranspose>()->window) {
    settings = {window_[0].before, window_[1].before};
    fused_.repeat_channels(window_[1].stride);
    epilogue_ = fused_.view();
    const Weight& weight = *float_weight(node.inputs[1]);
    weights_ = weight.form<PackedMatrices>(
        format("{} phases {} {}", table.name, window_[0].stride, window_[1].stride),
        [&] { return pack_phases(weight.tensor()); });
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const int64_t row_stride = window_[0].stride;
    const int64_t stride = window_[1].stride;
    const int64_t top = binding.extents(window_[0].before);
    const int64_t left = binding.extents(window_[1].before);
    const int64_t positions = ceil_div(left % stride + output[2], stride);
    const BoundWindow down({taps(0), 1, 1, taps(0) - 1}, binding.extents, input[1]);
    const BoundWindow across({taps(1), 1, 1, taps(1) - 1 - left / stride}, binding.extents, input[2]);
    const PaddedLines lines({down, across}, positions, input[3], 1);
    const int64_t cropped = left % stride * output[3];
    const int64_t wide_row = checked_multiply(positions, weights_->panels.columns);
    const int64_t phase_rows = band_for_product({1, input[1], positions}, weights_->panels);
    return RowJob{
        .band = checked_multiply(phase_rows, row_stride),
        .parts = row_stride,
        .scratch = checked_add(lines.size(phase_rows), checked_multiply(phase_rows, wide_row)),
        .flops =
            2. * static_cast<double>(element_count(output)) * static_cast<double>(weights_->panels.depth),
        .needs =
            [=](size_t, Interval rows) {
              return down(0, {(rows.begin + top) / row_stride, (rows.end - 1 + top) / row_stride + 1});
            },
        .run =
            [=, this](const Band& band) {
              for (int64_t y = band.rows.begin; y < std::min(band.rows.end, band.rows.begin + row_stride);
                   ++y) {
                const int64_t phase = (y + top) % row_stride;
                if (phase % band.parts != band.part) continue;
                const int64_t first = (y + top) / row_stride;
                const int64_t count = ceil_div(band.rows.end - y, row_stride);
                const bool in_place = count == 1 && wide_row == band.output.row_size;
                PanelProduct product = lines.windows(band.inputs[0], {first, first + count},
                                                     band.scratch + phase_rows * wide_row);
                product.panel = weights_->group(phase);
                product.c = in_place ? band.output[y] : band.scratch;
                product.c_stride = weights_->panels.columns;
                product.epilogue = epilogue_;
                multiply(product, weights_->panels);
                for (int64_t i = 0; !in_place && i < count; ++i) {
                  std::copy_n(band.scratch + i * wide_row + cropped, band.output.row_size,
                              band.output[y + i * row_stride]);
                }
              }
            }};
  }

 private:
  int64_t taps(int axis) const { return ceil_div(window_[axis].size, window_[axis].stride); }

  // For each row phase, a matrix of [row taps, column taps, C] by [column phases, O].
  PackedMatrices pack_phases(const Tensor& filter) const {
    const int64_t channels = filter.dim(0);
    const int64_t outputs = filter.dim(1);
    const Tensor phases = Tensor::zeros(
        DType::kFloat32, {window_[0].stride, taps(0), taps(1), channels, window_[1].stride, outputs});
    const Shape strides = contiguous_strides(phases.shape());
    const auto place = [&](int axis, int64_t position, int64_t phase_stride) {
      const int64_t stride = window_[axis].stride;
      return position % stride * phase_stride + (taps(axis) - 1 - position / stride) * strides[1 + axis];
    };
    const float* source = filter.data<float>();
    for (int64_t pair = 0; pair < channels * outputs; ++pair) {
      float* target = phases.data<float>() + pair / outputs * strides[3] + pair % outputs;
      for (int64_t y = 0; y < window_[0].size; ++y) {
        for (int64_t x = 0; x < window_[1].size; ++x)
          target[place(0, y, strides[0]) + place(1, x, strides[4])] = *source++;
      }
    }
    return {kernels,
            phases.data<float>(),
            {strides[3], 1, channels, strides[3], taps(0) * taps(1), strides[2]},
            window_[0].stride};
  }

  std::array<WindowAxis, 2> window_;
  std::shared_ptr<const PackedMatrices> weights_;
};

}  // namespace

StepPtr conv_transpose_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConvTransposeStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
