// Constant weights for the products that multiply in pairs. See Balance in kernels/kernels.h.
#pragma once

#include "backends/cpu/packed_matrix.h"

namespace oarlock::cpu {

class PairedMatrix {
 public:
  // Whether the processor has such products, and the weights are large enough to pay for balancing each row
  // of the input.
  static bool pays(const Kernels& kernels, const MatrixLayout& layout);

  // Made once for all who ask, as by `packed_weight`. Null if the weights cannot be balanced.
  static std::shared_ptr<const PairedMatrix> of(const Kernels& kernels, const Weight& weight,
                                                const MatrixLayout& layout);

  const Panels& panels() const { return matrix_.panels; }

  // The floats that a product of so many rows needs.
  int64_t scratch(int64_t rows) const;
  void multiply(const PanelProduct& product, Interval chosen, float* scratch) const;

 private:
  PairedMatrix(const Kernels& kernels, Tensor plain, const MatrixLayout& layout);

  // False if the weights cannot be, which leaves them spoilt.
  bool balance();
  Tensor unpacked(const MatrixLayout& layout) const;

  const PairedKernels& kernels_;
  PackedMatrices matrix_;
  std::vector<float> depth_factors_, column_terms_, column_factors_;
};

}  // namespace oarlock::cpu
