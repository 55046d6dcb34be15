// Convolutions as matrix products.
#include "backends/cpu/steps/padded_lines.h"
#include "backends/cpu/steps/winograd.h"

namespace oarlock::cpu {
namespace {

MatrixLayout filter_layout(const Shape& shape, int64_t groups) {
  const int64_t taps = shape[2] * shape[3];
  return {shape[0] / groups, shape[1] * taps, shape[1], taps, taps, 1};
}

class ConvStep final : public FusedStep {
 public:
  ConvStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "conv", node, std::move(fused)),
        conv_(*node.as<core::Conv>()),
        weight_(weight_of(node)),
        allows_winograd_(words_ == nullptr && may_use_winograd(node)),
        weights_(
            packed(weight_, filter_layout(weight_.shape(), conv_.groups), conv_.groups, allows_winograd_)) {
    settings = {conv_.window[0].before, conv_.window[1].before};
  }

  std::optional<Job> bind(const Binding& binding) const override {
    if (!takes_whole_batch(binding)) return std::nullopt;
    Job job = winograd_batch(kernels, *weights_.packed(), bound_window(binding), epilogue_, binding);
    job.flops = flops(binding.outputs[0]);
    return job;
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    if (takes_whole_batch(binding)) return std::nullopt;
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const std::array<BoundWindow, 2> window = bound_window(binding);
    std::optional<RowJob> job;
    if (allows_winograd_)
      job = winograd_rows(kernels, weight_, *weights_.packed(), window, epilogue_, binding);
    if (!job) job = direct_rows(window, input, output);
    job->flops = flops(output);
    job->needs = window[0];
    return job;
  }

 private:
  RowJob direct_rows(const std::array<BoundWindow, 2>& window, const Shape& input,
                     const Shape& output) const {
    // A long signal is one row, and is done in blocks, which stay in the cache and can be shared out.
    constexpr int64_t kBlockColumns = 288;
    const int64_t blocks = output[1] == 1 ? ceil_div(output[2], kBlockColumns) : 1;
    const int64_t block = blocks > 1 ? even_block(output[2], kBlockColumns) : output[2];
    const PaddedLines lines(window, block, input[3], conv_.groups, words_, input_size_);
    // Neighbouring rows share lines, so a band of short ones is made taller.
    constexpr int64_t kShortLines = 6 << 10;
    const int64_t taller = std::min({int64_t{4}, output[1], kShortLines / lines.size(1)});
    const int64_t band = std::max(band_for_product(output, weights_.panels()), taller);
    const int64_t lines_at = weights_.scratch(checked_multiply(band, block));
    return {.band = band,
            .parts = blocks > 1 ? blocks : channel_parts(conv_.groups, weights_.panels()),
            .scratch = checked_add(lines_at, lines.size(band)),
            .run = [=, this, width = output[2]](const Band& each) {
              if (blocks == 1) return run(lines, each, {0, width}, each.scratch + lines_at);
              Band unsplit = each;
              std::tie(unsplit.part, unsplit.parts) = std::pair(0, 1);
              const Interval part = share(width, each.part, each.parts);
              for (int64_t x = part.begin; x < part.end; x += block)
                run(lines, unsplit, {x, std::min(x + block, part.end)}, each.scratch + lines_at);
            }};
  }

  bool takes_whole_batch(const Binding& binding) const {
    return allows_winograd_ && batches_winograd(kernels, *weights_.packed(), bound_window(binding), binding);
  }

  std::array<BoundWindow, 2> bound_window(const Binding& binding) const {
    return {BoundWindow(conv_.window[0], binding.extents, binding.inputs[0][1]),
            BoundWindow(conv_.window[1], binding.extents, binding.inputs[0][2])};
  }

  double flops(const Shape& output) const {
    return 2. * static_cast<double>(element_count(std::span(output).first(3))) *
           static_cast<double>(element_count(weight_.shape()));
  }

  void run(const PaddedLines& lines, const Band& band, Interval columns, float* padded) const {
    const auto [groups, chosen] = share_channels(band, conv_.groups, weights_.panels());
    for (int64_t y = band.rows.begin; y < band.rows.end;) {
      const Interval piece = band.piece_from(y, band.inputs.subspan(1));
      PanelProduct product = lines.windows(band.inputs[0], piece, padded, columns.begin);
      product.m = piece.size() * columns.size();
      const Places at = places(band, y, columns.begin * weight_.shape()[0]);
      product.a += groups.begin * lines.group_size();
      product.c = at.output;
      product.c_stride = weight_.shape()[0];
      product.residual = at.residual;
      product.epilogue = epilogue_;
      for (int64_t group = groups.begin; group < groups.end; ++group, product.a += lines.group_size())
        weights_.multiply(product, group, chosen, band.scratch);
      y = piece.end;
    }
  }

  core::Conv conv_;
  const Weight& weight_;
  bool allows_winograd_;
  ProductWeights weights_;
};

}  // namespace

StepPtr conv_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConvStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
