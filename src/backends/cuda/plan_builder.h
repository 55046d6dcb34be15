// A plan in the making: where each value lies, and the steps so far.
#pragma once

#include "backends/cuda/plan.h"

namespace oarlock::cuda {

class PlanBuilder {
 public:
  explicit PlanBuilder(Device& device) : device_(device) {}

  SlotId new_slot(DType dtype, Dim count);
  SlotId new_table(int64_t bytes_each, Dim count, const Dims& settings,
                   std::function<void(const Extents&, std::byte*)> fill);
  void assign(const Value& value, SlotId slot) { slots_[{&value.node(), value.index()}] = slot; }

  // kNoSlot if the value must be computed.
  SlotId find(const Value& value);

  // For a value that is stored, or only reshapes one that is. The second may add a step that converts it.
  SlotId in_memory(const Value& value);
  SlotId in_memory(const Value& value, DType dtype);

  // A copy, made now or by a new step, of a value that need not belong to the graph.
  SlotId copy_of(const Value& value, DType dtype);

  // The filter of a Conv or a ConvTranspose, with its axes in that order.
  SlotId filter(const Node& node, const std::array<int, 4>& order, DType dtype);

  size_t add_kernel(KernelSource source);
  int64_t add_fault_site(FaultSite::Kind kind, const Node& node);
  void add_step(const Node& node, std::vector<Route> routes) {
    plan.steps.push_back({node.place(), std::move(routes)});
  }

  DType dtype(SlotId slot) const { return plan.slots[slot].dtype; }

  Plan plan;
  std::vector<KernelSource> sources;  // Of the plan's kernels.

 private:
  using Key = std::pair<const Node*, int>;

  SlotId add(Slot slot);
  SlotId upload(const Tensor& tensor);

  Device& device_;
  std::map<Key, SlotId> slots_;
  std::map<std::pair<Key, DType>, SlotId> converted_;
  std::map<const Node*, SlotId> filters_;
};

// Row-major.
Dims dense_strides(const Dims& shape);

// Where a view's elements lie in its input.
struct ViewPlace {
  Dim offset;
  Dims strides;
};
ViewPlace place_of(const core::Strided& view, const Dims& input);

}  // namespace oarlock::cuda
