// Normalisation layers, softmax and dropout.
#include "operators/layers/pictures.h"
#include "operators/math/common.h"

namespace oarlock {
namespace {

double epsilon_of(const Op& op) { return op.number("epsilon", 1e-5); }

struct Moments {
  Value mean, variance;
};

// The reduced axes stay, with extent 1.
Moments moments(const Value& x, const Axes& axes) {
  const Value centre = mean(x, axes, true);
  return {centre, mean(square(x - centre), axes, true)};
}

// Applies the per-channel operands `scale` and `bias`, where the operation has them.
Value scale_and_shift(const Op& op, const Layout& layout, Value x) {
  if (op.has_input("scale")) x = x * layout.per_channel(op.input("scale"), x);
  if (op.has_input("bias")) x = x + layout.per_channel(op.input("bias"), x);
  return x;
}

Value affine_channel(const Op& op) { return scale_and_shift(op, Layout(op), op.input("x")); }

// `is_test` is taken to be true, as Paddle's predictor takes it.
Results batch_norm(const Op& op) {
  const Layout layout(op);
  const Value x = op.input("x");
  require(is_float(x.dtype()), "the input must hold floats, not {}", x.dtype());
  const auto parameter = [&](std::string_view name) { return layout.per_channel(op.input(name), x); };
  Moments running{parameter("mean"), parameter("variance")};
  Moments used = running;
  if (op.flag("trainable_statistics") && !op.flag("use_global_stats")) {
    Axes others = all_axes(x);
    others.erase(others.begin() + x.axis(layout.channel_axis()));
    used = moments(x, others);
    const Value kept = op.scalar("momentum", x.dtype(), 0.9);
    running = {running.mean * kept + used.mean * (1 - kept),
               running.variance * kept + used.variance * (1 - kept)};
  }
  const Value inverse_deviation = 1 / sqrt(used.variance + epsilon_of(op));
  const Value scale = op.has_input("scale") ? inverse_deviation * parameter("scale") : inverse_deviation;
  const Value shift = op.has_input("bias") ? parameter("bias") - used.mean * scale : -(used.mean * scale);
  Value y = x * scale + shift;
  if (op.flag("fuse_with_relu")) y = relu(y);
  return {y, flatten(running.mean), flatten(running.variance), flatten(used.mean),
          flatten(inverse_deviation)};
}

// The axes from `begin_norm_axis` on, merged into the last one.
Value normalized_rows(const Op& op, const Value& x) {
  return flatten(x, op.integer("begin_norm_axis", 1), -1);
}

Results layer_normalization(const Op& op) {
  const Value x = op.input("x");
  const Value rows = normalized_rows(op, x);
  const Value y = layer_norm(rows, op.optional_input("scale"), op.optional_input("bias"), epsilon_of(op));
  // Before 2.5 the statistics are flat.
  const Variable* declared = op.declared_output("mean");
  const bool flat = declared != nullptr && declared->shape && declared->shape->size() == 1;
  const auto shaped = [&](const Value& statistic) {
    return flat ? flatten(statistic) : squeeze(statistic, -1);
  };
  const Moments statistics = moments(rows, {-1});
  return {reshape(y, x.shape()), shaped(statistics.mean), shaped(statistics.variance)};
}

Results rms_norm(const Op& op) {
  if (op.number("quant_scale", -1) > 0) unsupported("quant_scale asks for a quantised result");
  Value x = op.input("x");
  if (op.has_input("residual")) x = x + op.input("residual");
  if (op.has_input("bias")) x = x + op.input("bias");
  const Value rows = op.has("begin_norm_axis") ? normalized_rows(op, x) : x;
  const Value inverse = 1 / sqrt(mean(square(rows), {-1}, true) + epsilon_of(op));
  Value y = rows * inverse * flatten(op.input("norm_weight"));
  if (op.has_input("norm_bias")) y = y + flatten(op.input("norm_bias"));
  return {reshape(y, x.shape()), x, squeeze(inverse, -1)};
}

// Of each channel of each picture, with the channels second. Reducing only those axes suits either layout.
Moments channel_moments(const Value& x) {
  require(x.rank() >= 2 && is_float(x.dtype()), "the input must hold floats, in a batch and channels, not {}",
          x);
  const Axes axes = all_axes(x);
  return moments(x, Axes(axes.begin() + 2, axes.end()));
}

// A group's variance is the mean of its channels' own, and of how far each lies from the group's mean.
Results group_norm(const Op& op) {
  const Layout layout(op);
  const Value x = move_axis(op.input("x"), layout.channel_axis(), 1);
  const int64_t groups = op.integer("groups");
  require(groups >= 1 && x.dim(1) % groups == 0, "{} channels do not split into {} groups", x.dim(1), groups);
  const Moments channels = channel_moments(x);
  const Dims grouped{x.dim(0), groups, x.dim(1) / groups};
  const Moments between = moments(reshape(channels.mean, grouped), {2});
  const Value variance = between.variance + mean(reshape(channels.variance, grouped), {2}, true);
  const auto spread = [&](const Value& each) {
    return reshape(broadcast_to(each, grouped), channels.mean.shape());
  };
  const Value y = (x - spread(between.mean)) * spread(1 / sqrt(variance + epsilon_of(op)));
  return {scale_and_shift(op, layout, move_axis(y, 1, layout.channel_axis())), squeeze(between.mean, -1),
          squeeze(variance, -1)};
}

Results instance_norm(const Op& op) {
  const Value x = op.input("x");
  const Moments channels = channel_moments(x);
  const Value inverse_deviation = 1 / sqrt(channels.variance + epsilon_of(op));
  return {scale_and_shift(op, Layout(op), (x - channels.mean) * inverse_deviation), flatten(channels.mean),
          flatten(inverse_deviation)};
}

// Normalises click-through features by their running sums. A slot whose first feature, its count of shows, is
// zero stays zero.
Results data_norm(const Op& op) {
  const Value x = input_with_axes(op, "x", "[N,C]");
  const Layout layout(op);
  const auto parameter = [&](std::string_view name) { return layout.per_channel(op.input(name), x); };
  const Value means = parameter("batch_sum") / parameter("batch_size");
  const Value scales = sqrt(parameter("batch_size") / parameter("batch_square_sum"));
  Value y = (x - means) * scales;
  if (op.flag("enable_scale_and_shift")) y = y * parameter("scale_w") + parameter("bias");
  if (const int64_t slot = op.integer("slot_dim", -1); slot > 0) {
    require(x.dim(1) % slot == 0, "{} features do not split into slots of slot_dim={}", x.dim(1), slot);
    const Dims slots{x.dim(0), x.dim(1) / slot, slot};
    const Value shows = narrow(reshape(x, slots), 2, 0, 1);
    y = reshape(where(abs(shows) < 1e-7, 0, reshape(y, slots)), x.shape());
  }
  return {y, flatten(means), flatten(scales)};
}

// Local response normalisation: x / (k + alpha * the sum of squares over n channels)^beta
Results lrn(const Op& op) {
  const Layout layout(op);
  const Value x = layout.to_core(input_with_axes(op, "x", "[N,C,H,W]"));
  const int64_t size = op.integer("n", 5);
  const WindowAxis window{.size = size, .before = (Dim(size) - 1) / 2, .after = size / 2};
  const Value squares = sum(sliding_windows(square(x), -1, window), {-1});
  const Value base = squares * op.number("alpha", 1e-4) + op.number("k", 2);
  return {layout.from_core(x * pow(base, -op.number("beta", 0.75))), layout.from_core(base)};
}

Results l2_normalize(const Op& op) {
  const Value x = op.input("x");
  const Value length = sqrt(sum(square(x), {op.integer("axis", 1)}, true) + op.number("epsilon", 1e-10));
  return {x / length, length};
}

// The weight over its largest singular value, which power iteration estimates from the vectors u and v.
Value spectral_norm(const Op& op) {
  constexpr int64_t kMaxIterations = 1000;
  const Value weight = op.input("weight");
  const Value matrix = to_matrix(move_axis(weight, op.integer("dim", 0), 0), 1);
  const int64_t iterations = op.integer("power_iters", 1);
  require(iterations >= 0 && iterations <= kMaxIterations, "power_iters={} must be from 0 to {}", iterations,
          kMaxIterations);
  const auto unit = [&](const Value& x) { return x / (sqrt(sum(square(x), {0})) + op.number("eps", 1e-12)); };
  Value u = flatten(op.input("u"));
  Value v = flatten(op.input("v"));
  for (int64_t i = 0; i < iterations; ++i) {
    v = unit(matmul(u, matrix));
    u = unit(matmul(matrix, v));
  }
  return weight / matmul(u, matmul(matrix, v));
}

Value softmax_layer(const Op& op) {
  const Value x = op.input("x");
  return reshape(softmax(math::at_least_1d(x), op.integer("axis", -1)), x.shape());
}

Value log_softmax(const Op& op) {
  constexpr double kLowestLogit = -64;  // Paddle's CPU kernel clamps here.
  const Value x = math::at_least_1d(op.input("x"));
  const Axes axis{op.integer("axis", -1)};
  const Value shifted = maximum(x - reduce(x, Combine::kMax, axis, true), kLowestLogit);
  return reshape(shifted - log(sum(exp(shifted), axis, true)), op.input("x").shape());
}

// `is_test` is taken to be true, as in batch_norm.
Value dropout(const Op& op) {
  Value x = op.input("x");
  const bool downgrades = op.choice("mode", {"downgrade_in_infer", "upscale_in_train"}) == 0;
  if (!downgrades || op.number("p", 0.5) == 0) return x;
  return x * (1 - op.scalar("p", x.dtype(), 0.5));
}

}  // namespace

void add_normalization_operators(OperatorTable& table) {
  table.add("affine_channel", "x scale bias -> out", affine_channel);
  table.add("batch_norm,sync_batch_norm",
            "x mean variance scale bias ; momentum|MomentumTensor -> y mean_out variance_out saved_mean "
            "saved_variance",
            batch_norm);
  table.add("layer_norm", "x scale bias -> y mean variance", layer_normalization);
  table.add("rms_norm>rms_norm,fused_rms_norm_quant",
            "x bias residual norm_weight norm_bias -> out residual_out inv_var", rms_norm);
  table.add("group_norm", "x scale bias -> y mean variance", group_norm);
  table.add("instance_norm", "x scale bias -> y saved_mean saved_variance", instance_norm);
  table.add("data_norm>", "x -> y means scales", data_norm);
  table.add("lrn", "x -> out mid_out", lrn);
  table.add("norm", "x -> out norm", l2_normalize);
  table.add("spectral_norm", "weight u v -> out", spectral_norm);
  table.add("softmax", "x -> out", softmax_layer);
  table.add("log_softmax", "x -> out", log_softmax);
  table.add("dropout,dropout_nd>dropout", "x seed_tensor p|dropout_prob ; mode|dropout_implementation -> out",
            dropout);
}

}  // namespace oarlock
