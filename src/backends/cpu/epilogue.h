// Fuses the elementwise operators after a convolution or a matrix product into its kernel.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "graph/graph.h"

namespace oarlock::cpu {

class FusedEpilogue {
 public:
  // Changes nothing yet. The channels are the last axis of `product`, whose extent is a constant.
  explicit FusedEpilogue(const Value& product);

  // Takes in `reader`, a node that reads `result()`, if the kernel can do it too.
  bool absorb(Node& reader, bool allow_residual);

  const Value& result() const { return result_; }
  const Value& residual() const { return residual_; }  // Of the result's shape, or absent.

  // For a kernel that writes several pixels as one row of channels.
  void repeat_channels(int64_t times);

  // Points into this object.
  Epilogue view() const;

 private:
  using Channels = std::vector<float>;

  std::optional<Channels> per_channel(const Value& value) const;
  bool absorb_constant(ScalarOp op, const Channels& values, bool on_the_right);
  bool absorb_affine(const Channels& scale, const Channels& bias);
  bool can_activate() const { return settings_.activation == Epilogue::kNone && late_scale_.empty(); }
  Channels filled(float value) const { return Channels(channels_ + kMaxLanes, value); }

  Value result_, residual_;
  int64_t channels_;
  Epilogue settings_;
  Channels scale_, bias_, slopes_, late_scale_, late_bias_;
};

}  // namespace oarlock::cpu
