#include "formats/anakin_fusion.h"

#include <algorithm>
#include <array>

namespace oarlock {
namespace {

// A later operator of a fused node, known by the prefix of its attributes.
struct Stage {
  std::string_view word;  // Its part of the fused type's name.
  std::string_view prefix, type;
  bool is_foldable = false;  // Into the weights of the convolution before it.
};

// In the order in which they apply.
constexpr auto kStages = std::to_array<Stage>({
    {"Batchnorm", "batchnorm_0_", "BatchNorm", true},
    {"Scale", "scale_0_", "Scale", true},
    {"AffineChannel", "affine_channel_0_", "AffineChannel", true},
    {"Relu", "relu_0_", "ReLU"},
    {"Activation", "prelu_0_", "Activation"},
    {"Pool", "pooling_0_", "Pooling"},
    {"Power", "power_0_", "Power"},
    {"Dense", "dense_1_", "Dense"},
});

constexpr auto kFirstStages = std::to_array<Stage>({
    {"Conv", "", "Convolution"},
    {"Deconv", "", "Deconvolution"},
    {"Eltwise", "", "Eltwise"},
    {"Permute", "", "Permute"},
    {"Dense", "", "Dense"},
});

// Moves the stage's attributes and weights out of `node`.
Operation extract(Operation& node, const Stage& stage) {
  Operation operation{.type = std::string(stage.type), .dialect = Dialect::kAnakin};
  const auto belongs = [&](std::string_view name) { return name.starts_with(stage.prefix); };
  for (const auto& [name, value] : node.attributes) {
    if (belongs(name)) operation.attributes.emplace(name.substr(stage.prefix.size()), value);
  }
  for (const Slot& slot : node.inputs) {
    if (belongs(slot.name))
      operation.inputs.push_back({slot.name.substr(stage.prefix.size()), slot.variables});
  }
  std::erase_if(node.attributes, [&](const auto& entry) { return belongs(entry.first); });
  std::erase_if(node.inputs, [&](const Slot& slot) { return belongs(slot.name); });
  return operation;
}

// A residual sum is saved as "ConvEltwise" followed by "Gather", whose names do not tell their stages.
std::string spell_out_type(const Operation& node) {
  const auto if_has = [&](const char* attribute, const char* word) {
    return node.attributes.contains(attribute) ? word : "";
  };
  if (node.type == "ConvEltwise") {
    return format("Conv{}{}", if_has("batchnorm_0_epsilon", "Batchnorm"), if_has("scale_0_axis", "Scale"));
  }
  if (node.type == "Gather") return format("Eltwise{}", if_has("relu_0_alpha", "Relu"));
  return node.type;
}

// Empty if `name` is not made of the stages' words.
std::vector<Stage> stages_named(std::string_view name) {
  std::vector<Stage> stages;
  const auto take = [&](const Stage& stage) {
    if (!name.starts_with(stage.word)) return false;
    name.remove_prefix(stage.word.size());
    stages.push_back(stage);
    return true;
  };
  if (std::ranges::none_of(kFirstStages, take)) return {};
  for (const Stage& stage : kStages) take(stage);
  return name.empty() ? stages : std::vector<Stage>();
}

}  // namespace

std::vector<Operation> unfuse_anakin_node(Operation node) {
  const std::vector<Stage> stages = stages_named(spell_out_type(node));
  const bool is_folded = node.attributes.contains("is_param_updated");
  std::vector<Operation> chain(1);
  for (size_t i = 1; i < stages.size(); ++i) {
    Operation operation = extract(node, stages[i]);
    if (stages[i].prefix == "prelu_0_") operation.attributes["type"] = std::vector<std::string>{"PReLU"};
    if (!is_folded || !stages[i].is_foldable) chain.push_back(std::move(operation));
  }
  if (!stages.empty()) node.type = stages[0].type;
  chain[0] = std::move(node);
  return chain;
}

}  // namespace oarlock
