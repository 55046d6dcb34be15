// One group of a cut graph, on the GPU.
#pragma once

#include "backends/backend.h"
#include "backends/cuda/lane.h"
#include "backends/cuda/plan.h"

namespace oarlock::cuda {

std::unique_ptr<Executable> make_group(Plan plan, std::shared_ptr<Lanes> lanes, bool captures_graphs);

}  // namespace oarlock::cuda
