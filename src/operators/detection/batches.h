// Which picture of a batch each box belongs to.
#pragma once

#include "operators/op.h"

namespace oarlock {

// Offsets from the number of rows in each picture. The run checks that they add up to `rows`.
Value offsets_from_counts(const Value& counts, Dim rows);

// The checked offsets of each picture's rows in the input `name`: from the operand `rois_num`, from Fluid's
// `RoisLod`, or from the input's own LoD.
Value picture_offsets(const Op& op, std::string_view name);

// For each row of the input `name`, an int64 below `pictures`. A single picture needs no offsets.
Value picture_of_each_row(const Op& op, std::string_view name, Dim pictures);

// Rows of numbers that an eager operator collects, picture by picture.
class BatchRows {
 public:
  explicit BatchRows(int64_t width) : width_(width) {}

  void append(std::span<const float> numbers) {
    numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
  }
  void append(float number) { numbers_.push_back(number); }
  void end_picture() { offsets_.push_back(std::ssize(numbers_) / width_); }

  bool empty() const { return numbers_.empty(); }
  const std::vector<int64_t>& offsets() const { return offsets_; }

  // The rows, with the offsets as their LoD or with none.
  LodTensor tensor(DType dtype, bool with_offsets = true) const;

  // The number of rows in each picture, as int32.
  Tensor counts() const;

 private:
  int64_t width_;
  std::vector<float> numbers_;
  std::vector<int64_t> offsets_{0};
};

}  // namespace oarlock
