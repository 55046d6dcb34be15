#include "backends/cuda/layers.h"

#include <unordered_set>

#include "backends/half_range.h"
#include "passes/named_operators.h"

namespace oarlock::cuda {
namespace {

Value first_output(Node& node) { return {node.shared_from_this(), 0}; }

// cuDNN's attention is for float16. The generated one reads the keys once for each query, which beats two
// products and a softmax only for small heads.
bool suits_fusing(const AttentionPattern& pattern, bool half) {
  constexpr int64_t kWidestForCudnn = 128, kWidestSmallHead = 32;
  const int rank = pattern.product.rank();
  const auto leading = [&](const Value& value) { return std::span(value.shape()).first(rank - 2); };
  const std::optional<int64_t> depth = pattern.queries.dim(-1).constant(),
                               width = pattern.values.dim(-1).constant();
  if (rank > 4 || pattern.queries.rank() != rank || pattern.masks.size() > 1 || !depth || !width)
    return false;
  for (const Value& operand : {pattern.queries, pattern.keys, pattern.values}) {
    if (!same(leading(operand), leading(pattern.product))) return false;
  }
  if (!pattern.masks.empty() && !same(pattern.masks[0].scores, pattern.product.node().inputs[0].shape()))
    return false;
  const bool for_cudnn = half && *depth % 8 == 0 && *width % 8 == 0;
  return std::max(*depth, *width) <= (for_cudnn ? kWidestForCudnn : kWidestSmallHead);
}

class LayerFinder {
 public:
  LayerFinder(const Uses& uses, const Options& options) : uses_(uses), options_(options) {}

  void try_attention(Node& node) {
    std::optional<AttentionPattern> pattern = find_attention(node, uses_);
    if (!pattern) return;
    for (const Value& operand : {pattern->queries, pattern->keys, pattern->values}) {
      // The view that ends another attention has nothing in memory behind it.
      if (taken_.contains(&source_of(operand).node()) && !layers.contains(&source_of(operand).node())) return;
    }
    const auto in_half = [&](const Node* member) {
      return options_.half && !is_named(*member, options_.float32_only);
    };
    const bool half = std::ranges::all_of(pattern->members, in_half);
    if (!suits_fusing(*pattern, half)) return;
    Layer layer{.core = pattern->product,
                .result = pattern->result,
                .attention = pattern,
                .dtype = half ? DType::kFloat16 : DType::kFloat32,
                .members = pattern->members};
    layer.members.push_back(&layer.result.node());
    add(std::move(layer));
  }

  void try_product(Node& node) {
    const bool is_product = node.as<core::MatMul>() != nullptr;
    if (taken_.contains(&node) || node.outputs[0].dtype != DType::kFloat32 ||
        !(is_product || suits_cudnn(node)))
      return;
    const bool half = computes_in_half(node, options_);
    Layer layer{.core = first_output(node),
                .result = first_output(node),
                .dtype = half ? DType::kFloat16 : DType::kFloat32,
                .members = {&node}};
    if (node.as<core::ConvTranspose>() == nullptr) take_followers(layer);
    add(std::move(layer));
  }

  Layers layers;

 private:
  // The other operand of the result's only reader, if that is such a Map and may join the layer.
  Value next_term(const Layer& layer, ScalarOp op) const {
    const std::vector<Node*>& readers = uses_.readers(layer.result.node());
    if (readers.size() != 1 || readers[0] == nullptr || taken_.contains(readers[0])) return {};
    const Value next = first_output(*readers[0]);
    if (!is_map(next, op) || !same(next.shape(), layer.result.shape())) return {};
    if (layer.dtype == DType::kFloat16 && !computes_in_half(next.node(), options_)) return {};
    return next.node().inputs[next.node().inputs[0].is(layer.result) ? 1 : 0];
  }

  void take_followers(Layer& layer) const {
    const auto advance = [&] {
      layer.result = first_output(*uses_.only_reader(layer.result.node()));
      layer.members.push_back(&layer.result.node());
    };
    if (const Value term = next_term(layer, ScalarOp::kAdd);
        term && is_per_channel(term, layer.core.dim(-1))) {
      layer.bias = term;
      advance();
    }
    // What is added to a product of two activations is a mask, which float16 may not hold.
    const bool has_weight = layer.core.node().inputs[1].is_constant();
    if (const Value term = next_term(layer, ScalarOp::kAdd);
        term && has_weight && same(term.shape(), layer.core.shape())) {
      layer.residual = term;
      advance();
    }
    if (const Value term = next_term(layer, ScalarOp::kMax); term && scalar_constant(term) == 0) {
      layer.relu = true;
      advance();
    }
  }

  void add(Layer layer) {
    if (std::ranges::any_of(layer.members, [&](const Node* member) { return taken_.contains(member); }))
      return;
    taken_.insert(layer.members.begin(), layer.members.end());
    const Node* result = &layer.result.node();
    layers.emplace(result, std::move(layer));
  }

  const Uses& uses_;
  const Options& options_;
  std::unordered_set<const Node*> taken_;
};

}  // namespace

Values Layer::operands() const {
  if (attention)
    return {source_of(attention->queries), source_of(attention->keys), source_of(attention->values)};
  Values all = core.node().inputs;
  if (bias) all.push_back(bias);
  if (residual) all.push_back(residual);
  return all;
}

Layers find_layers(const std::vector<Node*>& order, const Uses& uses, const Options& options) {
  LayerFinder finder(uses, options);
  for (Node* node : order) finder.try_attention(*node);
  for (Node* node : order) finder.try_product(*node);
  return std::move(finder.layers);
}

// Below these counts of multiplications for each result, a pass over memory costs more than the arithmetic.
bool suits_cudnn(const Node& node) {
  constexpr int64_t kLeastDepth = 33;
  const bool transposed = node.as<core::ConvTranspose>() != nullptr;
  if ((!transposed && node.as<core::Conv>() == nullptr) || node.outputs[0].dtype != DType::kFloat32)
    return false;
  const Shape filter = hints(node.inputs[1].shape());
  return transposed ? filter[0] >= kLeastDepth
                    : filter[1] > 1 && filter[1] * filter[2] * filter[3] >= kLeastDepth;
}

bool computes_in_half(const Node& node, const Options& options) {
  return options.half && node.outputs[0].dtype == DType::kFloat32 && !is_named(node, options.float32_only) &&
         std::ranges::all_of(node.inputs, fits_half);
}

bool is_per_channel(const Value& term, Dim channels) {
  return term.rank() > 0 && same(term.dim(-1), channels) && same(term.size(), channels);
}

bool is_iota(const Node& node) {
  const auto* host = node.as<core::Host>();
  return host != nullptr && host->name == "iota" && node.inputs.empty();
}

Dim batch_count(const Value& matrices) {
  return product(std::span(matrices.shape()).first(matrices.rank() - 2));
}

Dim batch_stride(const Value& matrices) {
  return batch_count(matrices).is(1) ? 0 : matrices.dim(-2) * matrices.dim(-1);
}

Value source_of(const Value& value) {
  return value.node().as<core::Strided>() != nullptr ? value.node().inputs[0] : value;
}

}  // namespace oarlock::cuda
