// What NVRTC has built in, for the host's compiler. It includes no system header, which keeps compiling
// quick.
#pragma once

#include "half.h"
#include "thread_state.h"

extern "C" {
__attribute__((visibility("default"))) SimulatedThread simulated;  // NOLINT(misc-definitions-in-headers)

// clang-format off
#define UNARY_MATH(name) double name(double); float name##f(float);
UNARY_MATH(fabs) UNARY_MATH(floor) UNARY_MATH(ceil) UNARY_MATH(trunc) UNARY_MATH(rint) UNARY_MATH(round)
UNARY_MATH(sqrt) UNARY_MATH(exp) UNARY_MATH(expm1) UNARY_MATH(log) UNARY_MATH(log1p) UNARY_MATH(sin) UNARY_MATH(cos)
UNARY_MATH(tan) UNARY_MATH(asin) UNARY_MATH(acos) UNARY_MATH(atan) UNARY_MATH(sinh) UNARY_MATH(cosh) UNARY_MATH(tanh)
UNARY_MATH(asinh) UNARY_MATH(acosh) UNARY_MATH(atanh) UNARY_MATH(erf) UNARY_MATH(erfc)
#define BINARY_MATH(name) double name(double, double); float name##f(float, float);
BINARY_MATH(pow) BINARY_MATH(atan2) BINARY_MATH(copysign) BINARY_MATH(fmod)
double fma(double, double, double);
float fmaf(float, float, float);
// clang-format on
}

#define threadIdx simulated.thread
#define blockIdx simulated.block
#define blockDim simulated.block_size
#define __syncthreads simulated.barrier
#define __shared__ static  // Blocks run one at a time.

#define KERNEL(name, count)                                                         \
  extern "C" __attribute__((visibility("default"))) const int name##_words = count; \
  extern "C" __attribute__((visibility("default"))) void name(const Words<count>& a)

template <class T>
inline T __shfl_xor_sync(unsigned /*lanes*/, T x, int distance) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &x, sizeof x);
  bits = simulated.shuffle(bits, distance);
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}

inline unsigned long long atomicCAS(unsigned long long* word, unsigned long long expected,
                                    unsigned long long value) {
  return __sync_val_compare_and_swap(word, expected, value);
}
