// With heads(y) = reshape(y, [..., H, D]): heads(x Wq + bq) is the first third of
// heads(x [Wq Wk Wv] + [bq bk bv]), and so on. Attention reads such slices in place.
#include "backends/cuda/merge_projections.h"

#include "backends/cuda/layers.h"
#include "graph/builder.h"
#include "graph/strided.h"

namespace oarlock::cuda {
namespace {

// heads(x W + b), with W and b constant.
struct Projection {
  Value x, weight, bias;

  static std::optional<Projection> of(const Value& heads) {
    if (heads.node().as<core::Reshape>() == nullptr || heads.rank() < 3) return {};
    const Value& sum = heads.node().inputs[0];
    if (!is_map(sum, ScalarOp::kAdd)) return {};
    const Value &product = sum.node().inputs[0], &bias = sum.node().inputs[1];
    const auto* op = product.node().as<core::MatMul>();
    if (op == nullptr || op->transpose_b) return {};
    const Value& weight = product.node().inputs[1];
    const Dim columns = product.dim(-1);
    if (!weight.is_constant() || weight.rank() != 2 || !bias.is_constant() ||
        !is_per_channel(bias, columns) || !same(heads.dim(-2) * heads.dim(-1), columns))
      return {};
    return Projection{product.node().inputs[0], weight, flatten(bias)};
  }
};

struct Trio {
  Values weights, biases;
  Value merged;  // Made when the rewrite reaches the first of them.
};

}  // namespace

Values merge_projections(const Values& outputs) {
  const std::vector<Node*> order = topological_order(outputs);
  const Uses uses(order, outputs);
  std::unordered_map<const Node*, std::pair<std::shared_ptr<Trio>, int>> members;
  for (Node* node : order) {
    const std::optional<AttentionPattern> pattern = find_attention(*node, uses);
    if (!pattern) continue;
    const std::array heads{source_of(pattern->queries), source_of(pattern->keys), source_of(pattern->values)};
    const std::optional<Projection> first = Projection::of(heads[0]);
    const auto trio = std::make_shared<Trio>();
    for (const Value& each : heads) {
      const std::optional<Projection> projection = first ? Projection::of(each) : std::nullopt;
      if (!projection || !projection->x.is(first->x) || !same(each.shape(), heads[0].shape()) ||
          uses.readers(each.node()).size() != 1)
        break;
      trio->weights.push_back(projection->weight);
      trio->biases.push_back(projection->bias);
    }
    for (int i = 0; trio->weights.size() == heads.size() && i < std::ssize(heads); ++i)
      members[&heads[i].node()] = {trio, i};
  }
  if (members.empty()) return outputs;

  return rewrite(outputs, [&](const Node& original, const Value& current) {
    if (const auto* view = original.as<core::Strided>();
        view != nullptr && members.contains(&original.inputs[0].node()))
      return strided(current.node().inputs[0], *view, current.shape());
    const auto member = members.find(&original);
    const std::optional<Projection> projection =
        member != members.end() ? Projection::of(current) : std::nullopt;
    if (!projection) return current;
    const auto& [trio, place] = member->second;
    const Dim count = current.dim(-2);
    if (!trio->merged) {
      Dims shape = current.shape();
      shape[shape.size() - 2] = count * 3;
      trio->merged =
          reshape(matmul(projection->x, concat(trio->weights, 1)) + concat(trio->biases, 0), shape);
    }
    return narrow(trio->merged, -2, count * place, count);
  });
}

}  // namespace oarlock::cuda
