// The ranges that engines are built for. They are kept for the numbers that a run supplies, which are mostly
// the extents of the graph's inputs; those of inner tensors follow by the shape rules.
#pragma once

#include "backends/compiler.h"
#include "backends/tensorrt/options.h"

namespace oarlock::tensorrt {

class SourceRanges {
 public:
  SourceRanges(const LoweredGraph& graph, const Options& options);

  // Whether the user has given a range for all that can vary, so that no run need be awaited.
  bool is_complete() const;

  // Makes room for a run, unless it breaks a range that the user has fixed.
  bool admit(const Extents& run);

  // Those of `dims` over the ranges. `run` is any that the guards allow.
  Bounds bounds_of(const Dims& dims, const Extents& run) const;

 private:
  struct Interval {
    int64_t least, usual, greatest;
  };

  struct Source {
    std::optional<Interval> range;
    bool is_fixed = false;
    bool is_batch = false;
  };

  Extents nearest_allowed(int64_t Interval::*corner, const Extents& run) const;

  const Symbols& symbols_;
  Dims dims_;
  std::vector<Source> sources_;
  int64_t max_batch_size_;
};

}  // namespace oarlock::tensorrt
