// Losses and metrics that compare scores for several classes with labels.
#include "operators/shapes/common.h"

namespace oarlock {
namespace {

// One label for each sample of `scores`, whose classes lie along an axis.
class Labels {
 public:
  Labels(const Value& labels, const Value& scores, int64_t axis, std::optional<int64_t> ignored) {
    Dims shape = scores.shape();
    shape[scores.axis(axis)] = 1;
    require(labels.size() == product(shape), "the labels {} are not one for each sample of {}", labels,
            scores);
    const Value given = reshape(labels, shape);
    counted_ = ignored ? not_equal(cast(given, DType::kInt64), *ignored) : full(shape, 1, DType::kBool);
    classes_ = checked_indices(zero_if_ignored(given), scores.dim(axis), "label");
    Values indices;
    for (const int64_t each : all_axes(scores)) {
      indices.push_back(each == scores.axis(axis) ? classes_ : iota_along(scores.rank(), each, shape[each]));
    }
    positions_ = flat_indices(indices, scores.shape());
  }

  // These results have the shape of the scores, with one class.
  const Value& classes() const { return classes_; }
  Value pick_from(const Value& scores) const { return gather(flatten(scores), positions_); }
  Value zero_if_ignored(const Value& values) const { return where(counted_, values, 0); }

 private:
  Value counted_, classes_, positions_;
};

Labels labels_of(const Op& op, const Value& scores, int64_t axis) {
  return {op.input("label"), scores, axis, op.integer("ignore_index", -100)};
}

// Paddle's stand-in for an infinite logarithm.
Value finite_log(const Value& x) { return clamp(log(x), -1e20, 1e20); }

// Keeps the axis of classes, with one element.
Value entropy(const Op& op, const Value& probabilities, int64_t axis) {
  if (op.flag("soft_label")) {
    math::require_same_shape(probabilities, op.input("label"));
    return -sum(op.input("label") * finite_log(probabilities), {axis}, true);
  }
  const Labels labels = labels_of(op, probabilities, axis);
  return labels.zero_if_ignored(-finite_log(labels.pick_from(probabilities)));
}

// Labels without the axis of classes give a loss without it.
Results cross_entropy(const Op& op) {
  const Value x = op.input("x");
  const auto shaped = [&](const Value& y) {
    return op.input("label").rank() < x.rank() ? squeeze(y, -1) : y;
  };
  const Value loss = shaped(entropy(op, x, -1));
  if (!op.wants("MatchX")) return loss;
  const Labels labels = labels_of(op, x, -1);
  return {loss, labels.zero_if_ignored(labels.pick_from(x))};
}

Results softmax_cross_entropy(const Op& op) {
  // Paddle counts no logit as further than this below the largest, which bounds the loss.
  constexpr double kWidestGap = 64;
  Value x = op.input("logits");
  const int64_t axis = op.integer("axis", -1);
  if (op.flag("use_softmax", true))
    x = softmax(maximum(x - reduce(x, Combine::kMax, {axis}, true), -kWidestGap), axis);
  return {x, entropy(op, x, axis)};
}

Results negative_log_likelihood(const Op& op) {
  enum Reduction : uint8_t { kMean, kSum, kNone };
  const int reduction = op.choice("reduction", {"mean", "sum", "none"});
  const Value x = op.input("x");
  const Labels labels = labels_of(op, x, 1);
  const Value class_weights = op.has_input("weight") ? op.input("weight") : full({x.dim(1)}, 1, x.dtype());
  require(class_weights.size() == x.dim(1), "the weights {} are not one for each class of {}", class_weights,
          x);
  const Value weights = labels.zero_if_ignored(gather(flatten(class_weights), labels.classes()));
  const Value losses = labels.zero_if_ignored(-labels.pick_from(x)) * weights;
  const Value total = reduction == kNone ? scalar(0, x.dtype()) : math::sum_all(weights);
  Value loss = reduction == kNone ? squeeze(losses, 1) : math::sum_all(losses);
  if (reduction == kMean) loss = loss / where(equal(total, 0), 1, total);
  return {math::scalar_as_declared(op, loss), math::scalar_as_declared(op, total, "total_weight")};
}

// Bayesian personalised ranking: the mean of softplus(other - labelled) over the other classes.
Value bpr_loss(const Op& op) {
  const Value x = op.input("x");
  const Labels labels(op.input("label"), x, -1, std::nullopt);
  const Value losses = math::softplus(x - labels.pick_from(x));
  return sum(where(equal(iota(x.dim(-1)), labels.classes()), 0, losses), {-1}, true) / (x.dim(-1) - 1);
}

// Label 0 is the background, label c belongs to column c - 1, and label -1 is ignored.
Value sigmoid_focal_loss(const Op& op) {
  const Value x = op.input("x");
  const Value label = reshape(op.input("label"), {x.dim(0), 1});
  const double alpha = op.number("alpha", 0.25);
  const double gamma = op.number("gamma", 2);
  const Value p = sigmoid(x);
  const Value positive = pow(1 - p, gamma) * log(maximum(p, std::numeric_limits<float>::min())) * -alpha;
  const Value negative = pow(p, gamma) * math::softplus(x) * (1 - alpha);
  const Value loss = where(equal(label, iota(x.dim(1)) + 1), positive, where(equal(label, -1), 0, negative));
  return loss / maximum(op.scalar("FgNum", x.dtype()), 1);
}

Value label_smooth(const Op& op) {
  const Value x = op.input("x");
  const Value prior = op.has_input("prior_dist") ? reshape(op.input("prior_dist"), {x.dim(-1)})
                                                 : 1 / scalar(x.dim(-1), x.dtype());
  const double epsilon = op.number("epsilon", 0);
  return x * (1 - epsilon) + prior * epsilon;
}

// The share of samples whose label is among their indices.
Results accuracy(const Op& op) {
  const Value indices = op.input("indices");
  require(indices.rank() == 2, "the indices must be a matrix, not {}", indices);
  const Dim samples = indices.dim(0);
  const Value hits = reduce(equal(indices, reshape(op.input("label"), {samples, 1})), Combine::kMax, {1});
  const Value correct = math::sum_all(cast(hits, DType::kInt32));
  return {math::scalar_as_declared(op, math::as_float(correct) / max(samples, 1), "accuracy"),
          math::scalar_as_declared(op, correct, "correct"),
          math::scalar_as_declared(op, scalar(samples, DType::kInt32), "total")};
}

// Each result adds to a list of earlier ones.
Results mean_iou(const Op& op) {
  const Dim classes = op.dim("num_classes");
  const Value predicted = checked_indices(flatten(op.input("Predictions")), classes, "label");
  const Value actual = checked_indices(flatten(op.input("Labels")), classes, "label");
  math::require_same_shape(predicted, actual);
  const auto earlier = [&](std::string_view name, const Dims& shape, DType dtype) {
    Value total = zeros(shape, dtype);
    for (const Value& each : op.inputs(name)) total = total + reshape(cast(each, dtype), shape);
    return total;
  };
  const Value hits = equal(predicted, actual);
  const Value correct = scatter(earlier("InCorrects", {classes}, DType::kInt32), actual, hits, Combine::kSum);
  Value wrong = earlier("InWrongs", {classes}, DType::kInt32);
  for (const Value& side : {predicted, actual}) wrong = scatter(wrong, side, ~hits, Combine::kSum);
  const Value either = math::as_float(correct + wrong);
  const Value iou = math::sum_all(correct / maximum(either, 1)) / math::sum_all(minimum(either, 1));
  return {math::scalar_as_declared(op, earlier("InMeanIou", {}, DType::kFloat32) + iou, "OutMeanIou"), wrong,
          correct};
}

}  // namespace

void add_classification_operators(OperatorTable& table) {
  table.add("cross_entropy,cross_entropy2", "x label -> y MatchX", cross_entropy);
  table.add("softmax_with_cross_entropy>cross_entropy_with_softmax", "logits label -> softmax loss",
            softmax_cross_entropy);
  table.add("nll_loss", "x label weight -> out total_weight", negative_log_likelihood);
  table.add("bpr_loss", "x label -> y", bpr_loss);
  table.add("sigmoid_focal_loss>", "x label FgNum -> out", sigmoid_focal_loss);
  table.add("label_smooth", "x prior_dist -> out", label_smooth);
  table.add("accuracy", "x|Out indices label -> accuracy correct total", accuracy);
  table.add("mean_iou>", "Predictions Labels -> OutMeanIou OutWrong OutCorrect", mean_iou);
}

}  // namespace oarlock
