#include "backends/cpu/paired_matrix.h"

namespace oarlock::cpu {
namespace {

// Measured on Zen 5. A narrower matrix does not repay balancing the rows, nor a smaller one their first
// terms.
constexpr int64_t kLeastDepth = 48;
constexpr int64_t kLeastColumns = 49;
constexpr int64_t kLeastWindowColumns = 96;  // A window is first gathered into a row.
constexpr int64_t kLeastSize = 8 << 10;
constexpr int64_t kBlockRows = 288;

Panels paired_panels(const Kernels& kernels, const MatrixLayout& layout) {
  Panels panels(kernels.pairs.product, kernels.lanes, layout.taps * layout.run, layout.columns);
  panels.depth_step = kPairedDepth;
  panels.block_rows = kBlockRows;
  return panels;
}

}  // namespace

bool PairedMatrix::pays(const Kernels& kernels, const MatrixLayout& layout) {
  const int64_t depth = layout.taps * layout.run;
  return kernels.pairs.product.multiply_panel != nullptr && depth >= kLeastDepth &&
         layout.columns >= (layout.taps > 1 ? kLeastWindowColumns : kLeastColumns) &&
         depth * layout.columns >= kLeastSize;
}

PairedMatrix::PairedMatrix(const Kernels& kernels, Tensor plain, const MatrixLayout& layout)
    : kernels_(kernels.pairs),
      matrix_(kernels, std::move(plain), layout, 1, paired_panels(kernels, layout)),
      depth_factors_(round_up(panels().depth, kMaxLanes)),
      column_terms_(round_up(layout.columns, kMaxLanes)),
      column_factors_(column_terms_.size()) {}

bool PairedMatrix::balance() {
  std::vector<float> scratch(panels().depth * kMaxLanes);
  return kernels_.balance_weights({matrix_.storage.data<float>(), panels().depth, panels().columns,
                                   panels().width, depth_factors_.data(), column_terms_.data(),
                                   column_factors_.data(), scratch.data()});
}

std::shared_ptr<const PairedMatrix> PairedMatrix::of(const Kernels& kernels, const Weight& weight,
                                                     const MatrixLayout& layout) {
  using Made = std::shared_ptr<const PairedMatrix>;
  return *weight.form<Made>(
      format("pairs {}", Shape{layout.columns, layout.column_stride, layout.taps}), [&] {
        auto made = std::make_shared<PairedMatrix>(PairedMatrix(kernels, weight.tensor(), layout));
        if (!made->balance()) return Made();
        weight.recover_from([made, layout] { return made->unpacked(layout); });
        return Made(made);
      });
}

Tensor PairedMatrix::unpacked(const MatrixLayout& layout) const {
  Tensor plain = matrix_.unpacked(layout);
  for (int64_t k = 0; k < panels().depth; ++k) {
    float* row = plain.data<float>() + layout.row_offset(k);
    for (int64_t j = 0; j < layout.columns; ++j) {
      float& weight = row[j * layout.column_stride];
      weight = weight * column_factors_[j] * depth_factors_[k];
    }
  }
  return plain;
}

int64_t PairedMatrix::scratch(int64_t rows) const {
  return std::min(rows, kBlockRows) * staggered_stride(panels().depth) + 2 * kBlockRows;
}

void PairedMatrix::multiply(const PanelProduct& product, Interval chosen, float* scratch) const {
  const int64_t stride = staggered_stride(panels().depth);
  const int64_t block_rows = std::min(even_block(product.m, kBlockRows), product.m);
  float* terms = scratch + block_rows * stride;
  float* factors = terms + kBlockRows;
  PanelProduct source = product;
  for (; source.first_row < product.m; source.first_row = source.m) {
    source.m = std::min(source.first_row + block_rows, product.m);
    const int64_t count = source.m - source.first_row;
    const Balance balance{
        terms, factors, column_terms_.data(), column_factors_.data(),
        kernels_.balance_rows(source, depth_factors_.data(), scratch, stride, terms, factors)};
    const int64_t offset = source.first_row * product.c_stride;
    PanelProduct block = matrix_product(scratch, stride, count, panels().depth,
                                        static_cast<float*>(product.c) + offset, product.c_stride);
    block.balance = &balance;
    block.epilogue = product.epilogue;
    if (product.residual != nullptr) block.residual = static_cast<const float*>(product.residual) + offset;
    matrix_.multiply(block, 0, chosen);
  }
}

}  // namespace oarlock::cpu
