// Sequences that share one tensor: what operators work out from their offsets.
#pragma once

#include "operators/offsets.h"

namespace oarlock {

// ---- In a graph. An argument `offsets` has been checked against its tensor, as Op::offsets does.

// As Op::offsets, for a list of inputs that hold equally many sequences.
Values offsets_of_each(const Op& op, std::string_view name);

inline Dim sequence_count(const Value& offsets) { return offsets.size() - 1; }

struct Spans {
  Value starts, lengths;
};
Spans spans_of(const Value& offsets);

// For each row of x, `length` rows of its sequence, beginning `start` rows after it: [rows, length, ...].
// `padding` stands for the rows outside the sequence: either one row for all, or the max(-start, 0) rows
// before a sequence followed by the max(start + length - 1, 0) after it.
Value context_windows(const Value& x, const Value& offsets, int64_t start, int64_t length,
                      const Value& padding);

// Spans of a tensor's first two axes merged, if it is a padded batch with lengths in the input `lengths`;
// otherwise the spans of its LoD.
Spans padded_or_lod_spans(const Op& op, std::string_view name, std::string_view lengths);

// ---- On data, for eager operators.

// The input, whose LoD must exist and fit it.
LodTensor sequences_of(const Op& op, std::string_view name);

// A level of a checked LoD, counted in rows instead of in items of the next level.
std::vector<int64_t> row_offsets(const Lod& lod, size_t level);

// How many items a level has. Below the last level, the items are rows.
int64_t item_count(const LodTensor& tensor, size_t level);

// Builds a tensor from items of others, with the LoD levels that those items have.
class Splicer {
 public:
  // The result has the type and the row shape of `model`, and that many levels.
  Splicer(const Tensor& model, size_t levels);

  // Adds the items [first, end) of a level of `source`, which must outlive the splicer.
  void append(const LodTensor& source, size_t level, int64_t first, int64_t end);

  int64_t rows() const { return shape_[0]; }
  LodTensor finish() const;

 private:
  DType dtype_;
  Shape shape_;
  Lod lod_;
  std::vector<std::span<const std::byte>> pieces_;
};

}  // namespace oarlock
