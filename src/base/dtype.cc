#include "base/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace oarlock {
namespace {

struct Description {
  std::string_view name;
  int64_t size;
  int paddle_number;
};

constexpr std::array<Description, 12> kDescriptions{{
    {"bool", 1, 0},
    {"uint8", 1, 20},
    {"int8", 1, 21},
    {"int16", 2, 1},
    {"int32", 4, 2},
    {"int64", 8, 3},
    {"float16", 2, 4},
    {"bfloat16", 2, 22},
    {"float32", 4, 5},
    {"float64", 8, 6},
    {"complex64", 8, 23},
    {"complex128", 16, 24},
}};

const Description& describe(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)]; }

template <class Predicate>
std::optional<DType> find_dtype(Predicate matches) {
  for (size_t i = 0; i < kDescriptions.size(); ++i) {
    if (matches(kDescriptions[i])) return static_cast<DType>(i);
  }
  return std::nullopt;
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, bool> && is_complex(kDTypeOf<From>)) {
    return value != From{};
  } else if constexpr (is_complex(kDTypeOf<From>) && !is_complex(kDTypeOf<To>)) {
    return convert<To>(value.real());
  } else if constexpr (is_half(kDTypeOf<From>)) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half(kDTypeOf<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (is_complex(kDTypeOf<To>) && !is_complex(kDTypeOf<From>)) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (is_integer(kDTypeOf<To>) && std::is_floating_point_v<From>) {
    using Whole = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr auto kLowest = std::numeric_limits<Whole>::min();
    const bool fits = value >= static_cast<From>(kLowest) && value < -static_cast<From>(kLowest);
    return static_cast<To>(fits ? static_cast<Whole>(value) : kLowest);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void convert_all(const std::byte* source, std::byte* target, int64_t count) {
  if constexpr (is_complex(kDTypeOf<To>) && is_complex(kDTypeOf<From>))
    return convert_all<typename To::value_type, typename From::value_type>(source, target, 2 * count);
  // A stored bool may be any byte.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  for (int64_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, source + i * sizeof(From), sizeof(From));
    const To result = convert<To>(static_cast<From>(value));
    std::memcpy(target + i * sizeof(To), &result, sizeof(To));
  }
}

}  // namespace

int64_t size_of(DType dtype) { return describe(dtype).size; }
std::string to_text(DType dtype) { return std::string(describe(dtype).name); }
int paddle_number(DType dtype) { return describe(dtype).paddle_number; }

std::optional<DType> dtype_named(std::string_view name) {
  return find_dtype([&](const Description& each) { return each.name == name; });
}

std::optional<DType> dtype_numbered(int64_t number) {
  return find_dtype([&](const Description& each) { return each.paddle_number == number; });
}

Float16::Float16(float value) {
  const float magnitude = std::abs(value);
  uint32_t result = 0x7e00;
  if (magnitude >= 65520.f) {
    result = 0x7c00;
  } else if (magnitude < 0x1p-14f) {
    result = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24f));
  } else if (!std::isnan(value)) {
    const uint32_t rebiased = std::bit_cast<uint32_t>(magnitude) - ((127 - 15) << 23);
    result = (rebiased + 0xfff + ((rebiased >> 13) & 1)) >> 13;
  }
  bits = static_cast<uint16_t>(result | (std::signbit(value) ? 0x8000 : 0));
}

Float16::operator float() const {
  const uint32_t rest = bits & 0x7fff;
  const uint32_t rebias = rest >= 0x7c00 ? 255 - 31 : 127 - 15;
  const float magnitude = rest < 0x400 ? static_cast<float>(rest) * 0x1p-24f
                                       : std::bit_cast<float>((rest << 13) + (rebias << 23));
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto word = std::bit_cast<uint32_t>(value);
  bits = static_cast<uint16_t>(std::isnan(value) ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

void convert_elements(const void* source, DType from, void* target, DType to, int64_t count) {
  visit_dtype(from, [&]<class From>(From) {
    visit_dtype(to, [&]<class To>(To) {
      convert_all<To, From>(static_cast<const std::byte*>(source), static_cast<std::byte*>(target), count);
    });
  });
}

}  // namespace oarlock
