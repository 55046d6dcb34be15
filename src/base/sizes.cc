#include "base/sizes.h"

#include <algorithm>

namespace oarlock {

int64_t element_count(std::span<const int64_t> shape) {
  // No machine holds so many, and element sizes and rounding then cannot overflow. The other extents of an
  // empty tensor count too, since strides multiply them.
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", Shape(shape.begin(), shape.end()));
    empty |= extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMaxElements)
      fail("the extents of the shape {} multiply to more than 2^48", Shape(shape.begin(), shape.end()));
  }
  return empty ? 0 : count;
}

Shape contiguous_strides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

AxisSplit split_at_axis(std::span<const int64_t> shape, int axis) {
  return {element_count(shape.first(axis)), shape[axis], element_count(shape.subspan(axis + 1))};
}

int normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace oarlock
