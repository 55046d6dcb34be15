// Algebraic identities that leave less to compute. Each may change the rounding, and nothing else.
#include <algorithm>

#include "graph/builder.h"
#include "graph/graph.h"
#include "passes/passes.h"

namespace oarlock {
namespace {

bool is_number(const Value& value, double number) {
  const std::optional<double> actual = scalar_constant(value);
  if (value.dtype() == DType::kFloat64) return actual == number;
  return actual && static_cast<float>(*actual) == static_cast<float>(number);
}

// x, if `value` is op(x, number) and has x's shape. Absent in, absent out.
Value operand_beside(const Value& value, ScalarOp op, double number) {
  if (!value || !is_map(value, op)) return {};
  const Values& inputs = value.node().inputs;
  const bool commutes = op == ScalarOp::kAdd || op == ScalarOp::kMultiply;
  Value other = is_number(inputs[1], number)               ? inputs[0]
                : commutes && is_number(inputs[0], number) ? inputs[1]
                                                           : Value();
  return other && same(other.shape(), value.shape()) ? other : Value();
}

// x * 1 = x / 1 = x + 0 = x - 0 = x^1 = x
Value drop_identity(const Value& value) {
  for (const auto& [op, neutral] : {std::pair{ScalarOp::kMultiply, 1},
                                    {ScalarOp::kDivide, 1},
                                    {ScalarOp::kPow, 1},
                                    {ScalarOp::kAdd, 0},
                                    {ScalarOp::kSubtract, 0}}) {
    if (Value x = operand_beside(value, op, neutral)) return x;
  }
  return {};
}

Value expand_power(const Value& value) {
  if (!is_map(value, ScalarOp::kPow) || !is_float(value.dtype())) return {};
  if (const Value x = operand_beside(value, ScalarOp::kPow, 2)) return x * x;
  if (const Value x = operand_beside(value, ScalarOp::kPow, 3)) return x * x * x;
  if (const Value x = operand_beside(value, ScalarOp::kPow, -1)) return 1 / x;
  return {};
}

// x * clamp(x + 3, 0, 6) / 6 = x * clamp(x / 6 + 1/2, 0, 1) = hard_swish(x), as exporters spelt it out before
// Paddle had it.
Value recognise_hard_swish(const Value& value) {
  if (!is_float(value.dtype())) return {};
  Value unscaled = operand_beside(value, ScalarOp::kDivide, 6);
  if (!unscaled) unscaled = operand_beside(value, ScalarOp::kMultiply, 1. / 6);
  const Value product = unscaled ? unscaled : value;
  if (!is_map(product, ScalarOp::kMultiply)) return {};
  for (const int side : {0, 1}) {
    const Value& x = product.node().inputs[side];
    const Value clamped = operand_beside(
        operand_beside(product.node().inputs[1 - side], ScalarOp::kMin, unscaled ? 6 : 1), ScalarOp::kMax, 0);
    const Value source =
        unscaled ? operand_beside(clamped, ScalarOp::kAdd, 3)
                 : operand_beside(operand_beside(clamped, ScalarOp::kAdd, 0.5), ScalarOp::kMultiply, 1. / 6);
    if (source.is(x)) return map(ScalarOp::kHardSwish, {x});
  }
  return {};
}

// x + x * g = x * (g + 1), which is one pass over x where g is broadcast: a squeeze-excite with a shortcut.
Value factor_gate(const Value& value) {
  if (!is_map(value, ScalarOp::kAdd) || !is_float(value.dtype())) return {};
  for (const int side : {0, 1}) {
    const Value& x = value.node().inputs[side];
    const Value& gated = value.node().inputs[1 - side];
    if (!is_map(gated, ScalarOp::kMultiply)) continue;
    for (const int inner : {0, 1}) {
      const Value& gate = gated.node().inputs[1 - inner];
      if (gated.node().inputs[inner].is(x) && !same(gate.shape(), value.shape())) return x * (gate + 1);
    }
  }
  return {};
}

// A convolution with one output channel is the sum of a depthwise one's channels, which fills every lane of a
// vector.
Value sum_depthwise(const Value& value) {
  constexpr int64_t kLeastChannels = 16;
  const Node& node = value.node();
  const auto* conv = node.as<core::Conv>();
  if (conv == nullptr || !value.dim(3).is(1) || conv->is_pointwise()) return {};
  const int64_t channels = node.inputs[0].dim(3).hint();
  if (channels < kLeastChannels) return {};
  return sum(oarlock::conv(node.inputs[0], swap_axes(node.inputs[1], 0, 1),
                           {conv->window[0], conv->window[1]}, channels),
             {3}, true);
}

// A window as wide as its picture of one channel, such as a sentence of embeddings, is a window of one column
// over that many channels. Winograd's method applies to that.
Value width_as_channels(const Value& value) {
  const Node& node = value.node();
  const auto* conv = node.as<core::Conv>();
  if (conv == nullptr) return {};
  const Value& x = node.inputs[0];
  const WindowAxis& across = conv->window[1];
  if (across.size == 1 || !x.dim(3).is(1) || !x.dim(2).is(across.size) || !across.before.is(0) ||
      !across.after.is(0) || across.dilation != 1)
    return {};
  return oarlock::conv(reshape(x, {x.dim(0), x.dim(1), 1, across.size}), swap_axes(node.inputs[1], 1, 3),
                       {conv->window[0], {1}}, 1);
}

bool is_zeros(Value value) {
  while (value.node().as<core::Strided>() != nullptr) value = Value(value.node().inputs[0]);
  const auto* stored = value.node().as<core::Constant>();
  return stored != nullptr && std::ranges::all_of(stored->weight->tensor().to_vector<double>(),
                                                  [](double each) { return each == 0; });
}

// conv(pad(x, zeros)) = conv(x) with more padding of its own
Value absorb_padding(const Value& value) {
  const Node& node = value.node();
  const auto* conv = node.as<core::Conv>();
  if (conv == nullptr) return {};
  const Value& padded = node.inputs[0];
  // Paddle pads a picture as a volume of one layer.
  const Node& padding = only_reshapes(padded.node()) ? padded.node().inputs[0].node() : padded.node();
  const auto* update = padding.as<core::Update>();
  if (update == nullptr || !is_zeros(padding.inputs[0])) return {};
  const Dims& whole = padding.outputs[0].shape;
  core::Conv wider = *conv;
  Dims inner = padded.shape();
  size_t source = 0;
  for (int axis = 0; axis < 4; ++axis) {
    if (padded.dim(axis).is(1)) continue;
    while (source < whole.size() && whole[source].is(1)) ++source;
    if (source == whole.size() || !same(whole[source], padded.dim(axis)) || update->steps[source] != 1)
      return {};
    const Dim start = update->starts[source];
    inner[axis] = padding.inputs[1].shape()[source++];
    if (same(inner[axis], padded.dim(axis))) continue;
    if (axis == 0 || axis == 3) return {};
    WindowAxis& window = wider.window[axis - 1];
    window.before = window.before + start;
    window.after = window.after + padded.dim(axis) - inner[axis] - start;
  }
  if (!same(product(inner), padding.inputs[1].size())) return {};
  return make_value(wider, {reshape(padding.inputs[1], inner), node.inputs[1]}, value.type());
}

// y = x W + b over the last axis, with W and b constant: a MatMul or a 1x1 convolution, and perhaps an Add
// after it.
struct Linear {
  Value x, matrix, bias;  // The bias has rank 1, or is absent.

  static std::optional<Linear> of_product(const Value& value) {
    const Node& node = value.node();
    if (node.inputs.size() != 2 || !node.inputs[1].is_constant() || !is_float(value.dtype()))
      return std::nullopt;
    const Value& weight = node.inputs[1];
    if (const auto* product = node.as<core::MatMul>(); product != nullptr && weight.rank() == 2) {
      return Linear{node.inputs[0], product->transpose_b ? swap_axes(weight, 0, 1) : weight, {}};
    }
    const auto* conv = node.as<core::Conv>();
    if (conv == nullptr || !conv->is_pointwise()) return std::nullopt;
    return Linear{node.inputs[0], swap_axes(to_matrix(weight, 1), 0, 1), {}};
  }

  static std::optional<Linear> of(const Value& value) {
    if (!is_map(value, ScalarOp::kAdd)) return of_product(value);
    const Values& terms = value.node().inputs;
    std::optional<Linear> linear = of_product(terms[0]);
    const bool per_column = linear && terms[1].is_constant() && terms[1].rank() > 0 &&
                            same(terms[1].size(), terms[0].dim(-1)) &&
                            same(terms[1].dim(-1), terms[0].dim(-1));
    if (!per_column) return std::nullopt;
    linear->bias = flatten(terms[1]);
    return linear;
  }

  Value applied_to(const Value& input) const {
    return bias ? matmul(input, matrix) + bias : matmul(input, matrix);
  }
};

// (x A + a) B = x (A B) + a B, if A B is smaller than A and B together.
Value merge_linear_layers(const Value& value) {
  // A larger product would cost more while loading than many runs save.
  constexpr int64_t kMostMultiplications = 1 << 25;
  const std::optional<Linear> second = Linear::of_product(value);
  const std::optional<Linear> first = second ? Linear::of(second->x) : std::nullopt;
  if (!first) return {};
  const int64_t a = first->matrix.size().hint();
  const int64_t outputs = value.dim(-1).hint();
  if (first->matrix.dim(0).hint() * outputs >= a + second->matrix.size().hint() ||
      a * outputs > kMostMultiplications)
    return {};
  return Linear{
      {}, matmul(first->matrix, second->matrix), first->bias ? matmul(first->bias, second->matrix) : Value()}
      .applied_to(first->x);
}

// mean(x W + b) = mean(x) W + b over any axes but the last, if x is the narrower. The wide tensor then need
// not be complete before its mean is known, so it can stay inside a chain.
Value average_before_widening(const Value& value) {
  const auto* reduce = value.node().as<core::Reduce>();
  if (reduce == nullptr || reduce->combine != Combine::kMean || reduce->axes.back() + 1 == value.rank())
    return {};
  const std::optional<Linear> linear = Linear::of(value.node().inputs[0]);
  if (!linear || linear->x.dim(-1).hint() >= value.dim(-1).hint()) return {};
  return linear->applied_to(mean(linear->x, Axes(reduce->axes.begin(), reduce->axes.end()), true));
}

// reshape(x W) = reshape(x) W if the last axis stays, which puts the product next to its bias and activation.
Value reshape_before_product(const Value& value) {
  if (!only_reshapes(value.node()) || value.rank() < 2) return {};
  const Node& product = value.node().inputs[0].node();
  if (product.as<core::MatMul>() == nullptr || product.inputs[1].rank() != 2 ||
      !same(value.dim(-1), product.outputs[0].shape.back()))
    return {};
  if (value.dim(-1).is(0) || !value.dim(-1).constant()) return {};
  Dims shape = value.shape();
  shape.back() = product.inputs[0].dim(-1);
  return make_value(product.op, {reshape(product.inputs[0], shape), product.inputs[1]}, value.type());
}

// concat(concat(a, b), c) = concat(a, b, c) along one axis
Value flatten_concat(const Value& value) {
  constexpr size_t kMostParts = 64;
  const auto* outer = value.node().as<core::Concat>();
  if (outer == nullptr) return {};
  Values parts;
  for (const Value& part : value.node().inputs) {
    const auto* inner = part.node().as<core::Concat>();
    const bool opens = inner != nullptr && inner->axis == outer->axis && !part.is_constant();
    std::ranges::copy(opens ? part.node().inputs : Values{part}, std::back_inserter(parts));
  }
  if (parts.size() == value.node().inputs.size() || parts.size() > kMostParts) return {};
  return make_value(*outer, std::move(parts), value.type());
}

bool follows_convolution(Value value) {
  for (int depth = 0; depth < 8 && value.node().as<core::Map>() != nullptr; ++depth)
    value =
        Value(value.node().inputs[value.node().inputs[0].is_constant() ? value.node().inputs.size() - 1 : 0]);
  return value.node().as<core::Conv>() != nullptr || value.node().as<core::ConvTranspose>() != nullptr;
}

// f(reshape(x)) = reshape(f(x)) if the channels stay, which puts a 1-D or 3-D convolution next to its bias
// and activation.
Value map_before_reshape(const Value& value) {
  const Node& node = value.node();
  if (node.as<core::Map>() == nullptr || value.rank() == 0) return {};
  const auto reshaped = std::ranges::find_if(node.inputs, [&](const Value& input) {
    return only_reshapes(input.node()) && same(input.shape(), value.shape()) &&
           follows_convolution(input.node().inputs[0]) && same(input.node().inputs[0].dim(-1), value.dim(-1));
  });
  if (reshaped == node.inputs.end()) return {};
  const Dims shape = reshaped->node().inputs[0].shape();
  Values inputs = node.inputs;
  for (Value& input : inputs) {
    if (input.rank() == 0) continue;
    if (same(input.shape(), value.shape())) {
      input = reshape(only_reshapes(input.node()) ? input.node().inputs[0] : input, shape);
    } else if (same(input.size(), input.dim(-1))) {
      input = place_at(flatten(input), std::ssize(shape) - 1, static_cast<int>(shape.size()));
    } else {
      return {};
    }
  }
  return reshape(make_value(node.op, std::move(inputs), {value.dtype(), shape}), value.shape());
}

// Whether nothing else reads the node's first input, nor the product under that input's bias.
bool owns_its_input(const Node& node, const Uses& uses) {
  if (node.inputs.empty() || uses.only_reader(node.inputs[0].node()) != &node) return false;
  return !is_map(node.inputs[0], ScalarOp::kAdd) ||
         uses.only_reader(node.inputs[0].node().inputs[0].node()) != nullptr;
}

}  // namespace

Values simplify(const Values& outputs) {
  const Values plain = rewrite(outputs, [](const Node&, const Value& current) {
    for (const auto rule :
         {drop_identity, expand_power, recognise_hard_swish, factor_gate, absorb_padding, sum_depthwise,
          width_as_channels, average_before_widening, flatten_concat, map_before_reshape}) {
      if (Value simpler = rule(current)) return simpler;
    }
    return current;
  });
  // These would compute a shared input twice.
  const Uses uses(topological_order(plain), plain);
  return rewrite(plain, [&](const Node& original, const Value& current) {
    if (!owns_its_input(original, uses)) return current;
    for (const auto rule : {reshape_before_product, merge_linear_layers}) {
      if (Value simpler = rule(current)) return simpler;
    }
    return current;
  });
}

}  // namespace oarlock
