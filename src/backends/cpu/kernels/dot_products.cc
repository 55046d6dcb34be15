// Products of int8 by the instructions that sum four products of bytes: x86's VNNI and ARM's dot product.
// They are written out, so that the compiler uses their extensions nowhere else.
#include "backends/cpu/kernels/words.h"

#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
namespace oarlock::cpu::OARLOCK_ISA {
namespace {

struct Quadruples : IntegerArithmetic<int8_t, HWY_ARCH_X86 != 0 ? 128 : 0> {
  OARLOCK_INLINE void add(Vec& sum, Vec a, Vec b) {
#if HWY_ARCH_ARM_A64
    asm volatile(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                 : "+w"(sum.raw)
                 : "w"(a.raw), "w"(b.raw));
#elif HWY_TARGET <= HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
  }
};

}  // namespace

void add_dot_products(Kernels& kernels) {
  kernels.integers = kernels.natural_numbers = integer_kernels<Quadruples>("int8");
}

}  // namespace oarlock::cpu::OARLOCK_ISA
#endif
