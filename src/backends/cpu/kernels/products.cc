// Products of floats.
#include "backends/cpu/kernels/tile_product.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

void multiply_floats(const PanelProduct& p) {
  if constexpr (kLanes >= kLeastFoldedLanes) {
    if (p.fold == 4) return multiply_rows<Floats<4>, 1>(p);
    if (p.fold == 2)
      return 2 * p.columns <= kLanes ? multiply_rows<Floats<2>, 1>(p) : multiply_rows<Floats<2>, 3>(p);
  }
  multiply_panel<Floats<1>>(p);
}

void dot_rows(const float* a, int64_t a_stride, int64_t rows, const float* b, int64_t depth, float* out) {
  for (int64_t row = 0; row < rows; ++row, a += a_stride) {
    Vec sums[4] = {zero(), zero(), zero(), zero()};
    int64_t k = 0;
    for (; k + 4 * kLanes <= depth; k += 4 * kLanes) {
      OARLOCK_UNROLL for (int j = 0; j < 4; ++j) {
        sums[j] = hn::MulAdd(load(a + k + j * kLanes), load(b + k + j * kLanes), sums[j]);
      }
    }
    for (; k < depth; k += kLanes)
      sums[0] = hn::MulAdd(load(a + k, depth - k), load(b + k, depth - k), sums[0]);
    out[row] = sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
}

void weigh_rows(const float* x, int64_t stride, int64_t rows, int64_t columns, const float* weights,
                float* out) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    Vec sums[4] = {zero(), zero(), zero(), zero()};
    for (int64_t row = 0; row < rows; row += 4) {
      OARLOCK_UNROLL for (int i = 0; i < 4; ++i) {
        if (row + i < rows)
          sums[i] = hn::MulAdd(load(x + (row + i) * stride + column, columns - column),
                               splat(weights[row + i]), sums[i]);
      }
    }
    store((sums[0] + sums[1]) + (sums[2] + sums[3]), out + column, columns - column);
  }
}

double saturate(int64_t rounds) {
  constexpr int kChains = 12;
  volatile float opaque = 0.5f;
  const Vec half = splat(opaque);
  Vec chains[kChains];
  OARLOCK_UNROLL for (Vec& chain : chains) chain = splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    OARLOCK_UNROLL for (Vec& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  OARLOCK_UNROLL for (const Vec& chain : chains) opaque = sum_of_lanes(chain);
  return 2. * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace

void add_products(Kernels& kernels) {
  kernels.product = product_kernel<Floats<1>>(multiply_floats);
  kernels.dot_rows = dot_rows;
  kernels.weigh_rows = weigh_rows;
  kernels.saturate = saturate;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
