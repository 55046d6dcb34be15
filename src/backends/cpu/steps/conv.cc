// Convolutions as matrix products.
#include "backends/cpu/steps/padded_lines.h"

namespace oarlock::cpu {
namespace {

class ConvStep final : public FusedStep {
 public:
  ConvStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "conv", node, std::move(fused)),
        conv_(*node.as<core::Conv>()),
        weight_(weight_of(node)) {
    settings = {conv_.window[0].before, conv_.window[1].before};
    const Shape& shape = weight_.shape();
    const int64_t taps = shape[2] * shape[3];
    weights_ =
        packed(weight_, {shape[0] / conv_.groups, shape[1] * taps, shape[1], taps, taps, 1}, conv_.groups);
  }

  std::optional<Job> bind(const Binding& binding) const override {
    if (words_ != nullptr) return std::nullopt;
    std::optional<Job> job = winograd_batch(kernels, *weights_, bound_window(binding), epilogue_, binding);
    if (job) job->flops = flops(binding.outputs[0]);
    return job;
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    if (bind(binding)) return std::nullopt;
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const std::array<BoundWindow, 2> window = bound_window(binding);
    std::optional<RowJob> job;
    if (words_ == nullptr) job = winograd_rows(kernels, weight_, *weights_, window, epilogue_, binding);
    if (!job) {
      const PaddedLines lines(window, output[2], input[3], conv_.groups, words_, input_size_);
      // Neighbouring rows share lines, so a band of short ones is made taller.
      constexpr int64_t kShortLines = 6 << 10;
      const int64_t taller = std::min({int64_t{4}, output[1], kShortLines / lines.size(1)});
      const int64_t band = std::max(band_for_product(output, weights_->panels), taller);
      job = RowJob{.band = band, .scratch = lines.size(band), .run = [this, lines](const Band& each) {
                     run(lines, each);
                   }};
    }
    job->parts = conv_.groups > 1 ? conv_.groups : weights_->panels.count();
    job->flops = flops(output);
    job->needs = window[0];
    return job;
  }

 private:
  std::array<BoundWindow, 2> bound_window(const Binding& binding) const {
    return {BoundWindow(conv_.window[0], binding.extents, binding.inputs[0][1]),
            BoundWindow(conv_.window[1], binding.extents, binding.inputs[0][2])};
  }

  double flops(const Shape& output) const {
    return 2. * static_cast<double>(element_count(std::span(output).first(3))) *
           static_cast<double>(element_count(weight_.shape()));
  }

  void run(const PaddedLines& lines, const Band& band) const {
    const auto [groups, chosen] = share_channels(band, conv_.groups, weights_->panels);
    for (int64_t y = band.rows.begin; y < band.rows.end;) {
      const Interval piece = band.piece_from(y, band.inputs.subspan(1));
      PanelProduct product = lines.windows(band.inputs[0], piece, band.scratch);
      const Places at = places(band, y);
      product.a += groups.begin * lines.group_size();
      product.c = at.output;
      product.c_stride = weight_.shape()[0];
      product.residual = at.residual;
      product.epilogue = epilogue_;
      for (int64_t group = groups.begin; group < groups.end; ++group, product.a += lines.group_size())
        weights_->multiply(product, group, chosen);
      y = piece.end;
    }
  }

  core::Conv conv_;
  const Weight& weight_;
  std::shared_ptr<const PackedMatrices> weights_;
};

}  // namespace

StepPtr conv_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConvStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
