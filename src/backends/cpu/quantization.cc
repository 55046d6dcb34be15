#include "backends/cpu/quantization.h"

#include <cmath>

#include "backends/cpu/narrow_layers.h"
#include "graph/graph.h"

namespace oarlock::cpu {
namespace {

// Longer sums could overflow an int32.
constexpr int64_t kMaxDepth = 1 << 16;

// If `value` is op(x, number), makes it x and gives the number.
std::optional<float> peel(Value& value, ScalarOp op) {
  if (!is_map(value, op) || value.dtype() != DType::kFloat32) return std::nullopt;
  const Values inputs = value.node().inputs;
  const std::optional<double> number = scalar_constant(inputs[1]);
  if (!number || !std::isfinite(*number) || !same(inputs[0].shape(), value.shape())) return std::nullopt;
  value = inputs[0];
  return static_cast<float>(*number);
}

Value dequantized(const Value& bytes, float scale) {
  return host("dequantize", {bytes}, TensorType{DType::kFloat32, bytes.shape()}, Dequantize{scale});
}

// Whether quantising `scale` times any result of `first` gives that result again.
bool changes_nothing(const Quantize& first, float scale, const Quantize& second) {
  Quantize bounds = first;
  bounds.factor = 1;
  for (int number = bounds(-128.f); number <= bounds(127.f); ++number) {
    if (second(static_cast<float>(number) * scale) != number) return false;
  }
  return true;
}

Value quantized(Value x, Quantize quantize) {
  if (Value before = x; peel(before, ScalarOp::kMax) == 0 && quantize.factor > 0 && quantize.high >= 0) {
    x = before;
    quantize.low = std::max(quantize.low, 0.f);
  }
  if (const Dequantize* dequantize = host_function<Dequantize>(x.node())) {
    Value bytes = x.node().inputs[0];
    const Quantize* first = host_function<Quantize>(bytes.node());
    if (first != nullptr && changes_nothing(*first, dequantize->scale, quantize)) return bytes;
    // With a node of its own, the pair is one step from int8 to int8.
    x = dequantized(bytes, dequantize->scale);
  }
  return host("quantize", {x}, TensorType{DType::kInt8, x.shape()}, quantize);
}

// clamp(round_even(x * f), low, high) and round_away(clamp(x, low, high) * f) are Paddle's two quantisers.
// Both steps are monotonic, so the clamp may stand on either side of the others.
Value recognise_quantizer(const Value& value) {
  const bool ties_away = is_map(value, ScalarOp::kRoundAway);
  Value x = ties_away ? value.node().inputs[0] : value;
  float factor = ties_away ? peel(x, ScalarOp::kMultiply).value_or(1) : 1;
  const std::optional<float> high = peel(x, ScalarOp::kMin);
  const std::optional<float> low = peel(x, ScalarOp::kMax);
  if (!low || !high || factor <= 0) return {};
  Quantize quantize{factor, *low * factor, *high * factor, ties_away};
  if (!ties_away) {
    if (!is_map(x, ScalarOp::kRoundEven) || *low != std::floor(*low) || *high != std::floor(*high)) return {};
    x = Value(x.node().inputs[0]);
    quantize.factor = peel(x, ScalarOp::kMultiply).value_or(1);
  }
  if (quantize.low <= -128.5f || quantize.low > quantize.high || quantize.high >= 127.5f) return {};
  return dequantized(quantized(x, quantize), 1);
}

Value merge_scales(const Value& value) {
  Value x = value;
  const std::optional<float> scale = peel(x, ScalarOp::kMultiply);
  const Dequantize* inner = scale ? host_function<Dequantize>(x.node()) : nullptr;
  if (inner == nullptr || !std::isfinite(inner->scale * *scale)) return {};
  return dequantized(x.node().inputs[0], inner->scale * *scale);
}

// relu(dequantize(quantize(x))) = dequantize(quantize(relu(x))), which only raises the quantiser's lower
// bound.
Value merge_relu(const Value& value) {
  Value x = value;
  const Dequantize* dequantize = peel(x, ScalarOp::kMax) == 0 ? host_function<Dequantize>(x.node()) : nullptr;
  if (dequantize == nullptr || dequantize->scale < 0) return {};
  const Node& bytes = x.node().inputs[0].node();
  const Quantize* quantize = host_function<Quantize>(bytes);
  if (quantize == nullptr || quantize->factor <= 0 || quantize->high < 0) return {};
  return dequantized(quantized(relu(bytes.inputs[0]), *quantize), dequantize->scale);
}

// view(dequantize(quantize(x))) = dequantize(view(quantize(x))). A view that moves elements goes on past the
// quantiser, since floats move faster.
Value lift_view(const Value& value) {
  const Node& node = value.node();
  if (node.as<core::Reshape>() == nullptr && node.as<core::Strided>() == nullptr) return {};
  const Dequantize* dequantize = host_function<Dequantize>(node.inputs[0].node());
  if (dequantize == nullptr) return {};
  const Value& bytes = node.inputs[0].node().inputs[0];
  const TensorType type{DType::kInt8, value.shape()};
  if (only_reshapes(node) || host_function<Quantize>(bytes.node()) == nullptr)
    return dequantized(make_value(node.op, {bytes}, type), dequantize->scale);
  const Value moved = make_value(node.op, bytes.node().inputs, value.type());
  return dequantized(make_value(bytes.node().op, {moved}, type), dequantize->scale);
}

// A weight of [outputs, ...] as int8 times a step for each output. Models store these in many ways, and all
// have been folded to floats by now, so the steps are found from the values.
struct Grid {
  WeightPtr bytes;  // Null if there is no such grid.
  std::vector<float> steps;
};

Grid find_grid(const Kernels& kernels, const Tensor& weight) {
  const int64_t depth = weight.size() / weight.dim(0);
  const Tensor bytes(DType::kInt8, weight.shape());
  std::vector<float> steps;
  for (int64_t start = 0; start < weight.size(); start += depth) {
    const float* row = weight.data<float>() + start;
    const auto fits = [&](float step) {
      return std::isnormal(step) && kernels.try_bytes(row, depth, 1 / step, bytes.data<int8_t>() + start);
    };
    float step = 1;
    float highest = 0;
    float lowest = 0;
    kernels.reduce_rows(Reduction::kMax, row, 1, depth, 1, &highest);
    kernels.reduce_rows(Reduction::kMin, row, 1, depth, 1, &lowest);
    const float largest = std::max(highest, -lowest);
    if ((largest > 0 && largest < 1) || !fits(step)) {
      int top = 128;
      while (top > 0 && !fits(step = largest / static_cast<float>(top))) --top;
      if (top == 0) return {};
    }
    steps.push_back(step);
  }
  return {std::make_shared<const Weight>(bytes), std::move(steps)};
}

std::shared_ptr<const Grid> grid_of(const Kernels& kernels, const Node& node) {
  const Weight& weight = *float_weight(node.inputs[1]);
  const bool turned = has_outputs_last(node);
  return weight.form<Grid>(format("grid {}", turned), [&] {
    const auto arranged = [&kernels, turned](const Tensor& plain) {
      return turned ? transposed(kernels, plain) : plain;
    };
    Grid grid = find_grid(kernels, arranged(weight.tensor()));
    if (grid.bytes && std::ranges::count(grid.steps, 1.f) == std::ssize(grid.steps)) {
      weight.recover_from(
          [arranged, bytes = grid.bytes] { return arranged(bytes->tensor().converted(DType::kFloat32)); });
    }
    return grid;
  });
}

// product(bytes * scale, integers * steps) = product(bytes, integers) * (scale * steps)
Value integer_product(const Kernels& kernels, const Value& value) {
  const Node& node = value.node();
  if (!can_narrow(node)) return {};
  const Dequantize* input = host_function<Dequantize>(node.inputs[0].node());
  if (input == nullptr) return {};
  const Value& bytes = node.inputs[0].node().inputs[0];
  const bool faster_in_floats = kernels.integers.values_per_word == 2 && suits_winograd(node);
  if (faster_in_floats || node.inputs[1].size().hint() / value.dim(-1).hint() > kMaxDepth) return {};
  const auto grid = grid_of(kernels, node);
  if (!grid->bytes) return {};
  Shape per_channel(value.rank(), 1);
  per_channel.back() = std::ssize(grid->steps);
  const Tensor scales(DType::kFloat32, per_channel);
  std::ranges::transform(grid->steps, scales.data<float>(), [&](float step) { return step * input->scale; });
  return with_narrow_weight(node, bytes, grid->bytes) * constant(scales);
}

}  // namespace

int8_t Quantize::operator()(float x) const {
  const float scaled = std::fmin(std::fmax(x * factor, low), high);
  return static_cast<int8_t>(ties_away ? std::round(scaled) : std::nearbyint(scaled));
}

void Quantize::operator()(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const float* x = inputs[0].data<float>();
  std::transform(x, x + inputs[0].size(), outputs[0].data<int8_t>(), *this);
}

void Dequantize::operator()(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const int8_t* x = inputs[0].data<int8_t>();
  std::transform(x, x + inputs[0].size(), outputs[0].data<float>(),
                 [&](int8_t value) { return static_cast<float>(value) * scale; });
}

bool is_natural(Value bytes) {
  while (only_reshapes(bytes.node())) bytes = Value(bytes.node().inputs[0]);
  const Quantize* quantize = host_function<Quantize>(bytes.node());
  return quantize != nullptr && quantize->low >= 0;
}

Values use_integers(const Values& outputs, const Kernels& kernels) {
  const auto rounds = [](const Node* node) {
    const auto* map = node->as<core::Map>();
    return map != nullptr && (map->op == ScalarOp::kRoundEven || map->op == ScalarOp::kRoundAway);
  };
  if (kernels.integers.product.multiply_panel == nullptr ||
      std::ranges::none_of(topological_order(outputs), rounds))
    return outputs;
  bool gained = false;
  const Values rewritten = rewrite(outputs, [&](const Node&, const Value& current) {
    for (const auto rule : {recognise_quantizer, merge_scales, merge_relu, lift_view}) {
      if (Value result = rule(current)) return result;
    }
    const Value product = integer_product(kernels, current);
    gained = gained || product;
    return product ? product : current;
  });
  return gained ? rewritten : outputs;
}

}  // namespace oarlock::cpu
