// Fuses the elementwise operators after a convolution or a matrix product into its kernel.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "graph/graph.h"

namespace oarlock::cpu {

class FusedEpilogue {
 public:
  struct Abilities {
    bool per_channel;  // The channels are the last axis, whose extent is a constant.
    bool residual;
    bool quantizes;
  };

  // Changes nothing yet.
  FusedEpilogue(const Value& sums, const Abilities& abilities);

  // Takes in `reader`, a node that reads `result()`, if the kernel can do it too. After a refusal it is as it
  // was.
  bool absorb(Node& reader);

  const Value& result() const { return result_; }
  const Value& residual() const { return residual_; }  // Of the result's shape, or absent.

  // For a kernel that writes several pixels as one row of channels.
  void repeat_channels(int64_t times);

  // Points into this object.
  Epilogue view();

 private:
  using Channels = std::vector<float>;

  struct Stage {
    EpilogueStage::Kind kind;
    float low = 0, high = 0;
    Channels scale, bias;
  };

  std::optional<Channels> per_channel(const Value& value) const;
  bool absorb_quantization(const Node& reader);
  bool absorb_map(const Node& reader);
  bool absorb_constant(ScalarOp op, const Channels& values, bool on_the_right);
  void add_affine(Channels scale, Channels bias);
  void add_clamp(float low, float high);
  Channels filled(float value) const { return Channels(channels_ + kMaxLanes, value); }

  Value result_, residual_;
  Abilities abilities_;
  int64_t channels_;
  std::vector<Stage> stages_;
  std::vector<EpilogueStage> viewed_;
};

}  // namespace oarlock::cpu
