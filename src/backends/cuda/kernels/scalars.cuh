// What every generated kernel begins with: its types, and the functions of a Map.
//
// NVRTC compiles these files with no header, and with every function on the device.

typedef long long i64;
typedef unsigned long long u64;

struct Half {
  unsigned short bits;
};
struct Bool {
  unsigned char byte;
};  // Any byte but 0 is true.

// A kernel's sizes, addresses and numbers.
union Word {
  i64 i;
  float f;
  double d;
  void* p;
};
template <int kCount>
struct Words {
  Word w[kCount];
};

#ifdef __CUDACC_RTC__
#define KERNEL(name, count) \
  extern "C" __global__ void __launch_bounds__(512) name(const __grid_constant__ Words<count> a)

inline float from_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
inline unsigned short to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

template <class S>
inline S load(const S* p) {
  return *p;
}
inline float load(const Half* p) { return from_half(p->bits); }
inline bool load(const Bool* p) { return p->byte != 0; }

template <class S, class T>
inline void store(S* p, T x) {
  *p = (S)x;
}
template <class T>
inline void store(Half* p, T x) {
  p->bits = to_half((float)x);
}
template <class T>
inline void store(Bool* p, T x) {
  p->byte = x != 0;
}

// Where a kernel says that its input was bad. The first report of a run stands.
struct Fault {
  i64* words;
  i64 site;

  void report(i64 first, i64 second) const {
    if (atomicCAS((u64*)words, (u64)0, (u64)site) != 0) return;
    words[1] = first;
    words[2] = second;
  }
  bool admits(i64 index, i64 extent) const {
    if (index >= 0 && index < extent) return true;
    report(index, extent);
    return false;
  }
  i64 divisor(i64 b) const {
    if (b == 0) report(0, 0);
    return b == 0 ? 1 : b;
  }
};

// A float that the integer cannot hold becomes the lowest one, as on the CPU.
template <class T>
inline int to_int32(T x) {
  return x >= (T)-2147483648.0 && x < (T)2147483648.0 ? (int)x : -2147483647 - 1;
}
template <class T>
inline i64 to_int64(T x) {
  return x >= (T)-9223372036854775808.0 && x < (T)9223372036854775808.0 ? (i64)x : -9223372036854775807LL - 1;
}

// From here on, the names are those of ScalarOp. Integers arrive as i64.

// clang-format off
#define UNARY(name, function) \
  inline float name(float x) { return function##f(x); } \
  inline double name(double x) { return function(x); }
UNARY(Abs, fabs) UNARY(Floor, floor) UNARY(Ceil, ceil) UNARY(Trunc, trunc) UNARY(RoundEven, rint)
UNARY(RoundAway, round) UNARY(Sqrt, sqrt) UNARY(Exp, exp) UNARY(Expm1, expm1) UNARY(Log, log)
UNARY(Sin, sin) UNARY(Cos, cos) UNARY(Tan, tan) UNARY(Asin, asin) UNARY(Acos, acos) UNARY(Atan, atan)
UNARY(Sinh, sinh) UNARY(Cosh, cosh) UNARY(Tanh, tanh) UNARY(Asinh, asinh) UNARY(Acosh, acosh)
UNARY(Atanh, atanh) UNARY(Log1p, log1p) UNARY(Erf, erf) UNARY(Erfc, erfc)

#define BINARY(name, function) \
  inline float name(float a, float b) { return function##f(a, b); } \
  inline double name(double a, double b) { return function(a, b); }
BINARY(Pow, pow) BINARY(Atan2, atan2) BINARY(CopySign, copysign) BINARY(Fmod, fmod)
    // clang-format on

    // The compiler fuses nothing by itself, so that rounding is as the model says.
    inline float MultiplyAdd(float a, float b, float c) {
  return fmaf(a, b, c);
}
inline double MultiplyAdd(double a, double b, double c) { return fma(a, b, c); }
inline i64 MultiplyAdd(i64 a, i64 b, i64 c) { return (u64)a * (u64)b + (u64)c; }

template <class T>
inline T Negate(T x) {
  return -x;
}
template <class T>
inline T Add(T a, T b) {
  return a + b;
}
template <class T>
inline T Subtract(T a, T b) {
  return a - b;
}
template <class T>
inline T Multiply(T a, T b) {
  return a * b;
}
template <class T>
inline T Divide(T a, T b) {
  return a / b;
}
template <class T>
inline T Min(T a, T b) {
  return a != a || a < b ? a : b;
}
template <class T>
inline T Max(T a, T b) {
  return a != a || a > b ? a : b;
}
template <class T>
inline bool Equal(T a, T b) {
  return a == b;
}
template <class T>
inline bool Less(T a, T b) {
  return a < b;
}
template <class T>
inline bool LessEqual(T a, T b) {
  return a <= b;
}
template <class T>
inline T Leaky(T x, T slope) {
  return x < 0 ? x * slope : x;
}
template <class T>
inline T Sigmoid(T x) {
  return 1 / (1 + Exp(-x));
}
template <class T>
inline T HardSwish(T x) {
  return x * Min(Max(x + 3, (T)0), (T)6) / 6;
}
template <class T>
inline T Gelu(T x) {
  return x * Erfc(x * (T)-0.7071067811865476) / 2;
}

template <class T>
inline bool has_other_sign(T rest, T b) {
  return rest != 0 && (rest < 0) != (b < 0);
}
template <class T>
inline T Remainder(T a, T b) {
  const T rest = Fmod(a, b);
  return has_other_sign(rest, b) ? rest + b : rest;
}
template <class T>
inline T FloorDivide(T a, T b) {
  if (b == 0) return a / b;
  const double rest = Fmod(a, b);
  return RoundAway((a - rest) / b) - has_other_sign(rest, (double)b);
}

// Integers wrap. A divisor has been through Fault::divisor.
inline i64 Negate(i64 x) { return 0 - (u64)x; }
inline i64 Abs(i64 x) { return x < 0 ? Negate(x) : x; }
inline i64 Add(i64 a, i64 b) { return (u64)a + (u64)b; }
inline i64 Subtract(i64 a, i64 b) { return (u64)a - (u64)b; }
inline i64 Multiply(i64 a, i64 b) { return (u64)a * (u64)b; }
inline i64 Divide(i64 a, i64 b) { return b == -1 ? Negate(a) : a / b; }
inline i64 FloorDivide(i64 a, i64 b) { return b == -1 ? Negate(a) : a / b - has_other_sign(a % b, b); }
inline i64 Remainder(i64 a, i64 b) {
  const i64 rest = b == -1 ? 0 : a % b;
  return has_other_sign(rest, b) ? rest + b : rest;
}
inline i64 Pow(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 result = 1, factor = base;
  for (u64 bits = exponent; bits != 0; bits >>= 1, factor *= factor) {
    if (bits & 1) result *= factor;
  }
  return result;
}
inline i64 Not(i64 x) { return ~x; }
inline i64 And(i64 a, i64 b) { return a & b; }
inline i64 Or(i64 a, i64 b) { return a | b; }
inline i64 Xor(i64 a, i64 b) { return a ^ b; }
inline i64 ShiftLeft(i64 a, i64 b) { return (u64)b < 64 ? (u64)a << b : 0; }
inline i64 ShiftRight(i64 a, i64 b) { return a >> ((u64)b < 63 ? b : 63); }
