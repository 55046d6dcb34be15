// What the samples show of a layer's input, channel by channel.
#pragma once

#include <vector>

#include "cli/quantize/layers.h"

namespace oarlock {

struct ChannelStatistics {
  float low, high;
  double sum = 0, squares = 0;
};

struct InputStatistics {
  Shape broadcast_shape;  // Of a tensor with a number for each channel.
  int64_t positions = 0;
  std::vector<ChannelStatistics> channels;

  void observe(const Layer& layer, const Tensor& input);

  double mean(size_t channel) const { return channels[channel].sum / static_cast<double>(positions); }
  double variance(size_t channel) const;
};

}  // namespace oarlock
