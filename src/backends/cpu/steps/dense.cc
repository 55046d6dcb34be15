// Rows times a constant matrix: fully connected layers and 1x1 convolutions.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

class DenseStep final : public FusedStep {
 public:
  DenseStep(const Kernels& table, const Node& node, const MatrixLayout& layout, FusedEpilogue fused)
      : FusedStep(table, "dense", node, std::move(fused)),
        weights_(packed_weight(table, *float_weight(node.inputs[1]), layout)),
        panels_(weights_->panels) {}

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
    return Job{row_parts * column_parts, 0, flops(rows),
               [=, this](const Operands& operands, int64_t task, float*) {
                 const Interval part = share(rows, task / column_parts, row_parts);
                 const int64_t offset = part.begin * panels_.columns;
                 run(operands.input(0) + part.begin * panels_.depth, part.size(),
                     has_residual() ? operands.input(1) + offset : nullptr, operands.output() + offset,
                     share(panels_.count(), task % column_parts, column_parts));
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& output = binding.outputs[0];
    return RowJob{.band = band_for_product(output, panels_),
                  .flops = flops(element_count(output) / panels_.columns),
                  .needs = [](size_t, Interval rows) { return rows; },
                  .run =
                      [this, width = output[2]](const Band& band) {
                        for (int64_t y = band.rows.begin; y < band.rows.end;) {
                          const Interval piece = band.piece_from(y, band.inputs);
                          run(band.inputs[0][y], piece.size() * width, residual_row(band, y), band.output[y],
                              {0, panels_.count()});
                          y = piece.end;
                        }
                      }};
  }

 private:
  double flops(int64_t rows) const {
    return 2. * static_cast<double>(rows) * static_cast<double>(panels_.depth * panels_.columns);
  }

  void run(const float* input, int64_t rows, const float* residual, float* output, Interval chosen) const {
    PanelProduct product = matrix_product(input, panels_.depth, rows, panels_.depth, output, panels_.columns);
    product.panel = weights_->group(0);
    product.epilogue = &epilogue_;
    product.residual = residual;
    multiply(kernels, product, panels_, chosen);
  }

  std::shared_ptr<const PackedMatrices> weights_;
  Panels panels_;
};

}  // namespace

StepPtr dense_step(const Kernels& kernels, const Node& node, const MatrixLayout& layout,
                   FusedEpilogue epilogue) {
  return std::make_unique<DenseStep>(kernels, node, layout, std::move(epilogue));
}

}  // namespace oarlock::cpu
