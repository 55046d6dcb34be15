// Products of bfloat16 pairs by AVX-512's instructions for them, which are written out so that the compiler
// uses that extension nowhere else.
#include "backends/cpu/kernels/tile_product.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
namespace oarlock::cpu::OARLOCK_ISA {
namespace {

struct HalfPairs : Floats<1> {
  OARLOCK_INLINE void add(Vec& sum, Vec a, Vec b) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};

void make_words(const void* values, int64_t rows, int64_t count, float* words) {
  const auto* x = static_cast<const float*>(values);
  const int64_t row_words = (count + 1) / 2;
  for (int64_t row = 0; row < rows; ++row, x += count, words += row_words) {
    for (int64_t i = 0; i < count; i += 2 * kLanes) {
      const Vec low = load(x + i, count - i);
      const Vec high = i + kLanes < count ? load(x + i + kLanes, count - i - kLanes) : zero();
      Vec pairs;
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs.raw) : "v"(low.raw), "v"(high.raw));
      store(pairs, words + i / 2, row_words - i / 2);
    }
  }
}

}  // namespace

void add_bfloat16(Kernels& kernels) {
  kernels.bfloat16 = {"bfloat16", product_kernel<HalfPairs>(), 2, 0, make_words};
}

}  // namespace oarlock::cpu::OARLOCK_ISA
#endif
