// Anakin's activations, elementwise arithmetic, products and normalisations.
#include "operators/anakin/layer.h"

namespace oarlock {
namespace anakin {
namespace {

// Anakin itself drops the slope unless a convolution comes first. The file says what was meant.
Value leaky_relu(const Op& op) {
  const Value x = op.input("x");
  const double slope = op.number("alpha", 0);
  return slope == 0 ? relu(x) : map(ScalarOp::kLeaky, {x, slope});
}

Value prelu(const Op& op) {
  const Value x = op.input("x");
  const Value slope = op.flag("channel_shared") ? pick(weight_vector(op, "weight_1"), 0, 0)
                                                : channel_weight(op, "weight_1", x);
  return map(ScalarOp::kLeaky, {x, slope});
}

Value activation(const Op& op) {
  enum Type { kRelu, kTanh, kSigmoid, kPrelu, kClippedRelu, kSwish, kElu };
  const Value x = op.input("x");
  switch (op.choice("type", {"Relu", "TanH", "Sigmoid", "PReLU", "ClippedRelu", "Swish", "Elu"})) {
    case kRelu:
      return leaky_relu(op);
    case kTanh:
      return tanh(x);
    case kSigmoid:
      return sigmoid(x);
    case kPrelu:
      return prelu(op);
    case kClippedRelu:
      return clamp(x, 0, op.number("clip_relu_num"));
    case kSwish:
      return x * sigmoid(x * op.number("clip_relu_num"));
    default:
      return where(x > 0, x, exp(x) - 1);
  }
}

Value power(const Op& op) {
  const Value base = op.input("x") * op.number("scale", 1) + op.number("shift", 0);
  const double exponent = op.number("power", 1);
  return exponent == 1 ? base : pow(base, exponent);
}

// y, shaped to broadcast over as many of x's axes from `first` on as its elements fill.
Value spread_from(const Value& y, const Value& x, int64_t first) {
  Dims shape;
  for (int axis = x.axis(first); axis < x.rank() && product(shape) != y.size(); ++axis)
    shape.push_back(x.dim(axis));
  require(product(shape) == y.size(), "the input {} does not fit {} from axis {} on", y.shape(), x.shape(),
          first);
  return place_at(reshape(y, shape), first, x.rank());
}

Value eltwise(const Op& op) {
  const Values inputs = operands(op);
  const std::string type = op.text("type");
  const std::vector<double> factors = type == "Add" ? op.numbers("coeff", {}) : std::vector<double>();
  require(factors.empty() || factors.size() >= inputs.size(), "coeff has {} values for {} inputs",
          factors.size(), inputs.size());
  const auto term = [&](size_t i) {
    Value x = inputs[i];
    if (x.shape() != inputs[0].shape()) {
      const bool broadcasts = (type == "Mul" || type == "Div") && x.size() != inputs[0].size();
      x = broadcasts ? spread_from(x, inputs[0], op.integer("axis", 0)) : reshape(x, inputs[0].shape());
    }
    return factors.empty() || factors[i] == 1 ? x : x * factors[i];
  };

  // Anakin 0.1 takes any other word for a product.
  const ScalarOp combine = type == "Add"   ? ScalarOp::kAdd
                           : type == "Max" ? ScalarOp::kMax
                           : type == "Div" ? ScalarOp::kDivide
                                           : ScalarOp::kMultiply;
  Value result = term(0);
  for (size_t i = 1; i < inputs.size(); ++i) result = map(combine, {result, term(i)});
  return result;
}

Value axpy(const Op& op) {
  const Values inputs = operands(op, 3);
  return spread_from(inputs[0], inputs[1], 0) * inputs[1] + inputs[2];
}

// A second input takes the place of the gain.
Value scale(const Op& op) {
  const Values inputs = operands(op);
  const Value& x = inputs[0];
  const auto weight = [&](std::string_view name) {
    const Value values = weight_vector(op, name);
    return op.integer("num_axes", 1) == 0 ? pick(values, 0, 0)
                                          : spread_from(values, x, op.integer("axis", 1));
  };
  const Value y = x * (inputs.size() > 1 ? spread_from(inputs[1], x, 0) : weight("weight_1"));
  return op.flag("bias_term") ? y + weight("weight_2") : y;
}

Value affine_channel(const Op& op) {
  const Value x = op.input("x");
  return x * channel_weight(op, "weight_1", x) + channel_weight(op, "weight_2", x);
}

// Caffe stores sums of the statistics, and in weight_3 the count to divide them by.
Value batch_norm(const Op& op) {
  const Value x = op.input("x");
  const Value count = pick(weight_vector(op, "weight_3"), 0, 0);
  const Value share = where(equal(count, 0), 0, 1 / count);
  const Value gain = 1 / sqrt(channel_weight(op, "weight_2", x) * share + op.number("epsilon"));
  return x * gain - channel_weight(op, "weight_1", x) * share * gain;
}

Value layer_normalization(const Op& op) {
  const Value x = op.input("x");
  const Value rows = to_matrix(x, x.axis(op.integer("begin_norm_axis", 1)));
  return reshape(
      layer_norm(rows, weight_vector(op, "weight_1"), weight_vector(op, "weight_2"), op.number("eps")),
      x.shape());
}

// As Anakin on x86, and unlike Caffe, this does not divide alpha by the window's size.
Value local_response_norm(const Op& op) {
  const Value x = op.input("x");
  const int64_t size = op.integer("local_size");
  require(size >= 1, "local_size must be positive, not {}", size);
  const Value windows =
      sliding_windows(square(x), 1, {.size = size, .before = (size - 1) / 2, .after = size / 2});
  return x * pow(op.number("k", 1) + op.number("alpha") * sum(windows, {2}), -op.number("beta"));
}

Value normalize(const Op& op) {
  const Value x = op.input("x");
  const int64_t p = op.integer("p", 2);
  if (p != 1 && p != 2) unsupported("p={} is neither 1 nor 2", p);
  Axes axes{1};
  for (int axis = 2; axis < x.rank() && op.flag("is_across_spatial"); ++axis) axes.push_back(axis);
  const Value total = sum(p == 2 ? square(x) : abs(x), axes, true) + op.number("eps");
  Value y = x / (p == 2 ? sqrt(total) : total);
  if (!op.has_input("weight_1")) return y;
  return y * (op.flag("is_shared_channel") ? pick(weight_vector(op, "weight_1"), 0, 0)
                                           : channel_weight(op, "weight_1", x));
}

Value dense(const Op& op) {
  const Value x = op.input("x");
  const Value rows = to_matrix(x, x.axis(op.integer("axis", 1)));
  const Value weight = op.input("weight_1");
  const int64_t width = rows.dim(1).pin(), count = weight.size().pin(), stated = op.integer("out_dim", 0);
  require(width > 0 && count % width == 0 && (stated == 0 || stated == count / width),
          "the input {} has rows of {}, which do not fit {} weights with out_dim={}", x.shape(), width, count,
          stated);
  return with_rank(add_bias(op, matmul(rows, reshape(weight, {count / width, width}), false, true)));
}

Value matrix_product(const Op& op) {
  const Values inputs = operands(op, 2);
  return matmul(with_rank(inputs[0]), with_rank(inputs[1]), op.flag("transpose_x"), op.flag("transpose_y")) *
         op.number("coeff", 1);
}

// The indices are floats, like all of Anakin's tensors.
Value argmax(const Op& op) {
  const Value x = op.input("x");
  const Dim k = op.dim("top_k", 1);
  if (op.flag("axis_term")) {
    const Sorted best = top_k(x, op.integer("axis"), k, true);
    return op.flag("out_max_val") ? best.values : cast(best.indices, DType::kFloat32);
  }
  const Sorted best = top_k(to_matrix(x, 1), 1, k, true);
  Values planes{cast(best.indices, DType::kFloat32)};
  if (op.flag("out_max_val")) planes.push_back(best.values);
  return with_rank(stack(planes, 1));
}

}  // namespace
}  // namespace anakin

void add_anakin_arithmetic_operators(OperatorTable& table) {
  using namespace anakin;
  table.add("anakin:ReLU", kSignature, leaky_relu);
  table.add("anakin:Activation", kSignature, activation);
  table.add("anakin:Power", kSignature, power);
  table.add("anakin:Eltwise", kSignature, eltwise);
  table.add("anakin:Axpy", kSignature, axpy);
  table.add("anakin:Scale", kSignature, scale);
  table.add("anakin:AffineChannel", kSignature, affine_channel);
  table.add("anakin:BatchNorm", kSignature, batch_norm);
  table.add("anakin:LayerNorm", kSignature, layer_normalization);
  table.add("anakin:LRN,Lrn", kSignature, local_response_norm);
  table.add("anakin:Normalize", kSignature, normalize);
  table.add("anakin:Dense", kSignature, dense);
  table.add("anakin:MatMul", kSignature, matrix_product);
  table.add("anakin:Argmax", kSignature, argmax);
  table.add("anakin:Softmax", kSignature,
            [](const Op& op) { return softmax(op.input("x"), op.integer("axis", 1)); });
}

}  // namespace oarlock
