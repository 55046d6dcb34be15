// Shapes, and size arithmetic that cannot overflow.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"

namespace oarlock {

using Shape = std::vector<int64_t>;

// Paddle's own limit is 9; operators split and add axes on the way to the core.
inline constexpr int kMaxRank = 16;

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} does not fit 64 bits", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} x {} does not fit 64 bits", a, b);
  return product;
}

// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// Rounds toward minus infinity. b is not 0.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

// Refuses a negative extent or a product past 2^48.
int64_t element_count(std::span<const int64_t> shape);

// Row-major, in elements.
Shape contiguous_strides(std::span<const int64_t> shape);

// A tensor seen as [outer, extent, inner] around one axis.
struct AxisSplit {
  int64_t outer, extent, inner;
};
AxisSplit split_at_axis(std::span<const int64_t> shape, int axis);

// Counts a negative axis from the end, and refuses one outside the rank.
int normalize_axis(int64_t axis, int64_t rank);

}  // namespace oarlock
