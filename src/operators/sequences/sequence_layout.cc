// Operators that regroup, repeat, cut and pad sequences.
#include <numeric>

#include "base/blocks.h"
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

Operand lod_reset(const Op& op) {
  const Value x = op.input("x");
  Values levels = op.has_input("y") ? op.lod("y") : Values();
  if (levels.empty()) {
    if (op.flag("append")) levels = op.lod("x");
    levels.push_back(op.has_input("y") ? flatten(op.input("y")) : from_dims(op.dims("target_lod")));
  }
  levels.back() = checked_offsets(cast(levels.back(), DType::kInt64), x.dim(0));
  return with_lod(x, levels);
}

Value sequence_mask(const Op& op) {
  const Value lengths = op.input("x");
  Dim width = op.dim("max_len", -1);
  if (width < 0) {
    width = lengths.size() == 0 ? 0 : dims_of(reduce(flatten(lengths), Combine::kMax, {0}))[0];
    require(width >= 0, "the longest length, {}, is negative", width);
  }
  return cast(iota(width) < unsqueeze(lengths, -1), op.dtype("out_dtype").value_or(DType::kInt64));
}

// Each row of x, once for each row of the same sequence of y.
Value repeat_rows(const Op& op) {
  const Value x = op.input("x");
  const Value offsets = op.offsets("y");
  require(x.dim(0) == sequence_count(offsets), "{} must have a row for each of the {} sequences of y", x,
          sequence_count(offsets));
  return gather(x, owners_of_rows(offsets, op.input("y").dim(0)));
}

Operand sequence_expand_as(const Op& op) { return with_lod(repeat_rows(op), op.lod("y")); }

Operand sequence_expand(const Op& op) {
  const Values levels = op.lod("y");
  const int64_t last = std::ssize(levels) - 1;
  const int64_t level = op.integer("ref_level", -1) == -1 ? last : op.integer("ref_level");
  require(level >= 0 && level <= last, "y has {} LoD levels, so none is level {}", levels.size(), level);
  if (levels[level].size() <= 1) return op.operand("x");
  if (level == last && op.lod("x").empty()) return repeat_rows(op);

  const LodTensor x = op.lod_tensor("x");
  const Shape repeats = tensor_of(levels[level]).to_vector<int64_t>();
  require(x.lod.size() <= 1, "x has {} LoD levels; it may have one at most", x.lod.size());
  require(item_count(x, 0) + 1 == std::ssize(repeats), "x has {} sequences, but level {} of y has {}",
          item_count(x, 0), level, repeats.size() - 1);
  check_lod({repeats},
            {level == last ? op.input("y").dim(0).pin() : sequence_count(levels[level + 1]).pin()});
  // Each copy takes memory even if it is empty, and y's rows may be empty too.
  constexpr int64_t kBytesAroundCopy = 64;
  require_room(repeats.back(), kBytesAroundCopy);
  Splicer result(x.tensor, x.lod.size());
  for (int64_t i = 0; i + 1 < std::ssize(repeats); ++i) {
    for (int64_t copy = repeats[i]; copy < repeats[i + 1]; ++copy) result.append(x, 0, i, i + 1);
  }
  return result.finish();
}

// For each row of the result, its place among all the inputs' rows. The inputs are their offsets.
void interleave(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  int64_t* next = outputs[0].data<int64_t>();
  for (int64_t i = 0; i + 1 < inputs[0].size(); ++i) {
    int64_t base = 0;
    for (const Tensor& input : inputs) {
      const std::span<const int64_t> offsets = input.elements<int64_t>();
      for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) *next++ = base + row;
      base += offsets.back();
    }
  }
}

Operand sequence_concat(const Op& op) {
  const Value rows = concat(op.inputs("x"), 0);
  const Values offsets = offsets_of_each(op, "x");
  const Value order = host("interleave", offsets, TensorType{DType::kInt64, {rows.dim(0)}}, interleave);
  return with_lod(gather(rows, order), {sum(stack(offsets, 0), {0})});
}

Value sequence_reverse(const Op& op) {
  const Value x = op.input("x");
  const Value offsets = op.offsets("x");
  const Value last_plus_first = slice(offsets, 0, 0, -1) + narrow(offsets, 0, 1, sequence_count(offsets)) - 1;
  return gather(x, gather(last_plus_first, owners_of_rows(offsets, x.dim(0))) - iota(x.dim(0)));
}

Operand sequence_reshape(const Op& op) {
  const Value x = op.input("x");
  const int64_t width = op.integer("new_dim");
  require(x.rank() == 2 && width >= 1, "{} cannot become rows of {}", x, width);
  const auto count_rows = [width](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    std::ranges::transform(inputs[0].elements<int64_t>(), outputs[0].data<int64_t>(), [&](int64_t values) {
      require(values % width == 0, "a sequence ends after {} values, in the middle of a row of {}", values,
              width);
      return values / width;
    });
  };
  const Value ends = op.offsets("x") * x.dim(1);
  return with_lod(reshape(x, {-1, width}), {host("count_rows", {ends}, ends.type(), count_rows)});
}

Operand sequence_slice(const Op& op) {
  const LodTensor x = sequences_of(op, "x");
  const Shape starts = op.tensor("offset").to_vector<int64_t>();
  const Shape lengths = op.tensor("length").to_vector<int64_t>();
  require(x.lod.size() == 1 && std::ssize(starts) == item_count(x, 0) && lengths.size() == starts.size(),
          "{} offsets and {} lengths do not fit the LoD {}", starts.size(), lengths.size(), x.lod);
  Splicer result(x.tensor, 0);
  Shape offsets{0};
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t whole = x.lod[0][i + 1] - x.lod[0][i];
    require(starts[i] >= 0 && lengths[i] >= 0 && lengths[i] <= whole - starts[i],
            "{} rows from row {} are not within a sequence of {}", lengths[i], starts[i], whole);
    const int64_t first = x.lod[0][i] + starts[i];
    result.append(x, 1, first, first + lengths[i]);
    offsets.push_back(result.rows());
  }
  return LodTensor{result.finish().tensor, {offsets}};
}

Operand sequence_erase(const Op& op) {
  LodTensor x = sequences_of(op, "x");
  require(x.tensor.size() == x.tensor.dim(0), "each row of {} must be one token", x.tensor);
  Shape erased = op.integers("tokens", {});
  std::ranges::sort(erased);
  const Shape tokens = x.tensor.to_vector<int64_t>();
  Shape kept;
  int64_t row = 0;
  for (int64_t& offset : x.lod.back()) {
    for (; row < offset; ++row) {
      if (!std::ranges::binary_search(erased, tokens[row])) kept.push_back(tokens[row]);
    }
    offset = std::ssize(kept);
  }
  return LodTensor{Tensor::of(kept, {std::ssize(kept), 1}).converted(x.tensor.dtype()), x.lod};
}

Value sequence_enumerate(const Op& op) {
  const Value x = op.input("x");
  require(x.size() == x.dim(0), "each row of {} must be one token", x);
  const Value filler = full({1}, op.integer("pad_value", 0), x.dtype());
  return context_windows(flatten(x), op.offsets("x"), 0, op.integer("win_size"), filler);
}

// Sequence i of the updates is added to row i of x, in the columns that the ids give.
Value sequence_scatter(const Op& op) {
  const Value x = op.input("x");
  const Value rows = to_matrix(x, 1);
  const Value ids = op.input("ids");
  const Value places =
      flat_indices({owners_of_rows(op.offsets("ids"), ids.dim(0)), flatten(ids)}, rows.shape());
  return reshape(scatter(flatten(x), places, flatten(op.input("updates")), Combine::kSum), x.shape());
}

// For each sequence and step its row, or the one after the last row if the sequence is over.
void find_padded_rows(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const std::span<const int64_t> offsets = inputs[0].elements<int64_t>();
  const int64_t steps = outputs[0].dim(1);
  std::ranges::fill(outputs[0].elements<int64_t>(), offsets.back());
  for (int64_t i = 0; i < outputs[0].dim(0); ++i) {
    const int64_t length = offsets[i + 1] - offsets[i];
    require(length <= steps, "a sequence of {} rows is longer than padded_length={}", length, steps);
    int64_t* rows = outputs[0].data<int64_t>() + i * steps;
    std::iota(rows, rows + length, offsets[i]);
  }
}

Results sequence_pad(const Op& op) {
  const Value x = op.input("x");
  const Value offsets = op.offsets("x");
  const Value lengths = spans_of(offsets).lengths;
  Dim steps = op.dim("padded_length", -1);
  if (steps == -1) steps = dims_of(reduce(pad(lengths, 0, 0, 1), Combine::kMax, {0}))[0];
  require(steps >= 0, "padded_length={} is negative", steps);
  Dims one_row = x.shape();
  one_row[0] = 1;
  const Value filler = cast(op.input("pad_value"), x.dtype());
  const Value padding =
      filler.size() == 1 ? full(one_row, scalar(filler, x.dtype()), x.dtype()) : reshape(filler, one_row);
  const Value rows =
      host("padded_rows", {offsets}, TensorType{DType::kInt64, {lengths.size(), steps}}, find_padded_rows);
  return {with_lod(gather(concat({x, padding}, 0), rows), {}), with_lod(lengths, {})};
}

Operand sequence_unpad(const Op& op) {
  const Tensor x = op.tensor("x");
  require(op.has_input("length"), "the input length is missing");
  const Shape lengths = tensor_of(padded_or_lod_spans(op, "x", "length").lengths).to_vector<int64_t>();
  Shape shape(x.shape().begin() + 1, x.shape().end());
  shape[0] *= x.dim(0);
  if (shape.size() == 1) shape.push_back(1);
  const LodTensor rows{x.reshaped(shape), {}};
  Splicer result(rows.tensor, 0);
  Shape offsets{0};
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    result.append(rows, 0, i * x.dim(1), i * x.dim(1) + lengths[i]);
    offsets.push_back(result.rows());
  }
  return LodTensor{result.finish().tensor, {offsets}};
}

}  // namespace

void add_sequence_layout_operators(OperatorTable& table) {
  table.add("lod_reset", "x y -> out", lod_reset);
  table.add("sequence_mask", "x max_len|MaxLenTensor -> y", sequence_mask);
  table.add("sequence_expand", "x y -> out", sequence_expand);
  table.add("sequence_expand_as>", "x y -> out", sequence_expand_as);
  table.add("sequence_concat>", "x -> out", sequence_concat);
  table.add("sequence_reverse>", "x -> y", sequence_reverse);
  table.add("sequence_reshape>", "x -> out", sequence_reshape);
  table.add("sequence_slice>", "x offset length -> out", sequence_slice, Evaluation::kEager);
  table.add("sequence_erase>", "x -> out", sequence_erase, Evaluation::kEager);
  table.add("sequence_enumerate>", "x -> out", sequence_enumerate);
  table.add("sequence_scatter>", "x ids updates -> out", sequence_scatter);
  table.add("sequence_pad>", "x pad_value -> out length", sequence_pad);
  table.add("sequence_unpad>", "x length -> out", sequence_unpad, Evaluation::kEager);
}

}  // namespace oarlock
