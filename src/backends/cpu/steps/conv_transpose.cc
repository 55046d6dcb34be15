// Transposed convolutions as matrix products.
#include "backends/cpu/steps/padded_lines.h"
#include "base/blocks.h"

namespace oarlock::cpu {
namespace {

// A filter [C, O, KH, KW] as a matrix for each row phase, of [row taps, column taps, C] by [column phases,
// O].
class Phases {
 public:
  Phases(Shape filter, const std::array<WindowAxis, 2>& window)
      : filter_(std::move(filter)), strides_{window[0].stride, window[1].stride} {}

  int64_t taps(int axis) const { return ceil_div(filter_[2 + axis], strides_[axis]); }

  MatrixLayout layout() const {
    const int64_t columns = checked_multiply(strides_[1], filter_[1]);
    return {columns, 1, filter_[0], columns, taps(0) * taps(1), checked_multiply(filter_[0], columns)};
  }

  // The filter then lets its own elements go.
  std::vector<WeightPtr> split(const Weight& filter) const {
    const Tensor plain = filter.tensor();
    std::vector<WeightPtr> matrices;
    constexpr int64_t kBytesAroundMatrix = 2 << 10;
    require_room(strides_[0], kBytesAroundMatrix);
    for (int64_t phase = 0; phase < strides_[0]; ++phase) {
      const Tensor matrix = Tensor::zeros(DType::kFloat32, {layout().taps, layout().tap_stride});
      for_each_element(phase, plain, matrix, [](float element, float& place) { place = element; });
      matrices.push_back(std::make_shared<const Weight>(matrix));
    }
    filter.recover_from([*this, matrices] {
      Tensor whole(DType::kFloat32, filter_);
      for (int64_t phase = 0; phase < strides_[0]; ++phase)
        for_each_element(phase, whole, matrices[phase]->tensor(),
                         [](float& element, float place) { element = place; });
      return whole;
    });
    return matrices;
  }

 private:
  template <class Visit>
  void for_each_element(int64_t phase, const Tensor& filter, const Tensor& matrix, const Visit& visit) const {
    const MatrixLayout to = layout();
    const int64_t outputs = filter_[1];
    const int64_t window = filter_[2] * filter_[3];
    for (int64_t channel = 0; channel < filter_[0]; ++channel) {
      for (int64_t y = phase; y < filter_[2]; y += strides_[0]) {
        for (int64_t x = 0; x < filter_[3]; ++x) {
          const int64_t tap = to.taps - 1 - (y / strides_[0] * taps(1) + x / strides_[1]);
          float* elements = filter.data<float>() + channel * outputs * window + y * filter_[3] + x;
          float* places =
              matrix.data<float>() + tap * to.tap_stride + channel * to.columns + x % strides_[1] * outputs;
          for (int64_t output = 0; output < outputs; ++output)
            visit(elements[output * window], places[output]);
        }
      }
    }
  }

  Shape filter_;
  std::array<int64_t, 2> strides_;
};

// Before cropping, output position q * stride + phase sums filter[phase + t * stride] * x[q - t] over t. So
// each output row is a plain convolution with the filter rows of its phase, which gives `stride` pixels at
// each q.
class ConvTransposeStep final : public FusedStep {
 public:
  ConvTransposeStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "conv_transpose", node, std::move(fused)),
        window_(node.as<core::ConvTranspose>()->window),
        phases_(weight_of(node).shape(), window_) {
    settings = {window_[0].before, window_[1].before};
    fused_.repeat_channels(window_[1].stride);
    epilogue_ = fused_.view();
    const Weight& filter = weight_of(node);
    const auto matrices = filter.form<std::vector<WeightPtr>>(
        format("phases {} {}", window_[0].stride, window_[1].stride), [&] { return phases_.split(filter); });
    for (const WeightPtr& matrix : *matrices) weights_.emplace_back(table, *matrix, phases_.layout());
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const Panels& panels = weights_.front().panels();
    const int64_t row_stride = window_[0].stride;
    const int64_t stride = window_[1].stride;
    const int64_t top = binding.extents(window_[0].before);
    const int64_t left = binding.extents(window_[1].before);
    const int64_t positions = ceil_div(left % stride + output[2], stride);
    const BoundWindow down({phases_.taps(0), 1, 1, phases_.taps(0) - 1}, binding.extents, input[1]);
    const BoundWindow across({phases_.taps(1), 1, 1, phases_.taps(1) - 1 - left / stride}, binding.extents,
                             input[2]);
    const PaddedLines lines({down, across}, positions, input[3], 1);
    const int64_t cropped = left % stride * output[3];
    const int64_t wide_row = checked_multiply(positions, panels.columns);
    const int64_t phase_rows = band_for_product({1, std::max<int64_t>(input[1], 1), positions}, panels);
    int64_t product_scratch = 0;
    for (const ProductWeights& phase : weights_)
      product_scratch = std::max(product_scratch, phase.scratch(checked_multiply(phase_rows, positions)));
    return RowJob{
        .band = checked_multiply(phase_rows, row_stride),
        .parts = row_stride,
        .scratch = checked_add(checked_add(product_scratch, lines.size(phase_rows)),
                               checked_multiply(phase_rows, wide_row)),
        .flops = 2. * static_cast<double>(element_count(output)) * static_cast<double>(panels.depth),
        .needs =
            [=](size_t, Interval rows) {
              return down(0, {(rows.begin + top) / row_stride, (rows.end - 1 + top) / row_stride + 1});
            },
        .run =
            [=, this](const Band& band) {
              float* wide_rows = band.scratch + product_scratch;
              for (int64_t y = band.rows.begin; y < std::min(band.rows.end, band.rows.begin + row_stride);
                   ++y) {
                const int64_t phase = (y + top) % row_stride;
                if (phase % band.parts != band.part) continue;
                const int64_t first = (y + top) / row_stride;
                const int64_t count = ceil_div(band.rows.end - y, row_stride);
                const bool in_place = count == 1 && wide_row == band.output.row_size;
                PanelProduct product =
                    lines.windows(band.inputs[0], {first, first + count}, wide_rows + phase_rows * wide_row);
                const ProductWeights& matrix = weights_[phase];
                product.c = in_place ? band.output[y] : wide_rows;
                product.c_stride = matrix.panels().columns;
                product.epilogue = epilogue_;
                matrix.multiply(product, 0, {0, matrix.panels().count()}, band.scratch);
                for (int64_t i = 0; !in_place && i < count; ++i) {
                  std::copy_n(wide_rows + i * wide_row + cropped, band.output.row_size,
                              band.output[y + i * row_stride]);
                }
              }
            }};
  }

 private:
  std::array<WindowAxis, 2> window_;
  Phases phases_;
  std::vector<ProductWeights> weights_;
};

}  // namespace

StepPtr conv_transpose_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConvTransposeStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
