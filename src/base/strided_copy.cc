#include "base/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace oarlock {

void merge_axes(Shape& shape, std::span<Shape> strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(strides, [&](const Shape& each) {
                          return each[kept - 1] == each[axis] * shape[axis];
                        });
    if (!merges) ++kept;
    shape[kept - 1] = merges ? shape[kept - 1] * shape[axis] : shape[axis];
    for (Shape& each : strides) each[kept - 1] = each[axis];
  }
  shape.resize(kept);
  for (Shape& each : strides) each.resize(kept);
  if (kept > 0) return;
  shape.push_back(1);
  for (Shape& each : strides) each.push_back(0);
}

StridedCopy::StridedCopy(Shape shape, Shape source_strides, Shape target_strides, int64_t element_size)
    : shape_(std::move(shape)),
      strides_{std::move(source_strides), std::move(target_strides)},
      element_size_(element_size) {
  merge_axes(shape_, strides_);
  rows_ = shape_.back() == 0 ? 0 : element_count(shape_) / shape_.back();
}

template <size_t kElementSize>
void StridedCopy::run_sized(const std::byte* source, std::byte* target, int64_t first_row,
                            int64_t end_row) const {
  const auto outer = std::span(shape_).first(shape_.size() - 1);
  const int64_t length = shape_.back();
  const auto in_bytes = [](int64_t elements) { return elements * static_cast<int64_t>(kElementSize); };
  const int64_t from_step = in_bytes(strides_[0].back());
  const int64_t to_step = in_bytes(strides_[1].back());
  // The divisions that locate a row are paid once for each run along the next axis.
  const size_t next = outer.empty() ? 0 : outer.size() - 1;
  const int64_t run_length = outer.empty() ? 1 : outer.back();
  for (int64_t row = first_row; row < end_row;) {
    const std::byte* from = source + in_bytes(strided_offset(row, outer, strides_[0].data()));
    std::byte* to = target + in_bytes(strided_offset(row, outer, strides_[1].data()));
    const int64_t count = std::min(end_row - row, run_length - row % run_length);
    for (int64_t i = 0; i < count; ++i) {
      const std::byte* from_row = from + i * in_bytes(strides_[0][next]);
      std::byte* to_row = to + i * in_bytes(strides_[1][next]);
      if (from_step == kElementSize && to_step == kElementSize && length > 4) {
        std::memcpy(to_row, from_row, in_bytes(length));
        continue;
      }
      for (int64_t j = 0; j < length; ++j)
        std::memcpy(to_row + j * to_step, from_row + j * from_step, kElementSize);
    }
    row += count;
  }
}

void StridedCopy::run(const std::byte* source, std::byte* target, int64_t first_row, int64_t end_row) const {
  switch (element_size_) {
    case 1:
      return run_sized<1>(source, target, first_row, end_row);
    case 2:
      return run_sized<2>(source, target, first_row, end_row);
    case 4:
      return run_sized<4>(source, target, first_row, end_row);
    case 8:
      return run_sized<8>(source, target, first_row, end_row);
    default:
      return run_sized<16>(source, target, first_row, end_row);
  }
}

}  // namespace oarlock
