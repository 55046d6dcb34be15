// A plan at one set of shapes: the route of each step, and the place of each slot in the arena.
#pragma once

#include "backends/cuda/lane.h"
#include "backends/cuda/plan.h"

namespace oarlock::cuda {

class Binding {
 public:
  struct Place {
    int64_t offset = 0, bytes = 0;
    int64_t end() const { return offset + bytes; }
  };

  Binding(const Plan& plan, const Extents& extents, Lane& lane);

  // The arena begins with the inputs, the tables, the fault and the outputs. The staging memory mirrors
  // those.
  const Place& place(SlotId slot) const { return places_[slot]; }
  int64_t staging_bytes() const { return staging_bytes_; }
  int64_t arena_bytes() const { return arena_bytes_; }

  // Writes the tables and a clear fault.
  void stage_tables(std::byte* staging) const;

  const Route& route(size_t step) const { return *steps_[step].route; }

  // `extents` must agree with those that it was made for.
  void enqueue(size_t step, const Extents& extents, const Lane& lane, std::byte* arena) const;

 private:
  struct BoundStep {
    const Route* route;
    LibraryPlan library;
    int64_t scratch_offset = 0;
  };

  void lay_out_arena(const Extents& extents);
  std::byte* address(SlotId slot, std::byte* arena) const;

  const Plan& plan_;
  std::vector<BoundStep> steps_;
  std::vector<Place> places_;
  std::vector<std::byte> tables_;  // They end where the fault does.
  int64_t staging_bytes_ = 0, arena_bytes_ = 0;
};

// The Dims that a binding depends on.
Dims varying_dims(const Plan& plan);

}  // namespace oarlock::cuda
