#include "operators/sequences/lod.h"

namespace oarlock {
namespace {

void find_spans(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const int64_t* offsets = inputs[0].data<int64_t>();
  int64_t* starts = outputs[0].data<int64_t>();
  int64_t* lengths = outputs[1].data<int64_t>();
  for (int64_t i = 0; i < outputs[0].size(); ++i) {
    starts[i] = offsets[i];
    lengths[i] = offsets[i + 1] - offsets[i];
  }
}

void find_padded_spans(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const auto steps = inputs[1].item<int64_t>();
  outputs[1].assign(inputs[0]);
  for (int64_t i = 0; i < outputs[0].size(); ++i) {
    const int64_t length = outputs[1].data<int64_t>()[i];
    require(length >= 0 && length <= steps, "the length {} does not fit sequences padded to {}", length,
            steps);
    outputs[0].data<int64_t>()[i] = i * steps;
  }
}

}  // namespace

Values offsets_of_each(const Op& op, std::string_view name) {
  Values all;
  for (const Operand& each : op.operands(name)) {
    all.push_back(offsets_of(each, name));
    require(all.back().size() == all.front().size(), "the inputs hold {} and {} sequences",
            sequence_count(all.front()), sequence_count(all.back()));
  }
  require(!all.empty(), "the input {} is missing", name);
  return all;
}

Spans spans_of(const Value& offsets) {
  const TensorType list{DType::kInt64, {sequence_count(offsets)}};
  const Values spans = host("sequence_spans", {offsets}, {list, list}, find_spans);
  return {spans[0], spans[1]};
}

Spans padded_or_lod_spans(const Op& op, std::string_view name, std::string_view lengths) {
  if (!op.has_input(lengths)) return spans_of(op.offsets(name));
  const Value x = op.input(name);
  const Value counts = op.input(lengths);
  require(x.rank() >= 2 && counts.size() == x.dim(0), "the lengths {} do not fit the padded batch {}", counts,
          x);
  const TensorType list{DType::kInt64, {x.dim(0)}};
  const Values spans =
      host("padded_spans", {counts, scalar(x.dim(1), DType::kInt64)}, {list, list}, find_padded_spans);
  return {spans[0], spans[1]};
}

Value context_windows(const Value& x, const Value& offsets, int64_t start, int64_t length,
                      const Value& padding) {
  constexpr int64_t kLimit = INT32_MAX;
  require(length >= 1 && length <= kLimit && start >= -kLimit && start <= kLimit,
          "a context of {} rows from row {} is impossible", length, start);
  const int64_t before = std::max<int64_t>(-start, 0);
  const int64_t after = std::max<int64_t>(start + length - 1, 0);
  const bool one_for_all = padding.dim(0) == 1;
  require(one_for_all || padding.dim(0) == before + after, "the padding {} must have {} rows", padding,
          before + after);

  // The padding's rows follow those of x.
  const auto find_rows = [=](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const std::span<const int64_t> bounds = inputs[0].elements<int64_t>();
    const auto padding_row = [&](int64_t overrun) {
      return bounds.back() + (one_for_all ? 0 : before + overrun);
    };
    int64_t* next = outputs[0].data<int64_t>();
    for (size_t i = 0; i + 1 < bounds.size(); ++i) {
      for (int64_t row = bounds[i]; row < bounds[i + 1]; ++row) {
        for (int64_t source = row + start; source < row + start + length; ++source) {
          if (source < bounds[i]) {
            *next++ = padding_row(source - bounds[i]);
          } else {
            *next++ = source < bounds[i + 1] ? source : padding_row(source - bounds[i + 1]);
          }
        }
      }
    }
  };
  const Value rows =
      host("context_rows", {offsets}, TensorType{DType::kInt64, {x.dim(0), length}}, find_rows);
  return gather(concat({x, cast(padding, x.dtype())}, 0), rows);
}

LodTensor sequences_of(const Op& op, std::string_view name) {
  LodTensor tensor = op.lod_tensor(name);
  require_lod(op.operand(name), name);
  check_lod(tensor.lod, tensor.tensor.shape());
  return tensor;
}

std::vector<int64_t> row_offsets(const Lod& lod, size_t level) {
  require(level < lod.size(), "a LoD of {} levels has no level {}", lod.size(), static_cast<int64_t>(level));
  std::vector<int64_t> offsets = lod[level];
  for (const std::vector<int64_t>& lower : std::span(lod).subspan(level + 1)) {
    for (int64_t& offset : offsets) offset = lower[offset];
  }
  return offsets;
}

int64_t item_count(const LodTensor& tensor, size_t level) {
  return level < tensor.lod.size() ? std::ssize(tensor.lod[level]) - 1 : tensor.tensor.dim(0);
}

Splicer::Splicer(const Tensor& model, size_t levels)
    : dtype_(model.dtype()), shape_(model.shape()), lod_(levels, {0}) {
  require(!shape_.empty(), "a tensor without axes has no rows");
  shape_[0] = 0;
}

void Splicer::append(const LodTensor& source, size_t level, int64_t first, int64_t end) {
  const Tensor& tensor = source.tensor;
  require(tensor.defined() && tensor.dtype() == dtype_ && tensor.rank() == std::ssize(shape_) &&
              std::equal(shape_.begin() + 1, shape_.end(), tensor.shape().begin() + 1),
          "the rows of {} cannot join those of {}{}", tensor, dtype_, shape_);
  require(level + lod_.size() == source.lod.size(), "a tensor has {} LoD levels where {} are needed",
          source.lod.size(), level + lod_.size());
  const auto check_range = [&] {
    require(first >= 0 && first <= end && end <= item_count(source, level),
            "the items {} to {} are not among the {} of {}", first, end, item_count(source, level), tensor);
  };
  for (std::vector<int64_t>& joined : lod_) {
    check_range();
    const std::vector<int64_t>& offsets = source.lod[level++];
    for (int64_t i = first; i < end; ++i) {
      require(offsets[i] >= 0 && offsets[i] <= offsets[i + 1], "the offsets {} fall", offsets);
      joined.push_back(checked_add(joined.back(), offsets[i + 1] - offsets[i]));
    }
    first = offsets[first];
    end = offsets[end];
  }
  check_range();
  if (first == end) return;
  const int64_t row_size = tensor.byte_size() / tensor.dim(0);
  pieces_.emplace_back(tensor.bytes() + first * row_size, (end - first) * row_size);
  shape_[0] = checked_add(shape_[0], end - first);
}

LodTensor Splicer::finish() const {
  LodTensor result{Tensor(dtype_, shape_), lod_};
  std::byte* next = result.tensor.bytes();
  for (const std::span<const std::byte> piece : pieces_) next = std::copy(piece.begin(), piece.end(), next);
  return result;
}

}  // namespace oarlock
