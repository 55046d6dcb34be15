#include "backends/cpu/cpu.h"

#include "backends/cpu/arena_layout.h"
#include "backends/cpu/bfloat16.h"
#include "backends/cpu/merge_groups.h"
#include "backends/cpu/quantization.h"
#include "backends/cpu/stage.h"
#include "base/run_guard.h"

namespace oarlock::cpu {
namespace {

class CpuSession final : public Session {
 public:
  explicit CpuSession(const Schedule& schedule)
      : schedule_(schedule),
        shapes_(schedule.steps.size()),
        memory_(schedule.slots.size()),
        places_(schedule.slots.size()) {
    for (size_t i = 0; i < schedule.steps.size(); ++i) {
      const Step& step = *schedule.steps[i].step;
      for (const Value& input : step.inputs) shapes_[i].inputs.emplace_back(input.rank(), -1);
      for (const Value& output : step.outputs) shapes_[i].outputs.emplace_back(output.rank(), -1);
      shapes_[i].settings.resize(step.settings.size());
    }
    for (size_t slot = 0; slot < schedule.slots.size(); ++slot) {
      memory_[slot] = schedule.slots[slot].constant.bytes();
      if (schedule.slots[slot].host >= 0) hosted_slots_.push_back(slot);
      if (const auto* input = schedule.slots[slot].value.node().as<core::Input>())
        input_slots_.emplace_back(input->position, slot);
    }
  }

  void bind(const Extents& extents, const Workspace& workspace) override {
    // A loop's counter changes on every turn, but often only a plain step reads it, and that does so as it
    // runs, from the extents that it was bound to.
    const bool was_bound = std::exchange(bound_to_, nullptr) == &extents;
    if (read_shapes(extents) || !was_bound) {
      if (!was_bound) stages_.clear();
      stages_ = bind_stages(schedule_, shapes_, extents, workspace.threads, std::move(stages_));
      lay_out_arena();
    }
    bound_to_ = &extents;
  }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    std::byte* arena = workspace.arena(arena_bytes_);
    if (std::exchange(arena_, arena) != arena) {
      for (size_t slot = 0; slot < places_.size(); ++slot) {
        if (is_in_arena(slot)) memory_[slot] = arena + places_[slot].offset;
      }
    }
    for (const auto& [position, slot] : input_slots_) memory_[slot] = inputs[position].bytes();
    outputs.clear();
    for (size_t i = 0; i < output_shapes_.size(); ++i) {
      outputs.emplace_back(schedule_.outputs[i].dtype(), output_shapes_[i],
                           output_buffer(i, inputs, outputs, workspace));
      memory_[schedule_.output_slots[i]] = outputs.back().bytes();
    }
    for (const size_t slot : hosted_slots_) memory_[slot] = memory_[schedule_.slots[slot].host];
    for (size_t i = 0; i < stages_.size(); ++i) {
      RunGuard::checkpoint();
      stages_[i]->run(memory_, arena + scratch_offsets_[i], workspace.profile);
    }
  }

 private:
  struct Place {
    int64_t offset = 0, bytes = 0;
  };

  bool is_in_arena(size_t slot) const {
    return schedule_.slots[slot].producer >= 0 && !schedule_.slots[slot].is_output &&
           schedule_.slots[slot].host < 0;
  }

  // Says whether anything that the stages depend on has changed.
  bool read_shapes(const Extents& extents) {
    bool any_changed = false;
    auto dim = schedule_.dims.begin();
    for (StepShapes& shapes : shapes_) {
      shapes.changed = false;
      const auto read = [&](Shape& shape) {
        for (int64_t& extent : shape) {
          const int64_t now = extents(*dim++);
          shapes.changed |= std::exchange(extent, now) != now;
        }
      };
      std::ranges::for_each(shapes.inputs, read);
      std::ranges::for_each(shapes.outputs, read);
      read(shapes.settings);
      any_changed |= shapes.changed;
    }
    output_shapes_.clear();
    for (const Value& output : schedule_.outputs) output_shapes_.push_back(extents(output.shape()));
    return any_changed;
  }

  void lay_out_arena() {
    std::ranges::fill(places_, Place());
    for (size_t i = 0; i < shapes_.size(); ++i) {
      const Schedule::Entry& entry = schedule_.steps[i];
      for (size_t j = 0; j < entry.outputs.size(); ++j) {
        places_[entry.outputs[j]].bytes = checked_multiply(element_count(shapes_[i].outputs[j]),
                                                           schedule_.slots[entry.outputs[j]].element_size);
      }
    }
    // An empty tensor may have no stage to write it, and needs no room.
    const auto needs_room = [&](int slot) { return is_in_arena(slot) && places_[slot].bytes > 0; };
    std::vector<int> reads_left(places_.size());
    for (const auto& stage : stages_) {
      for (const int slot : stage->reads) ++reads_left[slot];
    }
    ArenaLayout layout;
    scratch_offsets_.clear();
    for (const auto& stage : stages_) {
      const bool in_place = stage->works_in_place && needs_room(stage->reads[0]) &&
                            needs_room(stage->writes[0]) && reads_left[stage->reads[0]] == 1;
      for (const int slot : stage->writes) {
        if (needs_room(slot))
          places_[slot].offset =
              in_place ? places_[stage->reads[0]].offset : layout.take(places_[slot].bytes);
      }
      const int64_t scratch = checked_multiply(stage->scratch_bytes, stage->seats);
      scratch_offsets_.push_back(layout.take(scratch));
      layout.give_back(scratch_offsets_.back(), scratch);
      for (const int slot : std::span(stage->reads).subspan(in_place ? 1 : 0)) {
        if (--reads_left[slot] == 0 && needs_room(slot))
          layout.give_back(places_[slot].offset, places_[slot].bytes);
      }
      for (const int slot : stage->writes) {
        if (reads_left[slot] == 0 && needs_room(slot))
          layout.give_back(places_[slot].offset, places_[slot].bytes);
      }
    }
    arena_bytes_ = layout.size();
    arena_ = nullptr;
  }

  Buffer output_buffer(size_t output, std::span<const Tensor> inputs, const std::vector<Tensor>& earlier,
                       Workspace& workspace) {
    const int index = schedule_.output_slots[output];
    const Schedule::Slot& slot = schedule_.slots[index];
    if (slot.constant.defined()) return slot.constant.buffer();
    if (const auto* input = slot.value.node().as<core::Input>()) return inputs[input->position].buffer();
    const size_t first = std::ranges::find(schedule_.output_slots, index) - schedule_.output_slots.begin();
    if (first < output) return earlier[first].buffer();
    if (!schedule_.steps[slot.producer].step->works_in_place)
      return workspace.pool.take(places_[index].bytes);
    Buffer buffer = spare_input(slot, inputs);
    if (!buffer) buffer = workspace.pool.take(places_[index].bytes);
    last_results_[index] = buffer;
    return buffer;
  }

  // The memory of the step's first input, if that is its own last result and nothing else reads or holds it.
  // A loop that fills an array then does not copy it on every turn.
  Buffer spare_input(const Schedule::Slot& slot, std::span<const Tensor> inputs) {
    const Schedule::Entry& entry = schedule_.steps[slot.producer];
    const Schedule::Slot& source = schedule_.slots[entry.inputs[0]];
    const auto* input = source.value.node().as<core::Input>();
    if (input == nullptr || source.readers.size() > 1 || source.is_output) return {};
    const Tensor& tensor = inputs[input->position];
    const bool spare = tensor.is_sole_owner() && last_results_[entry.outputs[0]].lock() == tensor.buffer();
    return spare ? tensor.buffer() : Buffer();
  }

  const Schedule& schedule_;
  std::vector<std::pair<int, size_t>> input_slots_;
  std::vector<size_t> hosted_slots_;
  std::map<int, std::weak_ptr<std::byte>> last_results_;  // By slot, of the steps that work in place.
  const Extents* bound_to_ = nullptr;

  std::vector<StepShapes> shapes_;
  std::vector<Shape> output_shapes_;
  Stages stages_;

  std::vector<std::byte*> memory_;
  std::vector<Place> places_;
  Shape scratch_offsets_;
  int64_t arena_bytes_ = 0;
  std::byte* arena_ = nullptr;  // The one that `memory_` points into.
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const Values& outputs, const Kernels& kernels) : schedule_(outputs, kernels) {}
  std::unique_ptr<Session> start() const override { return std::make_unique<CpuSession>(schedule_); }

 private:
  Schedule schedule_;
};

}  // namespace

std::unique_ptr<Executable> compile(const Values& outputs, const Kernels& kernels, bool bfloat16) {
  const Values lowered = use_integers(merge_groups(outputs, kernels.lanes), kernels);
  return std::make_unique<CpuExecutable>(bfloat16 ? use_bfloat16(lowered, kernels) : lowered, kernels);
}

}  // namespace oarlock::cpu
