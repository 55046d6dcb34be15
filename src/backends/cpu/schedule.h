// A graph as a flat list of steps, with a slot for each tensor that passes between them.
#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace oarlock::cpu {

struct Schedule {
  struct Slot {
    Value value;  // Values that only reshape it share the slot.
    int64_t element_size;
    int producer = -1;  // A step; -1 for an input or a constant.
    std::vector<int> readers;
    bool is_output = false;
    int host = -1;  // An output that is computed from it in place, and lends it its memory.
    Tensor constant;
  };

  struct Entry {
    std::unique_ptr<Step> step;
    std::vector<int> inputs, outputs;  // Slots.
  };

  // Fuses what it can and packs the weights.
  Schedule(const Values& results, const Kernels& kernels);

  Values outputs;
  std::vector<int> output_slots;
  std::vector<Entry> steps;
  std::vector<Slot> slots;

  // The extents of each step's inputs and outputs, and its settings, in that order. Binding finds the cache
  // cold, and reads these much faster than the graph.
  Dims dims;
};

}  // namespace oarlock::cpu
