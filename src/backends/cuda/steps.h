// The steps that are more than one expression for each element.
#pragma once

#include "backends/cuda/layers.h"
#include "backends/cuda/plan_builder.h"

namespace oarlock::cuda {

// For a node that `works_on_lines`. `results` has a slot for each of its outputs.
std::vector<Launch> line_launches(PlanBuilder& builder, const Node& node, const std::vector<SlotId>& results);

class LayerPlanner {
 public:
  LayerPlanner(PlanBuilder& builder, const Options& options) : builder_(builder), options_(options) {}

  std::vector<Route> routes(const Layer& layer, SlotId result);

 private:
  struct Mask {
    Value value;
    Dims shape;
    SlotId slot;
  };

  LibraryCall product(const Layer& layer);
  LibraryCall convolution(const Layer& layer);
  LibraryCall attention(const Layer& layer);
  void place_mask(const Layer& layer, LibraryCall& call);
  Launch attention_kernel(const LibraryCall& call);

  PlanBuilder& builder_;
  const Options& options_;
  std::vector<Mask> half_masks_;  // A transformer's layers share theirs.
};

}  // namespace oarlock::cuda
