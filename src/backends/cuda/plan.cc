#include "backends/cuda/fusion.h"
#include "backends/cuda/kernel_writer.h"
#include "backends/cuda/steps.h"

namespace oarlock::cuda {
namespace {

// For profiles: a convolution or its like inside the kernel says more than the Map that ends it.
std::string kernel_name(const Node& root, const Stored& stored) {
  std::vector<const Node*> inside{&root};
  for (size_t i = 0; i < inside.size(); ++i) {
    if (loops(*inside[i])) return name_of(*inside[i]);
    for (const Value& input : inside[i]->inputs) {
      if (!stored.contains(&input.node()) && std::ranges::count(inside, &input.node()) == 0)
        inside.push_back(&input.node());
    }
  }
  return root.as<core::Map>() != nullptr ? "map" : name_of(root);
}

void add_output(PlanBuilder& builder, const Value& value) {
  SlotId slot = builder.in_memory(value);
  const Slot& stored = builder.plan.slots[slot];
  if (stored.kind != Slot::kTemporary || stored.dtype != value.dtype()) {
    slot = builder.new_slot(value.dtype(), value.size());
    builder.add_step(value.node(), {{"copy", {}, {KernelWriter(builder).each_element(value, slot)}}});
  }
  builder.plan.slots[slot].kind = Slot::kOutput;
  builder.plan.outputs.push_back({slot, value.type()});
}

}  // namespace

Plan make_plan(const Values& outputs, Device& device, const Options& options) {
  const std::vector<Node*> order = topological_order(outputs);
  const Layers layers = find_layers(order, Uses(order, outputs), options);
  const Stored stored = choose_stored(order, outputs, layers, options);
  PlanBuilder builder(device);
  LayerPlanner layer_planner(builder, options);
  for (Node* node : order) {
    const auto type = stored.find(node);
    if (type == stored.end()) continue;
    const auto output = [&](size_t index) {
      return Value(node->shared_from_this(), static_cast<int>(index));
    };
    std::vector<SlotId> results;
    for (size_t i = 0; i < node->outputs.size(); ++i)
      results.push_back(builder.new_slot(i == 0 ? type->second : output(i).dtype(), output(i).size()));
    const auto routes = [&]() -> std::vector<Route> {
      if (const auto layer = layers.find(node); layer != layers.end())
        return layer_planner.routes(layer->second, results[0]);
      if (works_on_lines(*node)) return {{name_of(*node), {}, line_launches(builder, *node, results)}};
      return {{kernel_name(*node, stored), {}, {KernelWriter(builder).each_element(output(0), results[0])}}};
    };
    builder.add_step(*node, at_place([&] { return node->place(); }, routes));
    for (size_t i = 0; i < results.size(); ++i) builder.assign(output(i), results[i]);
  }
  for (const Value& output : outputs) add_output(builder, output);
  builder.plan.kernels = device.kernels(builder.sources, options);
  return std::move(builder.plan);
}

}  // namespace oarlock::cuda
