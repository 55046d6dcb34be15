// Losses that compare two tensors element by element or sample by sample.
#include "operators/math/common.h"

namespace oarlock {
namespace {

// The input `name` in the shape of `like`, which has as many elements.
Value matching(const Op& op, std::string_view name, const Value& like) {
  const Value value = op.input(name);
  require(value.size() == like.size(), "the input {} is {}, which does not match {}", name, value, like);
  return reshape(value, like.shape());
}

// -label log(sigmoid(x)) - (1 - label) log(1 - sigmoid(x))
Value logistic_loss(const Value& x, const Value& label) { return relu(x) - x * label + log1p(exp(-abs(x))); }

// x^2 / 2 within `delta` of zero, and its tangents beyond.
Value huber(const Value& x, double delta) {
  return where(abs(x) <= delta, square(x) * 0.5, (abs(x) - delta / 2) * delta);
}

// [N, 1]
Value sum_each_sample(const Value& x) { return sum(to_matrix(x, 1), {1}, true); }

Value binary_cross_entropy(const Op& op) {
  constexpr double kLowestLog = -100;
  const Value x = op.input("x");
  const Value label = matching(op, "label", x);
  return (label - 1) * maximum(log(1 - x), kLowestLog) - label * maximum(log(x), kLowestLog);
}

Value log_loss(const Op& op) {
  const Value x = op.input("x");
  const Value label = matching(op, "label", x);
  const double epsilon = op.number("epsilon");
  return (label - 1) * log(1 - x + epsilon) - label * log(x + epsilon);
}

// Before 3.0 the weight left out the part of softplus(-x) that is linear in x.
Value weighted_logistic_loss(const Op& op, const Value& x, const Value& label) {
  const Value weighed = math::written_before(op, 3000000) ? math::softplus(-abs(x)) : math::softplus(-x);
  return logistic_loss(x, label) + (matching(op, "pos_weight", x) - 1) * weighed;
}

Value sigmoid_cross_entropy(const Op& op) {
  const Value x = op.input("x");
  const Value label = matching(op, "label", x);
  const Value counted = not_equal(cast(label, DType::kInt32), op.integer("ignore_index", -100));
  const Value each =
      op.has_input("pos_weight") ? weighted_logistic_loss(op, x, label) : logistic_loss(x, label);
  const Value loss = where(counted, each, 0);
  return op.flag("normalize") ? loss / maximum(math::sum_all(cast(counted, x.dtype())), 1) : loss;
}

// A label holds a click and perhaps a teacher's score s in [0, 1): -2 and -1 are no click and a click without
// a teacher, and s and s + 1 the same with one.
Value teacher_student_loss(const Op& op) {
  const Value x = op.input("x");
  const Value label = matching(op, "label", x);
  const Value click = cast(where(label < 0, label >= -1, label >= 1), x.dtype());
  return logistic_loss(x, click) + where(label < 0, 0, logistic_loss(x, label - click));
}

Value rank_loss(const Op& op) {
  const Value label = op.input("label");
  return logistic_loss(matching(op, "left", label) - matching(op, "right", label), label);
}

Results margin_rank_loss(const Op& op) {
  const Value label = op.input("label");
  const Value loss =
      relu(op.number("margin", 0) - label * (matching(op, "x1", label) - matching(op, "x2", label)));
  return {loss, cast(loss > 0, loss.dtype())};
}

// x times its label, once labels of 0 and 1 are made -1 and 1.
Value agreement(const Op& op) {
  const Value x = op.input("x");
  return x * (matching(op, "label", x) * 2 - 1);
}

Results modified_huber_loss(const Op& op) {
  const Value margin = agreement(op);
  return {where(margin < -1, margin * -4, square(relu(1 - margin))), margin};
}

Results huber_loss(const Op& op) {
  const Value x = op.input("x");
  const Value residual = matching(op, "y", x) - x;
  return {huber(residual, op.number("delta")), residual};
}

Results smooth_l1_loss(const Op& op) {
  const Value x = op.input("x");
  const bool weighted = op.has_input("InsideWeight") && op.has_input("OutsideWeight");
  const auto weigh = [&](const Value& y, std::string_view name) {
    return weighted ? y * matching(op, name, x) : y;
  };
  const Value difference = weigh(x - matching(op, "y", x), "InsideWeight");
  const double sigma = op.number("sigma", 1);
  const Value losses = huber(difference, 1 / (sigma * sigma)) * (sigma * sigma);
  return {sum_each_sample(weigh(losses, "OutsideWeight")), difference};
}

Results squared_l2_distance(const Op& op) {
  const Value difference = to_matrix(op.input("x"), 1) - to_matrix(op.input("y"), 1);
  return {sum_each_sample(square(difference)), difference};
}

Value kl_divergence(const Op& op) {
  enum Reduction : uint8_t { kMean, kSum, kBatchMean, kNone };
  const int reduction = op.choice("reduction", {"mean", "sum", "batchmean", "none"});
  const Value x = op.input("x");
  const Value target = matching(op, "target", x);
  Value loss =
      op.flag("log_target") ? exp(target) * (target - x) : where(target <= 0, 0, target * (log(target) - x));
  if (reduction == kNone) return loss;
  const Dim count = reduction == kMean ? x.size() : reduction == kSum ? 1 : math::at_least_1d(x).dim(0);
  return math::scalar_as_declared(op, math::sum_all(loss) / count);
}

Value identity_loss(const Op& op) {
  enum Reduction : uint8_t { kSum, kMean, kNone };
  const int64_t reduction = op.integer("reduction", kMean);
  require(reduction >= kSum && reduction <= kNone, "reduction={} is not 0, 1 or 2", reduction);
  const Value x = op.input("x");
  const Combine combine = reduction == kSum ? Combine::kSum : Combine::kMean;
  return reduction == kNone ? x : math::scalar_as_declared(op, reduce(x, combine, all_axes(x)));
}

// The flow of solution procedure: the mean product of each channel of x with each of y.
Value fsp(const Op& op) {
  const Value x = flatten(op.input("x"), 2, 3);
  return matmul(x, flatten(op.input("y"), 2, 3), false, true) / x.dim(2);
}

}  // namespace

void add_loss_operators(OperatorTable& table) {
  table.add("bce_loss", "x label -> out", binary_cross_entropy);
  table.add("log_loss", "x|Predicted label|Labels -> loss", log_loss);
  table.add("sigmoid_cross_entropy_with_logits", "x label pos_weight -> out", sigmoid_cross_entropy);
  table.add("teacher_student_sigmoid_loss>", "x label -> y", teacher_student_loss);
  table.add("rank_loss>", "label left right -> out", rank_loss);
  table.add("margin_rank_loss>", "x1 x2 label -> out activated", margin_rank_loss);
  table.add("hinge_loss", "x|Logits label|Labels -> loss",
            [](const Op& op) { return relu(1 - agreement(op)); });
  table.add("modified_huber_loss>", "x label|Y -> out IntermediateVal", modified_huber_loss);
  table.add("huber_loss", "x y -> out residual", huber_loss);
  table.add("smooth_l1_loss>", "x y -> out diff", smooth_l1_loss);
  table.add("squared_l2_distance>", "x y -> out sub_result", squared_l2_distance);
  table.add("kldiv_loss", "x target -> out|Loss", kl_divergence);
  table.add("identity_loss", "x -> out", identity_loss);
  table.add("fsp>", "x y -> out", fsp);
}

}  // namespace oarlock
