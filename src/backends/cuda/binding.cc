#include "backends/cuda/binding.h"

#include "backends/cpu/arena_layout.h"
#include "base/blocks.h"

namespace oarlock::cuda {
namespace {

int64_t aligned(int64_t bytes) {
  return checked_add(bytes, kDeviceAlignment - 1) / kDeviceAlignment * kDeviceAlignment;
}

// Nothing if a tensor is empty, which the libraries do not take.
std::optional<Operation> operation_at(const LibraryCall& call, const Extents& extents) {
  Operation operation = call.operation;
  for (const int axis : {0, 1}) {
    operation.window[axis].before = extents(call.before[axis]);
    operation.window[axis].after = extents(call.after[axis]);
  }
  for (int role = 0; role < kRoles; ++role) {
    if (call.slots[role] == kNoSlot) continue;
    auto& [shape, strides, offset] = operation.tensors[role];
    std::ranges::transform(call.layouts[role].shape, shape.begin(), std::cref(extents));
    std::ranges::transform(call.layouts[role].strides, strides.begin(), std::cref(extents));
    offset = extents(call.layouts[role].offset);
    if (element_count(shape) == 0) return std::nullopt;
  }
  return operation;
}

// These sizes follow common practice, and have not been tuned on a GPU.
Grid grid_of(const Launch& launch, const Extents& extents) {
  constexpr int64_t kWarp = 32, kMostLanes = 512, kLinesInBlock = 256, kElementsEach = 4, kManyLines = 16384;
  const int64_t lines = extents(launch.lines), extent = extents(launch.extent);
  const bool is_long =
      extents(launch.inner) == 1 ? extent >= kWarp : extent > 4 * kWarp && lines < kManyLines;
  int64_t lanes = 1;
  if (launch.team == Team::kThreadEach || (launch.team == Team::kByExtent && is_long)) {
    const int64_t wanted = launch.team == Team::kThreadEach ? extent : extent / kElementsEach;
    lanes = round_up(std::clamp(wanted, kWarp, kMostLanes), kWarp);
  }
  const int64_t in_block = lanes == 1 ? kLinesInBlock : 1, blocks = ceil_div(lines, in_block);
  if (blocks > INT32_MAX)
    unsupported("{} lines are more than one kernel can take; use a smaller input", lines);
  return {static_cast<uint32_t>(blocks), static_cast<uint32_t>(lanes), static_cast<uint32_t>(in_block)};
}

template <class Visit>
void for_each_slot(const Route& route, const Visit& visit) {
  for (int role = 0; route.call && role < kRoles; ++role) {
    if (route.call->slots[role] != kNoSlot) visit(route.call->slots[role]);
  }
  for (const Launch& launch : route.launches) {
    for (const Argument& argument : launch.arguments) {
      if (argument.slot != kNoSlot) visit(argument.slot);
    }
  }
}

}  // namespace

Binding::Binding(const Plan& plan, const Extents& extents, Lane& lane)
    : plan_(plan), places_(plan.slots.size()) {
  for (const Step& step : plan.steps) {
    BoundStep& bound = steps_.emplace_back();
    for (const Route& route : step.routes) {
      bound.route = &route;
      if (!route.call) break;
      if (const std::optional<Operation> operation = operation_at(*route.call, extents))
        bound.library = at_place([&] { return step.origin; }, [&] { return lane.plan(*operation); });
      if (bound.library.handle) break;
    }
  }
  lay_out_arena(extents);
}

void Binding::lay_out_arena(const Extents& extents) {
  const std::vector<Slot>& slots = plan_.slots;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    places_[slot].bytes = checked_multiply(extents(slots[slot].count), size_of(slots[slot].dtype));
  int64_t first_table = 0;
  for (const Slot::Kind kind : {Slot::kInput, Slot::kTable, Slot::kFault, Slot::kOutput}) {
    if (kind == Slot::kTable) first_table = staging_bytes_;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      if (slots[slot].kind != kind) continue;
      places_[slot].offset = staging_bytes_;
      staging_bytes_ = checked_add(staging_bytes_, aligned(places_[slot].bytes));
    }
  }
  require_room(staging_bytes_, 1);
  tables_.resize(places_[kFaultSlot].end() - first_table);
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (slots[slot].fill && places_[slot].bytes > 0)
      slots[slot].fill(extents, &tables_[places_[slot].offset - first_table]);
  }

  // The layout rounds a block up to the host's alignment, and beyond it if it is there already.
  cpu::ArenaLayout layout;
  const auto request = [](int64_t bytes) { return aligned(std::max<int64_t>(bytes, 1)) - 1; };
  std::vector<int> uses_left(slots.size());
  std::vector<bool> is_placed(slots.size());
  for (const BoundStep& step : steps_) for_each_slot(*step.route, [&](SlotId slot) { ++uses_left[slot]; });
  for (BoundStep& step : steps_) {
    for_each_slot(*step.route, [&](SlotId slot) {
      if (slots[slot].kind != Slot::kTemporary || is_placed[slot]) return;
      is_placed[slot] = true;
      places_[slot].offset = checked_add(staging_bytes_, layout.take(request(places_[slot].bytes)));
    });
    const int64_t scratch = layout.take(request(step.library.scratch_bytes));
    layout.give_back(scratch, request(step.library.scratch_bytes));
    step.scratch_offset = checked_add(staging_bytes_, scratch);
    for_each_slot(*step.route, [&](SlotId slot) {
      if (--uses_left[slot] == 0 && is_placed[slot])
        layout.give_back(places_[slot].offset - staging_bytes_, request(places_[slot].bytes));
    });
  }
  arena_bytes_ = checked_add(staging_bytes_, layout.size());
}

void Binding::stage_tables(std::byte* staging) const {
  std::copy_backward(tables_.begin(), tables_.end(), staging + places_[kFaultSlot].end());
}

std::byte* Binding::address(SlotId slot, std::byte* arena) const {
  if (slot == kNoSlot) return nullptr;
  const Resource& weight = plan_.slots[slot].weight;
  return weight ? static_cast<std::byte*>(weight.get()) : arena + places_[slot].offset;
}

void Binding::enqueue(size_t step, const Extents& extents, const Lane& lane, std::byte* arena) const {
  const auto& [route, library, scratch_offset] = steps_[step];
  if (route->call) {
    std::array<void*, kRoles> tensors{};
    for (int role = 0; role < kRoles; ++role) tensors[role] = address(route->call->slots[role], arena);
    lane.device().call(&Plugin::execute, library.handle.get(), tensors.data(), arena + scratch_offset);
  }
  std::vector<int64_t> words;
  for (const Launch& launch : route->launches) {
    const Grid grid = grid_of(launch, extents);
    if (grid.blocks == 0) continue;
    words.clear();
    for (const auto& [number, slot] : launch.arguments)
      words.push_back(reinterpret_cast<intptr_t>(address(slot, arena)) + extents(number));
    lane.device().call(&Plugin::launch, lane.stream(), plan_.kernels[launch.kernel], grid, words.data());
  }
}

Dims varying_dims(const Plan& plan) {
  Dims dims;
  const auto note = [&](std::span<const Dim> some) {
    std::ranges::copy_if(some, std::back_inserter(dims), [](Dim dim) { return !dim.constant(); });
  };
  for (const Slot& slot : plan.slots) note({&slot.count, 1});
  note(plan.table_settings);
  for (const Step& step : plan.steps) {
    for (const Route& route : step.routes) {
      for (const Launch& launch : route.launches) {
        note(std::array{launch.lines, launch.extent, launch.inner});
        for (const Argument& argument : launch.arguments) note({&argument.number, 1});
      }
      if (!route.call) continue;
      note(route.call->before);
      note(route.call->after);
      for (const Layout& layout : route.call->layouts) {
        note(layout.shape);
        note(layout.strides);
        note({&layout.offset, 1});
      }
    }
  }
  return dims;
}

}  // namespace oarlock::cuda
