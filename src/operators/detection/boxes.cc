// Arithmetic on whole tensors of boxes: coding, clipping, comparing and matching them.
#include "operators/detection/batches.h"
#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// The two halves of a last axis of 4, each an x and a y.
Value first_pair(const Value& boxes) { return narrow(boxes, -1, 0, 2); }
Value second_pair(const Value& boxes) { return narrow(boxes, -1, 2, 2); }

// `pixel` is 1 if a box includes its right and bottom edges, and else 0.
Value size_of_boxes(const Value& boxes, int pixel) { return second_pair(boxes) - first_pair(boxes) + pixel; }

int pixel_of(const Op& op) { return op.flag("box_normalized", true) ? 0 : 1; }

Value decode(const Value& priors, const Value& deltas, int pixel) {
  const Value size = size_of_boxes(priors, pixel);
  const Value centre = first_pair(deltas) * size + (first_pair(priors) + size / 2);
  const Value half = exp(second_pair(deltas)) * size / 2;
  return concat({centre - half, centre + half - pixel}, -1);
}

Value encode(const Value& priors, const Value& boxes, int pixel) {
  const Value size = size_of_boxes(priors, pixel);
  const Value shift = (first_pair(boxes) + second_pair(boxes)) / 2 - (first_pair(priors) + size / 2);
  return concat({shift / size, log(abs(size_of_boxes(boxes, pixel) / size))}, -1);
}

// [M,4] or [1,4]
Value prior_variances(const Op& op, const Value& priors) {
  if (op.has_input("prior_box_var")) {
    Value variances = op.input("prior_box_var");
    if (variances.rank() == 1) return with_axes(unsqueeze(variances, 0), "prior_box_var", "[M,4]");
    require(variances.shape() == priors.shape(), "the variances {} must have the shape of the prior boxes {}",
            variances.shape(), priors.shape());
    return variances;
  }
  const std::vector<double> numbers = op.numbers("variance", {});
  if (numbers.empty()) return full({1, 4}, 1, priors.dtype());
  require(numbers.size() == 4, "variance={} must have 4 numbers", numbers);
  return constant(Tensor::of(numbers, {1, 4}).converted(priors.dtype()));
}

Operand box_coder(const Op& op) {
  const Value priors = input_with_axes(op, "prior_box", "[M,4]");
  const Value variances = prior_variances(op, priors);
  if (op.choice("code_type", {"encode_center_size", "decode_center_size"}) == 0) {
    const Value boxes = unsqueeze(input_with_axes(op, "target_box", "[N,4]"), 1);
    return with_lod(encode(priors, boxes, pixel_of(op)) / variances, op.lod("target_box"));
  }
  // The priors are shared along `axis`.
  const int64_t axis = op.integer("axis", 0);
  require(axis == 0 || axis == 1, "axis={} must be 0 or 1", axis);
  const Value deltas = input_with_axes(op, "target_box", "[N,M,4]");
  require(deltas.dim(1 - axis) == priors.dim(0),
          "with axis={}, the target boxes {} need {} prior boxes, not {}", axis, deltas.shape(),
          deltas.dim(1 - axis), priors.dim(0));
  return with_lod(decode(unsqueeze(priors, axis), deltas * unsqueeze(variances, axis), pixel_of(op)),
                  op.lod(axis == 1 ? "prior_box" : "target_box"));
}

// Cascade R-CNN: each class's box, and that of the best class other than the background.
Results box_decoder_and_assign(const Op& op) {
  const Value priors = input_with_axes(op, "prior_box", "[M,4]");
  const Value scores = input_with_axes(op, "box_score", "[M,C]");
  const Value targets = op.input("target_box");
  const Dim count = priors.dim(0);
  const Dim classes = scores.dim(1);
  require(scores.dim(0) == count && targets.shape() == Dims{count, classes * 4},
          "the prior boxes {}, target boxes {} and scores {} must be [M,4], [M,4C] and [M,C]", priors.shape(),
          targets.shape(), scores.shape());
  const Value deltas =
      reshape(targets, {count, classes, 4}) * narrow(flatten(op.input("prior_box_var")), 0, 0, 4);
  const Value limited =
      concat({first_pair(deltas), minimum(second_pair(deltas), op.number("box_clip", 4.135))}, -1);
  const Value boxes = decode(unsqueeze(priors, 1), limited, 1);
  // The prior takes the background's place, with a score of -1.
  const Value choices = concat({unsqueeze(priors, 1), slice(boxes, 1, 1, classes)}, 1);
  const Value best = arg_reduce(pad(slice(scores, 1, 1, classes), 1, 1, 0, -1), 1, true);
  return {with_lod(to_matrix(boxes, 1), op.lod("target_box")),
          gather(to_matrix(choices, 2), iota(count) * classes + best)};
}

// Clips boxes to their original pictures. A row of `im_info` is a resized picture's height, width and scale.
Value box_clip(const Op& op) {
  const Value boxes = op.input("input");
  require(boxes.rank() >= 2 && boxes.dim(-1) % 4 == 0, "the input {} must be rows of boxes", boxes.shape());
  const Value info = input_with_axes(op, "im_info", "[N,3]");
  const Value sizes = map(ScalarOp::kRoundAway, {flip(narrow(info, 1, 0, 2), 1) / narrow(info, 1, 2, 1)});
  const Value limits = gather(tile(sizes - 1, {1, 2}), picture_of_each_row(op, "input", info.dim(0)));
  const Value rows = reshape(boxes, {boxes.dim(0), to_matrix(boxes, 1).dim(1) / 4, 4});
  return reshape(maximum(minimum(rows, unsqueeze(cast(limits, boxes.dtype()), 1)), 0), boxes.shape());
}

Value iou_similarity(const Op& op) {
  const Value a = unsqueeze(input_with_axes(op, "x", "[N,4]"), 1);
  const Value b = input_with_axes(op, "y", "[M,4]");
  const int pixel = pixel_of(op);
  const auto area = [](const Value& size) { return pick(size, -1, 0) * pick(size, -1, 1); };
  const Value shared =
      area(relu(minimum(second_pair(a), second_pair(b)) - maximum(first_pair(a), first_pair(b)) + pixel));
  return shared / (area(size_of_boxes(a, pixel)) + area(size_of_boxes(b, pixel)) - shared + 1e-10);
}

// Pairs rows with columns, the most similar first. A column that is left over then takes its most similar
// row, if that reaches `leftover_threshold`.
void match_columns(std::span<const double> similarity, std::span<int32_t> rows_matched,
                   double* similarity_matched, std::optional<double> leftover_threshold) {
  struct Pair {
    double similarity;
    int64_t row, column;
  };
  const int64_t columns = std::ssize(rows_matched);
  const int64_t rows = std::ssize(similarity) / columns;
  std::vector<Pair> pairs;
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      const double value = similarity[row * columns + column];
      if (value >= 1e-6) pairs.push_back({value, row, column});
    }
  }
  std::ranges::stable_sort(pairs, std::greater(), &Pair::similarity);
  std::ranges::fill(rows_matched, -1);
  std::vector<bool> taken(rows);
  const auto match = [&](const Pair& pair) {
    if (rows_matched[pair.column] >= 0) return;
    rows_matched[pair.column] = static_cast<int32_t>(pair.row);
    similarity_matched[pair.column] = pair.similarity;
    taken[pair.row] = true;
  };
  for (const Pair& pair : pairs) {
    if (!taken[pair.row]) match(pair);
  }
  for (const Pair& pair : pairs) {
    if (leftover_threshold && pair.similarity >= *leftover_threshold) match(pair);
  }
}

Results bipartite_match(const Op& op) {
  const Value similarity = input_with_axes(op, "dist_mat", "[N,M]");
  const Value offsets =
      op.lod("dist_mat").empty() ? from_dims({0, similarity.dim(0)}) : op.offsets("dist_mat");
  std::optional<double> threshold;
  if (op.choice("match_type", {"bipartite", "per_prediction"}) == 1)
    threshold = op.number("dist_threshold", 0.5);
  const auto compute = [threshold](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const int64_t columns = inputs[0].dim(1);
    const auto* starts = inputs[1].data<int64_t>();
    for (int64_t n = 0; n * columns < outputs[0].size(); ++n) {
      match_columns(
          inputs[0].elements<double>().subspan(starts[n] * columns, (starts[n + 1] - starts[n]) * columns),
          outputs[0].elements<int32_t>().subspan(n * columns, columns),
          outputs[1].data<double>() + n * columns, threshold);
    }
  };
  const Dims shape{offsets.size() - 1, similarity.dim(1)};
  const Values matches = host("bipartite_match", {cast(similarity, DType::kFloat64), offsets},
                              {{DType::kInt32, shape}, {DType::kFloat64, shape}}, compute);
  return {with_lod(matches[0], {}), with_lod(cast(matches[1], similarity.dtype()), {})};
}

// Gives each prediction the row of x that it was matched with, or `mismatch_value`. Matches and the listed
// negatives have a weight of 1.
Results target_assign(const Op& op) {
  const Value x = input_with_axes(op, "x", "[M,P,K]");
  const Value matches = input_with_axes(op, "match_indices", "[N,M]");
  const Value offsets = op.offsets("x");
  const Dim pictures = matches.dim(0);
  const Dim predictions = matches.dim(1);
  require(offsets.size() - 1 == pictures, "x has {} sequences, but there are matches for {} pictures",
          offsets.size() - 1, pictures);
  const Value rows = unsqueeze(narrow(offsets, 0, 0, pictures), 1) + matches;
  // Row 0 of the table is the mismatch.
  const Value table = pad(to_matrix(x, 2), 0, 1, 0, op.number("mismatch_value", 0));
  Value sources = flatten(where(matches >= 0, rows * x.dim(1) + iota(predictions) % x.dim(1) + 1, 0));
  Value weights = cast(flatten(matches >= 0), DType::kFloat32);
  if (op.has_input("neg_indices")) {
    const Value negatives = picture_of_each_row(op, "neg_indices", pictures) * predictions +
                            gather(iota(predictions), flatten(op.input("neg_indices")));
    sources = scatter(sources, negatives, scalar(0, DType::kInt64), Combine::kReplace);
    weights = scatter(weights, negatives, scalar(1, DType::kFloat32), Combine::kReplace);
  }
  return {with_lod(reshape(gather(table, sources), {pictures, predictions, x.dim(2)}), {}),
          with_lod(reshape(weights, {pictures, predictions, 1}), {})};
}

}  // namespace

void add_box_operators(OperatorTable& table) {
  table.add("box_coder", "prior_box prior_box_var target_box -> output_box", box_coder);
  table.add("box_decoder_and_assign>",
            "prior_box prior_box_var target_box box_score -> decode_box output_assign_box",
            box_decoder_and_assign);
  table.add("box_clip", "input im_info -> output", box_clip);
  table.add("iou_similarity>", "x y -> out", iou_similarity);
  table.add("bipartite_match", "dist_mat -> col_to_row_match_indices col_to_row_match_dist", bipartite_match);
  table.add("target_assign>", "x match_indices neg_indices -> out out_weight", target_assign);
}

}  // namespace oarlock
