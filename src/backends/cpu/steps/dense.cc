// Rows times a constant matrix: fully connected layers and 1x1 convolutions.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

class DenseStep final : public FusedStep {
 public:
  DenseStep(const Kernels& table, const Node& node, const MatrixLayout& layout, FusedEpilogue fused)
      : FusedStep(table, "dense", node, std::move(fused)),
        weights_(packed(weight_of(node), layout)),
        panels_(weights_.panels()),
        depth_(layout.run) {}

  std::optional<Job> bind(const Binding& binding) const override {
    const int64_t rows = element_count(binding.outputs[0]) / panels_.columns;
    // A few rows take as long as the weights take to arrive.
    constexpr int64_t kRowsHiddenByLoads = 8;
    constexpr int64_t kLeastRows = 24;
    const int64_t tasks = task_count(flops(std::max(rows, kRowsHiddenByLoads)),
                                     ceil_div(rows, kLeastRows) * panels_.count(), binding.threads);
    // Each task reads all of whichever side is not split, so the larger is split first.
    const int64_t row_parts = rows >= panels_.columns ? std::min(tasks, ceil_div(rows, kLeastRows))
                                                      : ceil_div(tasks, panels_.count());
    const int64_t column_parts = std::min(panels_.count(), tasks / row_parts);
    return Job{row_parts * column_parts, scratch(rows), flops(rows),
               [=, this](const Operands& operands, int64_t task, float* memory) {
                 const Interval part = share(rows, task / column_parts, row_parts);
                 run(places(operands, part.begin * depth_, part.begin * panels_.columns), part.size(),
                     share(panels_.count(), task % column_parts, column_parts), memory);
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& output = binding.outputs[0];
    // Small pictures would each stream all of a large weight for a few rows.
    constexpr int64_t kLargeWeights = 128 << 10;
    if (output[0] > 1 && output[1] * output[2] < kBlockRows && panels_.size() > kLargeWeights)
      return std::nullopt;
    return RowJob{.band = band_for_product(output, panels_),
                  .scratch = scratch(output[1] * output[2]),
                  .flops = flops(element_count(output) / panels_.columns),
                  .needs = [](size_t, Interval rows) { return rows; },
                  .run =
                      [this, width = output[2]](const Band& band) {
                        for (int64_t y = band.rows.begin; y < band.rows.end;) {
                          const Interval piece = band.piece_from(y, band.inputs);
                          run(places(band, y), piece.size() * width, {0, panels_.count()}, band.scratch);
                          y = piece.end;
                        }
                      }};
  }

 private:
  double flops(int64_t rows) const {
    return 2. * static_cast<double>(rows) * static_cast<double>(depth_ * panels_.columns);
  }

  // The input is made into words this many rows at a time.
  static constexpr int64_t kBlockRows = 144;

  int64_t scratch(int64_t rows) const {
    return words_ != nullptr ? std::min(rows, kBlockRows) * panels_.depth : weights_.scratch(rows);
  }

  void run(const Places& at, int64_t rows, Interval chosen, float* memory) const {
    const int64_t blocks = words_ != nullptr ? ceil_div(rows, kBlockRows) : 1;
    for (int64_t index = 0; index < blocks; ++index) {
      const Interval block = share(rows, index, blocks);
      if (words_ != nullptr) {
        words_->make_words(static_cast<const std::byte*>(at.input) + block.begin * depth_ * input_size_,
                           block.size(), depth_, memory);
      }
      const int64_t offset = block.begin * panels_.columns;
      PanelProduct product = matrix_product(
          words_ != nullptr ? memory : static_cast<const float*>(at.input), panels_.depth, block.size(),
          panels_.depth, static_cast<std::byte*>(at.output) + offset * output_size_, panels_.columns);
      product.epilogue = epilogue_;
      if (has_residual())
        product.residual = static_cast<const std::byte*>(at.residual) + offset * residual_size_;
      weights_.multiply(product, 0, chosen, memory);
    }
  }

  ProductWeights weights_;
  const Panels& panels_;
  int64_t depth_;
};

}  // namespace

StepPtr dense_step(const Kernels& kernels, const Node& node, const MatrixLayout& layout,
                   FusedEpilogue epilogue) {
  return std::make_unique<DenseStep>(kernels, node, layout, std::move(epilogue));
}

}  // namespace oarlock::cpu
