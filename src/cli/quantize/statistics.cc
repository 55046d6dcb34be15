#include "cli/quantize/statistics.h"

#include <cmath>

namespace oarlock {

void InputStatistics::observe(const Layer& layer, const Tensor& input) {
  if (input.size() == 0) return;
  const std::span shape = input.shape();
  const int first = normalize_axis(layer.first_channel_axis, input.rank());
  const int end = normalize_axis(layer.last_channel_axis, input.rank()) + 1;
  const int64_t count = element_count(shape.subspan(first, end - first));
  const int64_t inner = element_count(shape.subspan(end));
  if (channels.empty()) {
    broadcast_shape.assign(shape.begin() + first, shape.begin() + end);
    broadcast_shape.resize(input.rank() - first, 1);
    channels.resize(count, {INFINITY, -INFINITY});
  }
  require(count == std::ssize(channels), "the layer \"{}\" gets {} channels, where other samples give it {}",
          layer.name, count, channels.size());

  const float* next = input.data<float>();
  for (const float* const last = next + input.size(); next != last;) {
    for (ChannelStatistics& channel : channels) {
      ChannelStatistics seen = channel;
      for (const float value : std::span(std::exchange(next, next + inner), inner)) {
        seen = {std::min(seen.low, value), std::max(seen.high, value), seen.sum + value,
                seen.squares + static_cast<double>(value) * value};
      }
      channel = seen;
    }
  }
  positions += input.size() / count;
  require(
      std::ranges::all_of(channels, [](const ChannelStatistics& each) { return std::isfinite(each.sum); }),
      "the layer \"{}\" gets a value that is not finite", layer.name);
}

double InputStatistics::variance(size_t channel) const {
  return std::max(channels[channel].squares / static_cast<double>(positions) - mean(channel) * mean(channel),
                  0.);
}

}  // namespace oarlock
