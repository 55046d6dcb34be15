#include "backends/cuda/plan_builder.h"

#include "backends/cuda/kernel_writer.h"
#include "backends/reference/reference.h"

namespace oarlock::cuda {

SlotId PlanBuilder::add(Slot slot) {
  plan.slots.push_back(std::move(slot));
  return static_cast<SlotId>(plan.slots.size()) - 1;
}

SlotId PlanBuilder::new_slot(DType dtype, Dim count) { return add({Slot::kTemporary, dtype, count}); }

SlotId PlanBuilder::new_table(int64_t bytes_each, Dim count, const Dims& settings,
                              std::function<void(const Extents&, std::byte*)> fill) {
  plan.table_settings.insert(plan.table_settings.end(), settings.begin(), settings.end());
  return add({.kind = Slot::kTable,
              .dtype = DType::kInt64,
              .count = count * ceil_div(bytes_each, size_of(DType::kInt64)),
              .fill = std::move(fill)});
}

SlotId PlanBuilder::upload(const Tensor& tensor) {
  return add({.kind = Slot::kWeight,
              .dtype = tensor.dtype(),
              .count = tensor.size(),
              .weight = device_.upload(tensor)});
}

SlotId PlanBuilder::find(const Value& value) {
  const Node& node = value.node();
  if (const auto known = slots_.find({&node, value.index()}); known != slots_.end()) return known->second;
  SlotId slot = kNoSlot;
  if (const auto* input = node.as<core::Input>()) {
    slot = add({Slot::kInput, value.dtype(), value.size(), input->position});
  } else if (const auto* constant = node.as<core::Constant>()) {
    slot = upload(constant->weight->tensor());
  } else if (const auto* dims = node.as<core::FromDims>()) {
    slot = new_table(sizeof(int64_t), std::ssize(dims->values), dims->values,
                     [values = dims->values](const Extents& extents, std::byte* table) {
                       std::ranges::copy(extents(values), reinterpret_cast<int64_t*>(table));
                     });
  }
  if (slot != kNoSlot) assign(value, slot);
  return slot;
}

SlotId PlanBuilder::in_memory(const Value& value) {
  const SlotId slot = find(value);
  if (slot != kNoSlot) return slot;
  require(only_reshapes(value.node()), "the plan for the GPU has no memory for {}", name_of(value.node()));
  return in_memory(value.node().inputs[0]);
}

SlotId PlanBuilder::in_memory(const Value& value, DType dtype) {
  const Key key{&value.node(), value.index()};
  if (only_reshapes(value.node()) && !slots_.contains(key)) return in_memory(value.node().inputs[0], dtype);
  const bool is_weight = value.node().as<core::Constant>() != nullptr;
  if ((is_weight ? value.dtype() : this->dtype(in_memory(value))) == dtype) return in_memory(value);
  const auto [place, is_new] = converted_.try_emplace({key, dtype});
  if (is_new) place->second = copy_of(value, dtype);
  return place->second;
}

SlotId PlanBuilder::copy_of(const Value& value, DType dtype) {
  if (value.is_constant()) return upload(reference::evaluate(value).converted(dtype));
  const SlotId slot = new_slot(dtype, value.size());
  add_step(value.node(), {{"copy", {}, {KernelWriter(*this).each_element(value, slot)}}});
  return slot;
}

SlotId PlanBuilder::filter(const Node& node, const std::array<int, 4>& order, DType dtype) {
  const auto [place, is_new] = filters_.try_emplace(&node);
  if (!is_new) return place->second;
  const Value& filter = node.inputs[1];
  core::Strided view{Dims(order.size()), {}};
  Dims shape;
  for (const int axis : order) {
    view.axes.push_back({axis, 1});
    shape.push_back(filter.dim(axis));
  }
  const Value turned = make_value(std::move(view), {filter}, {filter.dtype(), shape});
  turned.node().origin = node.origin;
  return place->second = copy_of(turned, dtype);
}

size_t PlanBuilder::add_kernel(KernelSource source) {
  sources.push_back(std::move(source));
  return sources.size() - 1;
}

int64_t PlanBuilder::add_fault_site(FaultSite::Kind kind, const Node& node) {
  plan.fault_sites.push_back({kind, node.place()});
  return std::ssize(plan.fault_sites);
}

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

ViewPlace place_of(const core::Strided& view, const Dims& input) {
  const Dims strides = dense_strides(input);
  ViewPlace place;
  for (size_t axis = 0; axis < input.size(); ++axis)
    place.offset = place.offset + view.starts[axis] * strides[axis];
  for (const auto& [source, step] : view.axes)
    place.strides.push_back(source == core::Strided::kRepeat ? Dim(0) : strides[source] * step);
  return place;
}

}  // namespace oarlock::cuda
