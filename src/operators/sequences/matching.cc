// Text matching on pictures of varying size. A batch is a column of values whose LoD separates the samples;
// each is [channels,height,width], with the lengths of a pair of sequences as its height and width.
#include "operators/sequences/lod.h"
#include "operators/sequences/loops.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// The rows of each sequence of an input.
Values each_sequence(const Value& rows, const Op& op, std::string_view name) {
  const Shape offsets = row_offsets(sequences_of(op, name).lod, 0);
  Values sequences;
  for (size_t i = 0; i + 1 < offsets.size(); ++i)
    sequences.push_back(slice(rows, 0, offsets[i], offsets[i + 1]));
  return sequences;
}

// The samples of the input x, sized by the LoDs of the inputs row and column.
Values pictures_of(const Op& op, int64_t channels) {
  Values pictures = each_sequence(op.input("x"), op, "x");
  const Values rows = each_sequence(op.input("row"), op, "row");
  const Values columns = each_sequence(op.input("column"), op, "column");
  require(channels >= 1, "the number of channels, {}, is not positive", channels);
  require(rows.size() == pictures.size() && columns.size() == pictures.size(),
          "there are {} samples, but {} heights and {} widths", pictures.size(), rows.size(), columns.size());
  for (size_t i = 0; i < pictures.size(); ++i) {
    pictures[i] = reshape(pictures[i], {channels, rows[i].dim(0), columns[i].dim(0)});
  }
  return pictures;
}

Operand as_batch(Values pictures) {
  Dims offsets{0};
  for (Value& picture : pictures) {
    offsets.push_back(offsets.back() + picture.size());
    picture = reshape(picture, {picture.size(), 1});
  }
  return with_lod(concat(pictures, 0), {from_dims(offsets)});
}

// Channel t of a sample is x W[:,t,:] y^T.
Operand match_matrix_tensor(const Op& op) {
  const Value x = op.input("x");
  const Value weight = op.input("w");
  require(x.rank() == 2 && weight.rank() == 3 && weight.dim(1) == op.integer("dim_t", 1),
          "{} and the weight {} are not [rows,D] and [D,dim_t,D]", x, weight);
  const Value projected = reshape(matmul(x, to_matrix(weight, 1)), {x.dim(0), weight.dim(1), weight.dim(2)});
  Values pictures = each_sequence(constant(tensor_of(projected)), op, "x");
  const Values others = each_sequence(op.input("y"), op, "y");
  require(others.size() == pictures.size(), "x has {} sequences and y has {}", pictures.size(),
          others.size());
  for (size_t i = 0; i < pictures.size(); ++i)
    pictures[i] = matmul(swap_axes(pictures[i], 0, 1), others[i], false, true);
  return as_batch(pictures);
}

// A convolution whose window is centred on every stride-th position.
Operand var_conv_2d(const Op& op) {
  const Shape shape{op.integer("output_channel", 1), op.integer("input_channel", 1),
                    op.integer("kernel_h", 1), op.integer("kernel_w", 1)};
  const Value filter = reshape(op.input("w"), to_dims(shape));
  const auto centred = [](int64_t size, int64_t stride) {
    return WindowAxis{.stride = stride, .before = size / 2, .after = (size - 1) / 2};
  };
  const Window window{centred(shape[2], op.integer("stride_h", 1)),
                      centred(shape[3], op.integer("stride_w", 1))};
  Values pictures = pictures_of(op, shape[1]);
  for (Value& picture : pictures) {
    if (picture.size() > 0)
      picture = channels_first(conv(channels_last(unsqueeze(picture, 0)), filter, window, 1));
  }
  return as_batch(pictures);
}

// For each row, channel and k: the sum of the k largest values, or of all if there are fewer, divided by k.
Operand sequence_topk_avg_pooling(const Op& op) {
  const Shape counts = op.integers("topks");
  require(!counts.empty() && std::ranges::min(counts) >= 1, "topks={} must be positive counts", counts);
  const Value ks = constant(Tensor::of(counts));
  Values pictures = pictures_of(op, op.integer("channel_num"));
  for (Value& picture : pictures) {
    const Dim kept = min(std::ranges::max(counts), picture.dim(2));
    const Value totals = scan(pad(top_k(real(picture), 2, kept, true).values, 2, 1, 0), Combine::kSum, 2);
    picture = to_matrix(swap_axes(gather(totals, minimum(ks, kept), 2) / cast(ks, picture.dtype()), 0, 1), 1);
  }
  return with_lod(concat(pictures, 0), {op.lod("row").front()});
}

}  // namespace

void add_matching_operators(OperatorTable& table) {
  table.add("match_matrix_tensor", "x y w -> out", match_matrix_tensor, Evaluation::kEager);
  table.add("var_conv_2d>", "x row column w -> out", var_conv_2d, Evaluation::kEager);
  table.add("sequence_topk_avg_pooling>", "x row column -> out", sequence_topk_avg_pooling,
            Evaluation::kEager);
}

}  // namespace oarlock
