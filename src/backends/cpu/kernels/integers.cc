// Finding int8 in floats, and its products on x86 without VNNI.
#include "backends/cpu/kernels/words.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

bool try_bytes(const float* x, int64_t count, float factor, int8_t* out) {
  constexpr float kFourRoundings = 128 * 0x1p-22f;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec scaled = load(x + i, count - i) * splat(factor);
    const Vec whole = clamp(hn::Round(scaled), -128, 127);
    if (!hn::AllTrue(Tag(), hn::Le(hn::Abs(scaled - whole), splat(kFourRoundings)))) return false;
    store(whole, out + i, count - i);
  }
  return true;
}

// On ARM two float multiply-adds do as much as the four instructions that this would take.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
// Widened to int16, nothing can saturate.
struct Pairs : IntegerArithmetic<int16_t, 0> {
  static constexpr int kTemporaries = 1;

  OARLOCK_INLINE void add(Vec& sum, Vec a, Vec b) {
    Vec product;
#if HWY_TARGET <= HWY_AVX2
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(product.raw)
                 : "v"(a.raw), "v"(b.raw));
#else
    asm volatile("movaps %2, %1\n\tpmaddwd %3, %1\n\tpaddd %1, %0"
                 : "+x"(sum.raw), "=&x"(product.raw)
                 : "x"(a.raw), "x"(b.raw));
#endif
  }
};
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// vpmaddubsw saturates at 32767, which two products of an int8 and a number up to 127 cannot reach.
struct NaturalQuadruples : IntegerArithmetic<int8_t, 0> {
  static constexpr int kTemporaries = 1;

  OARLOCK_INLINE void add(Vec& sum, Vec a, Vec b) {
    alignas(64) static constexpr int32_t kOnes[kMaxLanes] = {
        0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
        0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
    Vec product;
    asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(product.raw)
                 : "v"(a.raw), "v"(b.raw), "m"(kOnes));
  }
};
#endif

}  // namespace

void add_integers(Kernels& kernels) {
  kernels.try_bytes = try_bytes;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  kernels.integers = kernels.natural_numbers = integer_kernels<Pairs>("int16");
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  kernels.natural_numbers = integer_kernels<NaturalQuadruples>("uint7");
#endif
}

}  // namespace oarlock::cpu::OARLOCK_ISA
