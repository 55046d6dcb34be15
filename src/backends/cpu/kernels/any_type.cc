// What the float32 kernels leave out: elementwise functions, searches, copies and products for the other
// types, mostly as plain loops that the compiler vectorises.
#include <hwy/contrib/math/math-inl.h>

#include <type_traits>

#include "backends/cpu/kernels/vector_math.h"

#define OARLOCK_VECTORISE _Pragma("omp simd")

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

// NOLINTBEGIN(misc-redundant-expression): comparing a number with itself finds a NaN, in any type.

// How a T lies in memory.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// The type in which sums and products of T wrap around.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, hwy::MakeUnsigned<T>, T>;

template <class T>
OARLOCK_INLINE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(x) != 0;
  return false;
}

template <class Visitor>
OARLOCK_INLINE auto visit(Element type, const Visitor& visitor) {
  switch (type) {
    // clang-format off
    case Element::kBool: return visitor(bool{});
    case Element::kUInt8: return visitor(uint8_t{});
    case Element::kInt32: return visitor(int32_t{});
    case Element::kInt64: return visitor(int64_t{});
    case Element::kFloat: return visitor(float{});
    default: return visitor(double{});
      // clang-format on
  }
}

// The loop over a function of one T or of two.
template <class T, class Function>
MapLoop loop(Function /*function*/) {
  return [](const void* first, const void* second, const void*, void* target, int64_t count) {
    const auto* a = static_cast<const Stored<T>*>(first);
    if constexpr (std::is_invocable_v<Function, T>) {
      auto* out = static_cast<Stored<std::invoke_result_t<Function, T>>*>(target);
      OARLOCK_VECTORISE for (int64_t i = 0; i < count; ++i) out[i] = Function()(static_cast<T>(a[i]));
    } else {
      const auto* b = static_cast<const Stored<T>*>(second);
      auto* out = static_cast<Stored<std::invoke_result_t<Function, T, T>>*>(target);
      OARLOCK_VECTORISE for (int64_t i = 0; i < count; ++i) {
        out[i] = Function()(static_cast<T>(a[i]), static_cast<T>(b[i]));
      }
    }
    return true;
  };
}

template <class T>
bool select(const void* conditions, const void* if_true, const void* if_false, void* target, int64_t count) {
  const auto* mask = static_cast<const uint8_t*>(conditions);
  const auto* a = static_cast<const T*>(if_true);
  const auto* b = static_cast<const T*>(if_false);
  OARLOCK_VECTORISE for (int64_t i = 0; i < count; ++i) {
    const T yes = a[i];
    const T no = b[i];
    static_cast<T*>(target)[i] = mask[i] != 0 ? yes : no;
  }
  return true;
}

template <class T, VectorOp kOp>
bool divide(const void* dividends, const void* divisors, const void* /*unused*/, void* target,
            int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T a = static_cast<const T*>(dividends)[i];
    const T b = static_cast<const T*>(divisors)[i];
    if (b == 0) return false;
    const T quotient = b == -1 ? static_cast<T>(0 - static_cast<Wrapping<T>>(a)) : a / b;
    const T rest = b == -1 ? 0 : a % b;
    const T rounded_up = (rest != 0) & ((rest ^ b) < 0);
    static_cast<T*>(target)[i] = kOp == VectorOp::kDivide        ? quotient
                                 : kOp == VectorOp::kFloorDivide ? quotient - rounded_up
                                                                 : rest + rounded_up * b;
  }
  return true;
}

// A vector of any type, of which `count` lanes may be fewer than all. The rest are ones.
template <class D, class T>
OARLOCK_INLINE auto load_some(D tag, const T* from, int64_t count) {
  if (HWY_LIKELY(count >= int64_t{HWY_LANES(T)})) return hn::LoadU(tag, from);
  T lanes[HWY_LANES(T)];
  hn::StoreU(hn::Set(tag, 1), tag, lanes);
  __builtin_memcpy(lanes, from, count * sizeof(T));
  return hn::LoadU(tag, lanes);
}

template <class D, class T>
OARLOCK_INLINE void store_some(hn::Vec<D> v, D tag, T* to, int64_t count) {
  if (HWY_LIKELY(count >= int64_t{HWY_LANES(T)})) return hn::StoreU(v, tag, to);
  T lanes[HWY_LANES(T)];
  hn::StoreU(v, tag, lanes);
  __builtin_memcpy(to, lanes, count * sizeof(T));
}

// Highway's functions hold on a range, `kLow` to `kHigh`. A vector with a lane outside goes to the C library.
template <class T, int kLow, int kHigh, double (*kScalar)(double), class Function>
MapLoop ranged(Function /*function*/) {
  return [](const void* source, const void*, const void*, void* target, int64_t count) {
    const hn::ScalableTag<T> tag;
    constexpr int64_t kWidth = HWY_LANES(T);
    const auto* x = static_cast<const T*>(source);
    auto* out = static_cast<T*>(target);
    for (int64_t i = 0; i < count; i += kWidth) {
      const auto v = load_some(tag, x + i, count - i);
      if (hn::AllTrue(tag, hn::And(hn::Ge(v, hn::Set(tag, kLow)), hn::Le(v, hn::Set(tag, kHigh))))) {
        store_some(Function()(tag, v), tag, out + i, count - i);
        continue;
      }
      for (int64_t j = i; j < lesser(i + kWidth, count); ++j) out[j] = static_cast<T>(kScalar(x[j]));
    }
    return true;
  };
}

// The floor of a quotient of floats, or what that leaves.
template <class T, VectorOp kOp>
bool divide_floats(const void* dividends, const void* divisors, const void* /*unused*/, void* target,
                   int64_t count) {
  const auto* a = static_cast<const T*>(dividends);
  const auto* b = static_cast<const T*>(divisors);
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWidth = HWY_LANES(T);
  const auto nothing = hn::Zero(tag);
  const auto one = hn::Set(tag, 1);
  for (int64_t i = 0; i < count; i += kWidth) {
    const auto x = load_some(tag, a + i, count - i);
    const auto y = load_some(tag, b + i, count - i);
    // The rounded quotient may be one too far from zero. With the right one, a fused product leaves fmod.
    auto whole = hn::Trunc(hn::Abs(x / y));
    whole -= hn::IfThenElseZero(hn::Lt(hn::NegMulAdd(whole, hn::Abs(y), hn::Abs(x)), nothing), one);
    auto rest = hn::CopySign(hn::NegMulAdd(whole, hn::Abs(y), hn::Abs(x)), x);
    whole = hn::CopySign(whole, x / y);
    const auto is_exact =
        hn::And(hn::Lt(hn::Abs(whole), hn::Set(tag, hwy::MantissaEnd<T>())), hn::Eq(rest, rest));
    if (!HWY_NATIVE_FMA || !hn::AllTrue(tag, is_exact)) {
      T rests[kWidth] = {};
      for (int64_t lane = 0; lane < lesser(kWidth, count - i); ++lane)
        rests[lane] = static_cast<T>(fmod(a[i + lane], b[i + lane]));
      rest = hn::LoadU(tag, rests);
      const auto quotient = hn::IfThenElse(hn::Eq(y, nothing), x / y, hn::Round((x - rest) / y));
      whole = HWY_NATIVE_FMA ? hn::IfThenElse(is_exact, whole, quotient) : quotient;
    }
    const auto goes_down = hn::Lt(rest * hn::CopySign(one, y), nothing);
    const auto result = kOp == VectorOp::kRemainder ? hn::IfThenElse(goes_down, rest + y, rest)
                                                    : hn::IfThenElse(goes_down, whole - one, whole);
    store_some(result, tag, static_cast<T*>(target) + i, count - i);
  }
  return true;
}

// clang-format off
MapLoop bool_loop(VectorOp op) {
  switch (op) {
    case VectorOp::kNot: return loop<uint8_t>([](uint8_t x) { return x == 0; });
    case VectorOp::kAnd:
    case VectorOp::kMin: return loop<uint8_t>([](uint8_t a, uint8_t b) { return (a < b ? a : b) != 0; });
    case VectorOp::kOr:
    case VectorOp::kMax: return loop<uint8_t>([](uint8_t a, uint8_t b) { return (a | b) != 0; });
    case VectorOp::kXor: return loop<uint8_t>([](uint8_t a, uint8_t b) { return (a != 0) != (b != 0); });
    case VectorOp::kSelect: return select<uint8_t>;
    default: return nullptr;
  }
}

template <class T>
MapLoop comparison_loop(VectorOp op) {
  switch (op) {
    case VectorOp::kEqual: return loop<T>([](T a, T b) { return a == b; });
    case VectorOp::kLess: return loop<T>([](T a, T b) { return a < b; });
    case VectorOp::kLessEqual: return loop<T>([](T a, T b) { return a <= b; });
    case VectorOp::kSelect: return select<hwy::MakeUnsigned<T>>;
    default: return nullptr;
  }
}

template <class T>
MapLoop arithmetic_loop(VectorOp op) {
  using W = Wrapping<T>;
  switch (op) {
    case VectorOp::kNegate: return loop<W>([](W x) -> W { return -x; });
    case VectorOp::kAdd: return loop<W>([](W a, W b) -> W { return a + b; });
    case VectorOp::kSubtract: return loop<W>([](W a, W b) -> W { return a - b; });
    case VectorOp::kMultiply: return loop<W>([](W a, W b) -> W { return a * b; });
    case VectorOp::kMin: return loop<T>([](T a, T b) { const T least = a < b ? a : b; return is_nan(a) ? a : least; });
    case VectorOp::kMax: return loop<T>([](T a, T b) { const T most = a > b ? a : b; return is_nan(a) ? a : most; });
    default: return comparison_loop<T>(op);
  }
}

template <class T>
MapLoop integer_loop(VectorOp op) {
  using W = Wrapping<T>;
  switch (op) {
    case VectorOp::kAbs: return loop<T>([](T x) { return x < 0 ? 0 - static_cast<W>(x) : static_cast<W>(x); });
    case VectorOp::kAnd: return loop<T>([](T a, T b) { return a & b; });
    case VectorOp::kOr: return loop<T>([](T a, T b) { return a | b; });
    case VectorOp::kXor: return loop<T>([](T a, T b) { return a ^ b; });
    case VectorOp::kDivide: return divide<T, VectorOp::kDivide>;
    case VectorOp::kFloorDivide: return divide<T, VectorOp::kFloorDivide>;
    case VectorOp::kRemainder: return divide<T, VectorOp::kRemainder>;
    default: return arithmetic_loop<T>(op);
  }
}

MapLoop float_loop(VectorOp op) {
  constexpr int kLarge = 1 << 30;
  switch (op) {
    case VectorOp::kExpm1: return ranged<float, -kLarge, 87, expm1>([](Tag, Vec x) { return expm1_in_range(at_least(x, splat(-87))); });
    case VectorOp::kLog1p: return ranged<float, 0, kLarge, log1p>([](auto tag, auto x) { return hn::Log1p(tag, x); });
    case VectorOp::kSin: return ranged<float, -39000, 39000, sin>([](auto tag, auto x) { return hn::Sin(tag, x); });
    case VectorOp::kCos: return ranged<float, -39000, 39000, cos>([](auto tag, auto x) { return hn::Cos(tag, x); });
    case VectorOp::kAtan: return ranged<float, -kLarge, kLarge, atan>([](auto tag, auto x) { return hn::Atan(tag, x); });
    case VectorOp::kPow: return loop<float>([](float a, float b) { return powf(a, b); });
    case VectorOp::kFloorDivide: return divide_floats<float, VectorOp::kFloorDivide>;
    case VectorOp::kRemainder: return divide_floats<float, VectorOp::kRemainder>;
    default: return comparison_loop<float>(op);
  }
}

MapLoop double_loop(VectorOp op) {
  switch (op) {
    case VectorOp::kAbs: return loop<double>([](double x) { return fabs(x); });
    case VectorOp::kDivide: return loop<double>([](double a, double b) { return a / b; });
    case VectorOp::kExp: return ranged<double, -700, 700, ::exp>([](auto tag, auto x) { return hn::Exp(tag, x); });
    case VectorOp::kTanh: return ranged<double, -300, 300, ::tanh>([](auto tag, auto x) { return hn::Tanh(tag, x); });
    case VectorOp::kFloorDivide: return divide_floats<double, VectorOp::kFloorDivide>;
    case VectorOp::kRemainder: return divide_floats<double, VectorOp::kRemainder>;
    default: return arithmetic_loop<double>(op);
  }
}

MapLoop map_loop(VectorOp op, Element type) {
  switch (type) {
    case Element::kBool: return bool_loop(op);
    case Element::kUInt8: return arithmetic_loop<uint8_t>(op);
    case Element::kInt32: return integer_loop<int32_t>(op);
    case Element::kInt64: return integer_loop<int64_t>(op);
    case Element::kFloat: return float_loop(op);
    default: return double_loop(op);
  }
}
// clang-format on

// As convert_elements: a float that does not fit becomes the lowest integer.
template <class From, class To>
MapLoop cast_loop_of() {
  return loop<From>([](From x) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      using Whole = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
      constexpr auto kLowest = static_cast<From>(hwy::LimitsMin<Whole>());
      const From above = x > kLowest ? x : kLowest;
      return static_cast<To>(static_cast<Whole>(above < -kLowest ? above : kLowest));
    } else {
      return static_cast<To>(x);
    }
  });
}

MapLoop cast_loop(Element from, Element to) {
  return visit(from, [&]<class From>(From) {
    return visit(to, []<class To>(To) { return cast_loop_of<From, To>(); });
  });
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// Elsewhere Highway 1.0.3 truncates.
bool round_to_halves(const void* source, const void* /*b*/, const void* /*c*/, void* target, int64_t count) {
  const hn::Rebind<hwy::float16_t, Tag> halves;
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto rounded = hn::DemoteTo(halves, load(static_cast<const float*>(source) + i, count - i));
    hwy::float16_t last[kLanes];
    auto* to = static_cast<hwy::float16_t*>(target) + i;
    hn::StoreU(rounded, halves, i + kLanes <= count ? to : last);
    if (i + kLanes > count) __builtin_memcpy(to, last, (count - i) * sizeof(*to));
  }
  return true;
}
#else
constexpr MapLoop round_to_halves = nullptr;  // NOLINT(readability-identifier-naming)
#endif

// True for a NaN, unless the leader is one too.
template <bool kLargest, class T>
OARLOCK_INLINE bool beats(T x, T leader) {
  return (int{!(kLargest ? x <= leader : x >= leader)} & int{!is_nan(leader)}) != 0;
}

// Leaders are rare, so most blocks are passed over whole. Nothing beats a NaN.
template <bool kLargest, class T>
int64_t find_extreme(const T* x, int64_t count) {
  using Flag = hwy::MakeUnsigned<T>;
  constexpr int64_t kBlock = 64;
  int64_t best = 0;
  T leader = x[0];
  for (int64_t first = 0; first < count && !is_nan(leader); first += kBlock) {
    if (first > 0 && first + kBlock <= count) {
      Flag beaten = 0;
      _Pragma("omp simd reduction(|:beaten)") for (int64_t i = 0; i < kBlock; ++i) beaten |=
          (kLargest ? x[first + i] <= leader : x[first + i] >= leader) ? Flag{0} : Flag{1};
      if (beaten == 0) continue;
    }
    for (int64_t i = first; i < lesser(first + kBlock, count); ++i) {
      if (__builtin_expect(beats<kLargest>(x[i], leader), false)) leader = x[best = i];
    }
  }
  return best;
}

template <bool kLargest, class T>
void find_extremes_of(const T* x, int64_t stride, int64_t rows, int64_t columns, int64_t* out) {
  if (stride == 1) {
    *out = find_extreme<kLargest>(x, rows);
    return;
  }
  constexpr int64_t kBlock = 512;
  for (int64_t first = 0; first < columns; first += kBlock, x += kBlock, out += kBlock) {
    const int64_t count = lesser(kBlock, columns - first);
    T leaders[kBlock];
    __builtin_memcpy(leaders, x, count * sizeof(T));
    __builtin_memset(out, 0, count * sizeof(int64_t));
    for (int64_t row = 1; row < rows; ++row) {
      OARLOCK_VECTORISE for (int64_t j = 0; j < count; ++j) {
        const T value = x[row * stride + j];
        const T leader = leaders[j];
        const int64_t mask = beats<kLargest>(value, leader) ? -1 : 0;
        out[j] ^= (out[j] ^ row) & mask;
        leaders[j] = mask != 0 ? value : leader;
      }
    }
  }
}

void find_extremes(Element type, bool largest, const void* x, int64_t stride, int64_t rows, int64_t columns,
                   int64_t* out) {
  visit(type, [&]<class T>(T) {
    const auto function = largest ? find_extremes_of<true, Stored<T>> : find_extremes_of<false, Stored<T>>;
    function(static_cast<const Stored<T>*>(x), stride, rows, columns, out);
  });
}

template <class T>
void copy_plane_of(const PlaneCopy& copy) {
  const auto* from = static_cast<const T*>(copy.from);
  auto* to = static_cast<T*>(copy.to);
  const int64_t columns = copy.columns;
  const int64_t step = copy.from_step;
  const int64_t from_row = copy.from_row;
  const int64_t to_row = copy.to_row;
  if (columns <= 4) {
    for (int64_t j = 0, rows = copy.rows; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[i * to_row + j] = from[i * from_row + j * step];
    }
    return;
  }
  for (int64_t rows = copy.rows; rows > 0; --rows, from += from_row, to += to_row) {
    if (step == 1) {
      __builtin_memcpy(to, from, columns * sizeof(T));
    } else if (step == 0) {
      const T repeated = *from;
      OARLOCK_VECTORISE for (int64_t j = 0; j < columns; ++j) to[j] = repeated;
    } else if (step == -1) {
      OARLOCK_VECTORISE for (int64_t j = 0; j < columns; ++j) to[j] = from[-j];
    } else {
      for (int64_t j = 0; j < columns; ++j) to[j] = from[j * step];
    }
  }
}

void copy_plane(const PlaneCopy& copy) {
  struct Sixteen {
    uint64_t low, high;
  };
  switch (copy.element_size) {
    // clang-format off
    case 1: return copy_plane_of<uint8_t>(copy);
    case 2: return copy_plane_of<uint16_t>(copy);
    case 4: return copy_plane_of<uint32_t>(copy);
    case 8: return copy_plane_of<uint64_t>(copy);
    default: return copy_plane_of<Sixteen>(copy);
      // clang-format on
  }
}

void multiply_doubles(const double* a, int64_t rows, int64_t depth, const double* panel, int64_t columns,
                      double* c, int64_t c_stride) {
  const hn::ScalableTag<double> tag;
  constexpr int64_t kWidth = HWY_LANES(double);
  constexpr int kRows = 4;
  constexpr int kVectors = kHas32Registers ? 4 : 2;
  for (int64_t row = 0; row < rows; row += kRows) {
    for (int64_t column = 0; column < columns; column += kVectors * kWidth) {
      const double* lines[kRows];
      hn::Vec<decltype(tag)> sums[kRows][kVectors];
      OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
        lines[i] = a + lesser(row + i, rows - 1) * depth;
        OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(tag);
      }
      for (int64_t k = 0; k < depth; ++k) {
        OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
          const auto b = hn::LoadU(tag, panel + k * kDoublePanel + column + j * kWidth);
          OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
            sums[i][j] = hn::MulAdd(hn::Set(tag, lines[i][k]), b, sums[i][j]);
          }
        }
      }
      double tile[kRows][kVectors * kWidth];
      OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
        OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[i][j], tag, tile[i] + j * kWidth);
      }
      for (int64_t i = 0; i < lesser(kRows, rows - row); ++i) {
        __builtin_memcpy(c + (row + i) * c_stride + column, tile[i],
                         lesser(kVectors * kWidth, columns - column) * sizeof(double));
      }
    }
  }
}

// NOLINTEND(misc-redundant-expression)

}  // namespace

void add_any_type(Kernels& kernels) {
  kernels.map_loop = map_loop;
  kernels.cast_loop = cast_loop;
  kernels.round_to_halves = round_to_halves;
  kernels.find_extremes = find_extremes;
  kernels.copy_plane = copy_plane;
  kernels.multiply_doubles = multiply_doubles;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
