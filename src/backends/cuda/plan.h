// A graph as the GPU runs it: memory, and steps that call a library or launch generated kernels. Every size
// is a Dim, so one plan serves all shapes. It holds no node, and so no weight in host memory.
#pragma once

#include "backends/cuda/device.h"
#include "graph/node.h"

namespace oarlock::cuda {

using SlotId = int;
inline constexpr SlotId kNoSlot = -1;

// Three int64: the number of a site, counted from 1, and two numbers of that site's. See Fault in the
// kernels.
inline constexpr SlotId kFaultSlot = 0;

struct Slot {
  // In the order in which the arena has them, so that one copy goes up and one comes down.
  enum Kind : uint8_t { kInput, kTable, kFault, kOutput, kTemporary, kWeight };

  Kind kind;
  DType dtype;
  Dim count;
  int position = 0;                                      // Of an input.
  std::function<void(const Extents&, std::byte*)> fill;  // A table is worked out when shapes change.
  Resource weight;
};

// One word of a kernel's parameter: a number, or the address of a slot plus that many bytes.
struct Argument {
  Dim number;
  SlotId slot = kNoSlot;
};

// How many threads share a line.
enum class Team : uint8_t {
  kOne,
  kByExtent,    // A block if lines are long and either few or contiguous, and otherwise one.
  kThreadEach,  // A block with a thread for each element, as far as that goes.
};

struct Launch {
  size_t kernel;
  std::vector<Argument> arguments;
  Dim lines;
  Team team = Team::kOne;
  Dim extent = 1, inner = 1;
};

using Layout = LayoutOf<Dim>;

struct LibraryCall {
  Operation operation;  // Without its layouts and its padding.
  std::array<Layout, kRoles> layouts;
  std::array<Dim, 2> before, after;
  std::array<SlotId, kRoles> slots{kNoSlot, kNoSlot, kNoSlot, kNoSlot, kNoSlot};
};

// One way to do a step.
struct Route {
  std::string name;
  std::optional<LibraryCall> call;
  std::vector<Launch> launches;  // After the call.
};

struct Step {
  std::string origin;
  std::vector<Route> routes;  // The first that the libraries accept is taken. The last needs none of them.
};

struct FaultSite {
  enum Kind : uint8_t { kIndex, kDivision, kSequence };
  Kind kind;
  std::string origin;
};

struct Plan {
  struct Output {
    SlotId slot;
    TensorType type;
  };

  std::vector<Slot> slots{{Slot::kFault, DType::kInt64, 3}};
  std::vector<Step> steps;
  std::vector<Output> outputs;
  std::vector<FaultSite> fault_sites;
  std::vector<void*> kernels;

  // All that the tables depend on, beside their sizes.
  Dims table_settings;
};

// `outputs` is a group of a graph that has been through `prepare`.
Plan make_plan(const Values& outputs, Device& device, const Options& options);

}  // namespace oarlock::cuda
