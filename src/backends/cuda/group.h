// One group of a cut graph, on the GPU.
#pragma once

#include "backends/backend.h"
#include "backends/cuda/lane.h"
#include "backends/cuda/plan.h"

namespace oarlock::cuda {

// Gives all the groups that run in one workspace, which is one clone's, the same lane.
class Lanes {
 public:
  explicit Lanes(const Device& device) : device_(device) {}
  std::shared_ptr<Lane> of(const Workspace& workspace);

 private:
  const Device& device_;
  std::mutex mutex_;
  std::map<const Workspace*, std::weak_ptr<Lane>> lanes_;
};

std::unique_ptr<Executable> make_group(Plan plan, std::shared_ptr<Lanes> lanes, bool captures_graphs);

}  // namespace oarlock::cuda
