// Walking and copying strided arrays.
#pragma once

#include <array>
#include <cstddef>

#include "base/sizes.h"

namespace oarlock {

// Removes axes of extent 1 and merges neighbours that every one of `strides` runs through evenly. At least
// one axis is left.
void merge_axes(Shape& shape, std::span<Shape> strides);

// The offset of the element whose row-major position in `shape` is `index`.
inline int64_t strided_offset(int64_t index, std::span<const int64_t> shape, const int64_t* strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 1;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return shape.empty() ? 0 : offset + index * strides[0];
}

// A copy between two strided arrays of one shape, with strides in elements. It is made of rows, the runs
// along the last axis, so that threads can share it.
class StridedCopy {
 public:
  StridedCopy(Shape shape, Shape source_strides, Shape target_strides, int64_t element_size);

  int64_t rows() const { return rows_; }
  void run(const std::byte* source, std::byte* target, int64_t first_row, int64_t end_row) const;
  void run(const std::byte* source, std::byte* target) const { run(source, target, 0, rows_); }

 private:
  template <size_t kElementSize>
  void run_sized(const std::byte* source, std::byte* target, int64_t first_row, int64_t end_row) const;

  Shape shape_;
  std::array<Shape, 2> strides_;
  int64_t element_size_, rows_;
};

}  // namespace oarlock
