// Elementwise functions, a block of elements at a time.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backends/reference/loops.h"
#include "base/strided_copy.h"
#include "graph/strided.h"

namespace oarlock::reference {
namespace {

constexpr int64_t kBlock = 256;

// Results replace the first operand. A comparison gives 0 or 1.
template <class T>
struct Block {
  T* a;
  const T* b;
  const T* c;
  int64_t count;

  template <class Function>
  bool apply(const Function& function) const {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_invocable_v<Function, T>) {
        a[i] = T(function(a[i]));
      } else {
        a[i] = T(function(a[i], b[i]));
      }
    }
    return true;
  }
};

// Each of these returns false for a function that is not its own.

template <class T>
bool apply_common(ScalarOp op, const Block<T>& block) {
  switch (op) {
    case ScalarOp::kAdd:
      return block.apply([](T a, T b) { return combined(Combine::kSum, a, b); });
    case ScalarOp::kMultiply:
      return block.apply([](T a, T b) { return combined(Combine::kProduct, a, b); });
    case ScalarOp::kMax:
      return block.apply([](T a, T b) { return combined(Combine::kMax, a, b); });
    case ScalarOp::kMin:
      return block.apply([](T a, T b) { return combined(Combine::kMin, a, b); });
    case ScalarOp::kEqual:
      return block.apply([](T a, T b) { return a == b; });
    case ScalarOp::kSelect:
      for (int64_t i = 0; i < block.count; ++i) block.a[i] = block.a[i] != T{} ? block.b[i] : block.c[i];
      return true;
    default:
      return false;
  }
}

template <class T>
bool apply_ordering(ScalarOp op, const Block<T>& block) {
  if (op == ScalarOp::kLess) return block.apply([](T a, T b) { return a < b; });
  return op == ScalarOp::kLessEqual && block.apply([](T a, T b) { return a <= b; });
}

template <class T>
bool apply_analytic(ScalarOp op, const Block<T>& block) {
  switch (op) {
    // clang-format off
    case ScalarOp::kNegate: return block.apply([](T x) { return -x; });
    case ScalarOp::kAbs: return block.apply([](T x) { return std::abs(x); });
    case ScalarOp::kSqrt: return block.apply([](T x) { return std::sqrt(x); });
    case ScalarOp::kExp: return block.apply([](T x) { return std::exp(x); });
    case ScalarOp::kLog: return block.apply([](T x) { return std::log(x); });
    case ScalarOp::kSin: return block.apply([](T x) { return std::sin(x); });
    case ScalarOp::kCos: return block.apply([](T x) { return std::cos(x); });
    case ScalarOp::kTan: return block.apply([](T x) { return std::tan(x); });
    case ScalarOp::kAsin: return block.apply([](T x) { return std::asin(x); });
    case ScalarOp::kAcos: return block.apply([](T x) { return std::acos(x); });
    case ScalarOp::kAtan: return block.apply([](T x) { return std::atan(x); });
    case ScalarOp::kSinh: return block.apply([](T x) { return std::sinh(x); });
    case ScalarOp::kCosh: return block.apply([](T x) { return std::cosh(x); });
    case ScalarOp::kTanh: return block.apply([](T x) { return std::tanh(x); });
    case ScalarOp::kAsinh: return block.apply([](T x) { return std::asinh(x); });
    case ScalarOp::kAcosh: return block.apply([](T x) { return std::acosh(x); });
    case ScalarOp::kAtanh: return block.apply([](T x) { return std::atanh(x); });
    case ScalarOp::kSubtract: return block.apply([](T a, T b) { return a - b; });
    case ScalarOp::kDivide: return block.apply([](T a, T b) { return a / b; });
    case ScalarOp::kPow: return block.apply([](T a, T b) { return b == T{} ? T{1} : std::pow(a, b); });
    default: return false;
      // clang-format on
  }
}

double float_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double float_floor_divide(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

bool apply(ScalarOp op, const Block<double>& block) {
  switch (op) {
    // clang-format off
    case ScalarOp::kFloor: return block.apply([](double x) { return std::floor(x); });
    case ScalarOp::kCeil: return block.apply([](double x) { return std::ceil(x); });
    case ScalarOp::kTrunc: return block.apply([](double x) { return std::trunc(x); });
    case ScalarOp::kRoundEven: return block.apply([](double x) { return std::nearbyint(x); });
    case ScalarOp::kRoundAway: return block.apply([](double x) { return std::round(x); });
    case ScalarOp::kExpm1: return block.apply([](double x) { return std::expm1(x); });
    case ScalarOp::kLog1p: return block.apply([](double x) { return std::log1p(x); });
    case ScalarOp::kErf: return block.apply([](double x) { return std::erf(x); });
    case ScalarOp::kSigmoid: return block.apply([](double x) { return 1 / (1 + std::exp(-x)); });
    case ScalarOp::kHardSwish: return block.apply([](double x) { return x * std::clamp(x + 3, 0., 6.) / 6; });
    case ScalarOp::kGelu: return block.apply([](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
    case ScalarOp::kFloorDivide: return block.apply(float_floor_divide);
    case ScalarOp::kRemainder: return block.apply(float_remainder);
    case ScalarOp::kAtan2: return block.apply([](double a, double b) { return std::atan2(a, b); });
    case ScalarOp::kCopySign: return block.apply([](double a, double b) { return std::copysign(a, b); });
    case ScalarOp::kLeaky: return block.apply([](double x, double slope) { return x < 0 ? x * slope : x; });
    default: return apply_common(op, block) || apply_ordering(op, block) || apply_analytic(op, block);
      // clang-format on
  }
}

// std::abs guards against overflow, at ten times the cost.
double magnitude(Complex x) {
  const double square = x.real() * x.real() + x.imag() * x.imag();
  return std::isnormal(square) ? std::sqrt(square) : std::abs(x);
}

bool apply(ScalarOp op, const Block<Complex>& block) {
  if (op == ScalarOp::kAbs) return block.apply(magnitude);
  if (op == ScalarOp::kReal) return block.apply([](Complex x) { return x.real(); });
  if (op == ScalarOp::kImag) return block.apply([](Complex x) { return x.imag(); });
  if (op == ScalarOp::kComplex)
    return block.apply([](Complex a, Complex b) { return Complex(a.real(), b.real()); });
  return apply_common(op, block) || apply_analytic(op, block);
}

int64_t negated(int64_t x) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }

int64_t divisor(int64_t b) {
  require(b != 0, "an integer is divided by zero");
  return b;
}

int64_t integer_remainder(int64_t a, int64_t b) {
  const int64_t rest = divisor(b) == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return static_cast<int64_t>(result);
}

bool apply(ScalarOp op, const Block<int64_t>& block) {
  switch (op) {
    // clang-format off
    case ScalarOp::kNegate: return block.apply(negated);
    case ScalarOp::kAbs: return block.apply([](int64_t x) { return x < 0 ? negated(x) : x; });
    case ScalarOp::kNot: return block.apply([](int64_t x) { return ~x; });
    case ScalarOp::kSubtract: return block.apply([](uint64_t a, uint64_t b) { return a - b; });
    case ScalarOp::kDivide: return block.apply([](int64_t a, int64_t b) { return divisor(b) == -1 ? negated(a) : a / b; });
    case ScalarOp::kFloorDivide: return block.apply([](int64_t a, int64_t b) { return floor_div(a, divisor(b)); });
    case ScalarOp::kRemainder: return block.apply(integer_remainder);
    case ScalarOp::kPow: return block.apply(integer_power);
    case ScalarOp::kAnd: return block.apply([](int64_t a, int64_t b) { return a & b; });
    case ScalarOp::kOr: return block.apply([](int64_t a, int64_t b) { return a | b; });
    case ScalarOp::kXor: return block.apply([](int64_t a, int64_t b) { return a ^ b; });
    case ScalarOp::kShiftLeft: return block.apply([](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; });
    case ScalarOp::kShiftRight: return block.apply([](int64_t a, uint64_t b) { return a >> std::min<uint64_t>(b, 63); });
    default: return apply_common(op, block) || apply_ordering(op, block);
      // clang-format on
  }
}

// The input with the output's shape, unless it is a single element.
Tensor expanded(const Tensor& input, const Shape& shape) {
  if (input.size() == 1 || input.shape() == shape) return input;
  Tensor result(input.dtype(), shape);
  StridedCopy(shape, broadcast_strides(input.shape(), shape.size()), contiguous_strides(shape),
              size_of(input.dtype()))
      .run(input.bytes(), result.bytes());
  return result;
}

template <class T>
void compute_as(ScalarOp op, const Call& call) {
  const Tensor& output = call.outputs[0];
  std::array<Tensor, 3> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) inputs[i] = expanded(call.inputs[i], output.shape());
  const int64_t block_size = std::min(kBlock, output.size());
  std::vector<T> operands(3 * block_size);
  for (int64_t start = 0; start < output.size(); start += kBlock) {
    const int64_t count = std::min(kBlock, output.size() - start);
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const Tensor& input = inputs[i];
      T* operand = &operands[i * block_size];
      if (input.size() == 1) {
        std::fill_n(operand, count, input.item<T>());
      } else {
        convert_elements(input.bytes() + start * size_of(input.dtype()), input.dtype(), operand, kDTypeOf<T>,
                         count);
      }
    }
    const Block<T> block{operands.data(), &operands[block_size], &operands[2 * block_size], count};
    if (op == ScalarOp::kNot && output.dtype() == DType::kBool) {
      block.apply([](T x) { return x == T{}; });
    } else if (!apply(op, block)) {
      unsupported("{} is not defined for {}", op, call.inputs[0].dtype());
    }
    convert_elements(block.a, kDTypeOf<T>, output.bytes() + start * size_of(output.dtype()), output.dtype(),
                     count);
  }
}

}  // namespace

void compute(const core::Map& op, const Call& call) {
  const Tensor& output = call.outputs[0];
  if (op.op == ScalarOp::kCast) return output.assign(call.inputs[0]);
  visit_wide(std::max(output.dtype(), call.inputs.back().dtype()),
             [&]<class T>(T) { compute_as<T>(op.op, call); });
}

}  // namespace oarlock::reference
