#include "operators/detection/batches.h"

#include <numeric>

#include "operators/offsets.h"

namespace oarlock {
namespace {

void add_up_counts(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const std::vector<int64_t> counts = inputs[0].to_vector<int64_t>();
  auto* offsets = outputs[0].data<int64_t>();
  for (size_t i = 0; i < counts.size(); ++i) {
    require(counts[i] >= 0, "picture {} is said to have {} boxes", i, counts[i]);
    offsets[i + 1] = checked_add(offsets[i], counts[i]);
  }
  const auto rows = inputs[1].item<int64_t>();
  require(offsets[counts.size()] == rows,
          "the pictures' counts of boxes add up to {}, but there are {} boxes", offsets[counts.size()], rows);
}

}  // namespace

Value offsets_from_counts(const Value& counts, Dim rows) {
  require(is_integer(counts.dtype()), "the counts of boxes must be integers, not {}", counts.dtype());
  return host("offsets_from_counts", {counts, scalar(rows, DType::kInt64)},
              TensorType{DType::kInt64, {counts.size() + 1}}, add_up_counts);
}

Value picture_offsets(const Op& op, std::string_view name) {
  const Dim rows = op.input(name).dim(0);
  if (op.has_input("rois_num")) return offsets_from_counts(op.input("rois_num"), rows);
  if (!op.has_input("rois_lod")) return op.offsets(name);
  const Value offsets = flatten(op.input("rois_lod"));
  return offsets_from_counts(slice(offsets, 0, 1, offsets.size()) - slice(offsets, 0, 0, -1), rows);
}

Value picture_of_each_row(const Op& op, std::string_view name, Dim pictures) {
  const Dim rows = op.input(name).dim(0);
  const bool has_offsets = op.has_input("rois_num") || op.has_input("rois_lod") || !op.lod(name).empty();
  if (!has_offsets && (pictures == 1 || rows == 0)) return zeros({rows}, DType::kInt64);
  const Value offsets = picture_offsets(op, name);
  require(offsets.size() - 1 <= pictures, "the input {} is divided among {} pictures, but the batch has {}",
          name, offsets.size() - 1, pictures);
  return owners_of_rows(offsets, rows);
}

LodTensor BatchRows::tensor(DType dtype, bool with_offsets) const {
  return {Tensor::of(numbers_, {offsets_.back(), width_}).converted(dtype),
          with_offsets ? Lod{offsets_} : Lod()};
}

Tensor BatchRows::counts() const {
  std::vector<int64_t> counts(offsets_.size());
  std::adjacent_difference(offsets_.begin(), offsets_.end(), counts.begin());
  counts.erase(counts.begin());
  return Tensor::of(counts).converted(DType::kInt32);
}

}  // namespace oarlock
