#include "backends/cpu/kernels/simd.h"

namespace oarlock::cpu::OARLOCK_ISA {

void fill_table(Kernels& kernels) {
  kernels.lanes = kLanes;
  add_products(kernels);
  add_integers(kernels);
  add_epilogues(kernels);
  add_depthwise(kernels);
  add_winograd(kernels);
  add_elementwise(kernels);
  add_reductions(kernels);
  add_movement(kernels);
  add_any_type(kernels);
}

}  // namespace oarlock::cpu::OARLOCK_ISA
