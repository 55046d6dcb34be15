#include "backends/cpu/merge_groups.h"

#include "backends/cpu/steps/steps.h"
#include "graph/builder.h"
#include "graph/graph.h"

namespace oarlock::cpu {
namespace {

// From [outputs, channels, ...] to [outputs, merged * channels, ...].
Tensor block_diagonal(const Tensor& filter, int64_t group_outputs, int64_t merged) {
  Shape shape = filter.shape();
  shape[1] *= merged;
  Tensor wide = Tensor::zeros(DType::kFloat32, shape);
  const int64_t row = filter.size() / shape[0];
  for (int64_t output = 0; output < shape[0]; ++output) {
    std::copy_n(filter.data<float>() + output * row, row,
                wide.data<float>() + (output * merged + output / group_outputs % merged) * row);
  }
  return wide;
}

}  // namespace

Values merge_groups(const Values& outputs, int64_t lanes) {
  return rewrite(outputs, [&](const Node&, const Value& current) {
    const Node& node = current.node();
    const auto* conv = node.as<core::Conv>();
    if (conv == nullptr || !takes_epilogue(node) || is_depthwise(node)) return current;
    const int64_t group_outputs = current.dim(3).hint() / conv->groups;
    int64_t merged = std::min(conv->groups, lanes / group_outputs);
    while (merged > 1 && conv->groups % merged != 0) --merged;
    if (merged <= 1) return current;
    const Weight& filter = *float_weight(node.inputs[1]);
    const auto wide = filter.form<WeightPtr>(format("merged {} of {}", merged, conv->groups), [&] {
      return std::make_shared<const Weight>(block_diagonal(filter.tensor(), group_outputs, merged));
    });
    return make_value(core::Conv{conv->window, conv->groups / merged}, {node.inputs[0], constant(*wide)},
                      current.type());
  });
}

}  // namespace oarlock::cpu
