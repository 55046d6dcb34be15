// Element types.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace oarlock {

// In order of promotion.
enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

int64_t size_of(DType dtype);

// NumPy's name, which is also Paddle's: "float32".
std::string to_text(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

// From Paddle's VarType numbers (FP32 is 5), and back.
std::optional<DType> dtype_numbered(int64_t number);
int paddle_number(DType dtype);

constexpr bool is_integer(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kInt64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
constexpr bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }

// The half types only store; arithmetic on them is done in float32.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;  // NOLINT(google-explicit-constructor)
  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;  // NOLINT(google-explicit-constructor)
  uint16_t bits;
};

// Calls `visitor(T{})` with the C++ type of `dtype`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    // clang-format off
    case DType::kBool: return visitor(bool{});
    case DType::kUInt8: return visitor(uint8_t{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kFloat16: return visitor(Float16{});
    case DType::kBFloat16: return visitor(BFloat16{});
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: return visitor(double{});
    case DType::kComplex64: return visitor(std::complex<float>{});
    case DType::kComplex128: break;
      // clang-format on
  }
  return visitor(std::complex<double>{});
}

template <class T>
inline constexpr DType kDTypeOf = [] {
  auto dtype = DType::kBool;
  while (!visit_dtype(dtype, []<class U>(U) { return std::is_same_v<std::remove_const_t<T>, U>; })) {
    dtype = static_cast<DType>(static_cast<uint8_t>(dtype) + 1);
  }
  return dtype;
}();

// Converts `count` elements, which need no alignment. Floats truncate toward zero, to int32 on the way to a
// narrower integer; one that does not fit becomes the lowest, as on x86. A complex number loses its imaginary
// part.
void convert_elements(const void* source, DType from, void* target, DType to, int64_t count);

}  // namespace oarlock
