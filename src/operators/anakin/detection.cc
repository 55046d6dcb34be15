// Anakin's operators for SSD and its relatives.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "operators/anakin/layer.h"

namespace oarlock {
namespace anakin {
namespace {

std::vector<double> truncated(std::vector<double> sizes) {
  for (double& size : sizes) size = std::trunc(size);
  return sizes;
}

// Caffe puts the box of max_size before those of the other aspect ratios, and Fluid after them.
bool has_caffe_order(const Op& op) {
  const std::string order = join(texts(op, "order"), ",");
  if (order != "MIN,MAX,COM" && order != "MIN,COM,MAX") unsupported("the order [{}] is not supported", order);
  return order == "MIN,MAX,COM";
}

// Gives [1, 2, 4 * boxes]: the boxes, then their variances.
Value prior_box(const Op& op) {
  const Values inputs = operands(op);
  const Dim height = op.dim("img_h", 0), width = op.dim("img_w", 0);
  const Value image =
      height == 0 || width == 0 ? operands(op, 2)[1] : zeros({1, 1, height, width}, DType::kFloat32);
  std::vector<double> variances = op.numbers("variance");
  if (variances.size() == 1) variances = std::vector(4, variances[0]);
  FluidCall call{.inputs = {{"Input", inputs[0]}, {"Image", image}},
                 .attributes = {{"variances", variances},
                                {"clip", integer_attribute(op.integer("is_clip", 0))},
                                {"step_h", real_attribute(op.number("step_h", 0))},
                                {"step_w", real_attribute(op.number("step_w", 0))},
                                {"offset", real_attribute(op.number("offset"))}},
                 .outputs = {"Boxes", "Variances"}};
  if (const std::vector<double> sizes = op.numbers("min_size", {}); !sizes.empty()) {
    call.type = "prior_box";
    call.attributes.insert({{"min_sizes", truncated(sizes)},
                            {"max_sizes", truncated(op.numbers("max_size", {}))},
                            {"aspect_ratios", op.numbers("aspect_ratio", {})},
                            {"flip", integer_attribute(op.integer("is_flip", 0))},
                            {"min_max_aspect_ratios_order", integer_attribute(has_caffe_order(op) ? 1 : 0)}});
  } else {
    if (op.numbers("fixed_ratio", {}).empty()) unsupported("priors without min_size need fixed_ratio");
    call.type = "density_prior_box";
    call.attributes.insert({{"fixed_sizes", op.numbers("fixed_size")},
                            {"fixed_ratios", op.numbers("fixed_ratio")},
                            {"densities", op.integers("density")}});
  }
  const std::vector<Operand> results = call_fluid(call);
  return unsqueeze(stack({flatten(results[0].value), flatten(results[1].value)}, 0), 0);
}

// From offsets [N, P * 4] and priors, to corners [N, P, 4].
Value decode_boxes(const Op& op, const Value& offsets, const Value& priors) {
  enum Code { kCorner, kCenterSize, kCornerSize };
  const Value planes = reshape(priors, {2, -1, 4});
  const Value prior = pick(planes, 0, 0);
  Value shift = reshape(offsets, {offsets.dim(0), prior.dim(0), 4});
  if (!op.flag("variance_encode_in_target")) shift = shift * pick(planes, 0, 1);

  const Value low = narrow(prior, 1, 0, 2), high = narrow(prior, 1, 2, 2), size = high - low;
  const int code = op.choice("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"});
  if (code == kCorner) return prior + shift;
  if (code == kCornerSize) return prior + shift * concat({size, size}, 1);
  const Value centre = (low + high) * 0.5 + narrow(shift, 2, 0, 2) * size;
  const Value half = exp(narrow(shift, 2, 2, 2)) * size * 0.5;
  return concat({centre - half, centre + half}, 2);
}

// The boxes and the scores, in one of the two layouts of Fluid's multiclass_nms.
std::pair<Operand, Operand> candidates(const Op& op) {
  const Values inputs = op.inputs("x");
  require(inputs.size() == 2 || inputs.size() == 3, "it needs 2 or 3 inputs, but it has {}", inputs.size());
  const Dim count = inputs[0].dim(0);
  if (!op.flag("share_location", true)) {
    // The second stage of a detector: a row for each region, with a box for each class.
    const Values lod = op.operands("x")[0].lod.value_or(Values());
    require(!lod.empty(), "without share_location the boxes need a LoD, to say which image has each");
    return {with_lod(reshape(inputs[0], {count, -1, 4}), lod), with_lod(to_matrix(inputs[1], 1), lod)};
  }
  if (inputs.size() == 2) {
    const Value boxes = reshape(inputs[0], {count, -1, 4});
    return {boxes, reshape(inputs[1], {count, -1, boxes.dim(1)})};
  }
  const Value boxes = decode_boxes(op, inputs[0], inputs[2]);
  return {boxes, swap_axes(reshape(inputs[1], {count, boxes.dim(1), -1}), 1, 2)};
}

// Rows of image, label, score and four corners, by image, label and falling score; or one row of -1.
Tensor detection_output(const Op& op) {
  constexpr int64_t kColumns = 7;
  const auto [boxes, scores] = candidates(op);
  const LodTensor found = lod_tensor_of(
      call_fluid({.type = "multiclass_nms",
                  .inputs = {{"BBoxes", boxes}, {"Scores", scores}},
                  .attributes = {{"background_label", integer_attribute(op.integer("background_id"))},
                                 {"score_threshold", real_attribute(op.number("conf_thresh"))},
                                 {"nms_top_k", integer_attribute(op.integer("nms_top_k"))},
                                 {"nms_threshold", real_attribute(op.number("nms_thresh"))},
                                 {"nms_eta", real_attribute(op.number("nms_eta", 1))},
                                 {"keep_top_k", integer_attribute(op.integer("keep_top_k"))},
                                 {"normalized", integer_attribute(1)}}})[0]);
  if (found.tensor.size() < kColumns - 1) return Tensor::of(std::vector(kColumns, -1.f), {1, 1, 1, kColumns});

  using Row = std::array<float, kColumns>;
  Tensor result(DType::kFloat32, {1, 1, found.tensor.dim(0), kColumns});
  std::vector<Row> rows(found.tensor.dim(0));
  const std::vector<int64_t>& offsets = found.lod.at(0);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i][0] = static_cast<float>(std::ranges::upper_bound(offsets, i) - offsets.begin() - 1);
    std::copy_n(found.tensor.data<float>() + i * (kColumns - 1), kColumns - 1, &rows[i][1]);
  }
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return std::tuple(row[0], row[1], -row[2]); });
  float* target = result.data<float>();
  for (const Row& row : rows) target = std::ranges::copy(row, target).out;
  return result;
}

}  // namespace
}  // namespace anakin

void add_anakin_detection_operators(OperatorTable& table) {
  using namespace anakin;
  table.add("anakin:PriorBox", kSignature, prior_box);
  table.add("anakin:DetectionOutput", kSignature, detection_output, Evaluation::kEager);
}

}  // namespace oarlock
