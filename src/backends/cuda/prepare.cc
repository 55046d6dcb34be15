#include "backends/cuda/prepare.h"

#include <cmath>
#include <unordered_set>

#include "backends/cuda/layers.h"
#include "backends/cuda/merge_projections.h"
#include "backends/reference/reference.h"
#include "graph/builder.h"
#include "graph/graph.h"
#include "passes/passes.h"

namespace oarlock::cuda {
namespace {

// (x W + b) s + t = x (W s) + (b s + t), for constants that vary only with the channel. The libraries add a
// bias but have no scale, and a batch normalisation is both.
class AffineFolder {
 public:
  explicit AffineFolder(const Values& outputs) : uses_(topological_order(outputs), outputs) {}

  Value operator()(const Node& original, const Value& current) {
    const Node& node = current.node();
    if (has_constant_weight(node)) forms_[&node] = {current, {}, current};
    for (size_t side = 0; side < node.inputs.size(); ++side) {
      const auto form = forms_.find(&node.inputs[side].node());
      if (form == forms_.end() || uses_.readers(original.inputs[side].node()).size() != 1) continue;
      std::optional<Affine> next =
          only_reshapes(node) ? form->second : followed_by(form->second, current, side);
      if (!next) continue;
      next->value = reshape(next->bias ? next->product + next->bias : next->product, current.shape());
      forms_[&next->value.node()] = *next;
      return next->value;
    }
    return current;
  }

 private:
  // value = reshape(product + bias). The bias has rank 1, or is absent.
  struct Affine {
    Value product, bias, value;
  };

  static bool has_constant_weight(const Node& node) {
    const bool by_matrix = node.as<core::MatMul>() != nullptr && node.inputs[1].rank() == 2;
    return (by_matrix || node.as<core::Conv>() != nullptr || node.as<core::ConvTranspose>() != nullptr) &&
           !node.constant && node.inputs[1].is_constant() && node.outputs[0].dtype == DType::kFloat32;
  }

  static bool is_finite(const Value& constant) {
    return std::ranges::all_of(reference::evaluate(constant).to_vector<double>(),
                               [](double each) { return std::isfinite(each); });
  }

  static std::optional<Affine> followed_by(Affine form, const Value& map, size_t side) {
    const Values& terms = map.node().inputs;
    const bool adds = is_map(map, ScalarOp::kAdd), multiplies = is_map(map, ScalarOp::kMultiply);
    const bool subtracts = side == 0 && is_map(map, ScalarOp::kSubtract);
    const bool divides = side == 0 && is_map(map, ScalarOp::kDivide);
    if (!(adds || multiplies || subtracts || divides) || !same(terms[side].shape(), map.shape())) return {};
    const Value& term = terms[1 - side];
    const Dim channels = form.product.dim(-1);
    if (!term.is_constant() || !(term.size().is(1) || is_per_channel(term, channels))) return {};
    Value each = broadcast_to(flatten(term), {channels});
    if (subtracts) each = -each;
    if (divides) each = 1 / each;
    if (!is_finite(each)) return {};
    if (adds || subtracts) {
      form.bias = form.bias ? form.bias + each : each;
      return form;
    }
    const Node& product = form.product.node();
    const auto* matrix = product.as<core::MatMul>();
    const bool outputs_first =
        product.as<core::Conv>() != nullptr || (matrix != nullptr && matrix->transpose_b);
    const Value& weight = product.inputs[1];
    form.product = with_inputs(
        product, {product.inputs[0], weight * place_at(each, outputs_first ? 0 : 1, weight.rank())})[0];
    if (form.bias) form.bias = form.bias * each;
    return form;
  }

  Uses uses_;
  std::unordered_map<const Node*, Affine> forms_;
};

// A window of one row slides along a sequence, whose length changes from run to run. cuBLASLt is ready for a
// new length much sooner than cuDNN, and the unfolded input is small.
Value convolution_as_product(const Value& value) {
  const Node& node = value.node();
  const auto* conv = node.as<core::Conv>();
  if (conv == nullptr || conv->groups != 1) return {};
  const Value &x = node.inputs[0], &filter = node.inputs[1];
  const Value matrix = to_matrix(channels_last(filter), 1);
  if (conv->is_pointwise()) return matmul(x, matrix, false, true);
  const WindowAxis& rows = conv->window[0];
  if (rows.size != 1 || rows.stride != 1 || !rows.before.is(0) || !rows.after.is(0) || !suits_cudnn(node))
    return {};
  return matmul(flatten(sliding_windows(x, 2, conv->window[1]), 3, 4), matrix, false, true);
}

// Tensor cores take channels in eights. The zeros cost no pass: the input must be turned or narrowed anyway.
Value pad_channels(const Value& value) {
  const Node& node = value.node();
  const auto* conv = node.as<core::Conv>();
  if (conv == nullptr || conv->groups != 1 || !suits_cudnn(node)) return {};
  const int64_t channels = node.inputs[1].dim(1).hint();
  if (channels >= 8) return {};
  return with_inputs(node,
                     {pad(node.inputs[0], 3, 0, 8 - channels), pad(node.inputs[1], 1, 0, 8 - channels)})[0];
}

// A batch of products steps through each operand evenly, or not at all.
Value even_out_batches(const Value& value) {
  const Node& node = value.node();
  if (node.as<core::MatMul>() == nullptr || node.inputs[1].rank() == 2) return {};
  Values operands = node.inputs;
  for (Value& operand : operands) {
    Dims shape = value.shape();
    std::copy(operand.shape().end() - 2, operand.shape().end(), shape.end() - 2);
    if (!batch_count(operand).is(1)) operand = broadcast_to(operand, shape);
  }
  return with_inputs(node, std::move(operands))[0];
}

// A kernel tries the parts in turn, and its arguments are limited.
Value nest_concat(const Value& value) {
  constexpr int64_t kMostParts = 16;
  const auto* op = value.node().as<core::Concat>();
  Values parts = value.node().inputs;
  if (op == nullptr || std::ssize(parts) <= kMostParts) return {};
  while (std::ssize(parts) > kMostParts) {
    Values joined;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto end = first + std::min(kMostParts, parts.end() - first);
      joined.push_back(concat({std::exchange(first, end), end}, op->axis));
    }
    parts = std::move(joined);
  }
  return make_value(*op, std::move(parts), value.type());
}

}  // namespace

Values prepare(const Values& outputs, bool optimize, const Options& options) {
  // Rewrites that merge products would lose the names by which some are kept in float32.
  const bool may_merge = optimize && (!options.half || options.float32_only.empty());
  Values graph = run_passes(outputs, may_merge);
  graph = rewrite(graph, [&](const Node& original, const Value& current) {
    for (const auto rule : {convolution_as_product, even_out_batches, nest_concat}) {
      if (Value rewritten = rule(current)) return rewritten;
    }
    const Value padded = computes_in_half(original, options) ? pad_channels(current) : Value();
    return padded ? padded : current;
  });
  if (optimize) graph = rewrite(graph, AffineFolder(graph));
  return fold_constants(may_merge ? merge_projections(graph) : graph);
}

std::string refusal(const Node& node) {
  // Each place of the result is a pass over the line.
  constexpr int64_t kMostPlaces = 64;
  if (const auto* host = node.as<core::Host>(); host != nullptr && !is_iota(node))
    return format("{} is a function of the host", host->name);
  if (const auto* top = node.as<core::TopK>();
      top != nullptr && node.outputs[0].shape[top->axis].constant().value_or(INT64_MAX) > kMostPlaces)
    return "it sorts more than a few places";
  const auto lacks = [](DType dtype) { return is_complex(dtype) || dtype == DType::kBFloat16; };
  if (std::ranges::any_of(node.inputs, lacks, &Value::dtype) ||
      std::ranges::any_of(node.outputs, lacks, &TensorType::dtype))
    return "the kernels have no complex numbers and no bfloat16";
  return "";
}

}  // namespace oarlock::cuda
