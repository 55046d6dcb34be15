// What a bound schedule runs: a stage is one job, or a chain of row jobs, with one hand-over to the threads.
#pragma once

#include "backends/backend.h"
#include "backends/cpu/schedule.h"

namespace oarlock::cpu {

// The shapes of one step in one run.
struct StepShapes {
  std::vector<Shape> inputs, outputs;
  Shape settings;
  bool changed = true;  // Since the last binding.
};

class Stage {
 public:
  virtual ~Stage() = default;

  // `memory` has the address of each slot. `scratch` has `scratch_bytes` for each of `seats` threads.
  virtual void run(std::span<std::byte* const> memory, std::byte* scratch, Profile* profile) = 0;

  std::vector<int> reads, writes;  // Slots.
  int last_step = 0;
  int seats = 1;
  int64_t scratch_bytes = 0;
  bool works_in_place = false;
};

using Stages = std::vector<std::unique_ptr<Stage>>;

// Binds the steps, and joins those that gain from it into chains. It keeps the `earlier` stages of small
// steps that have not changed, as most have not from one turn of a loop to the next. The arguments outlive
// the stages.
Stages bind_stages(const Schedule& schedule, std::span<const StepShapes> shapes, const Extents& extents,
                   int threads, Stages earlier);

inline std::string step_label(std::string_view kernel, const StepShapes& shapes) {
  return format("{} {}", kernel, shapes.outputs[0]);
}

}  // namespace oarlock::cpu
