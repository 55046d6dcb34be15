// A constant right-hand side in whichever form multiplies fastest.
#pragma once

#include "backends/cpu/paired_matrix.h"

namespace oarlock::cpu {

class ProductWeights {
 public:
  explicit ProductWeights(std::shared_ptr<const PackedMatrices> packed) : packed_(std::move(packed)) {}

  // For float32, in pairs where that pays.
  ProductWeights(const Kernels& kernels, const Weight& weight, const MatrixLayout& layout)
      : paired_(PairedMatrix::pays(kernels, layout) ? PairedMatrix::of(kernels, weight, layout) : nullptr),
        packed_(paired_ ? nullptr : packed_weight(kernels, weight, layout)) {}

  // Null for pairs, whose weights are scaled.
  const PackedMatrices* packed() const { return packed_.get(); }
  const Panels& panels() const { return paired_ ? paired_->panels() : packed_->panels; }

  // The floats that a product of so many rows needs, in whole vectors.
  int64_t scratch(int64_t rows) const { return paired_ ? paired_->scratch(rows) : 0; }

  void multiply(const PanelProduct& product, int64_t group, Interval chosen, float* scratch) const {
    paired_ ? paired_->multiply(product, chosen, scratch) : packed_->multiply(product, group, chosen);
  }

 private:
  std::shared_ptr<const PairedMatrix> paired_;
  std::shared_ptr<const PackedMatrices> packed_;
};

}  // namespace oarlock::cpu
