#include "cli/quantize/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace oarlock {
namespace {

using Numbers = std::vector<double>;

constexpr double kTop = 127;

// Other inputs go further in some channel than the samples did.
constexpr double kHeadroom = 1.25;

// A channel that the samples hardly woke keeps at least this share of the median channel's range.
constexpr double kLeastRange = 0.25;

// Balancing costs a little time, so it must divide the noise by this.
constexpr double kLeastGain = 1.5;

// A layer's weights as [output][channel of its group][tap].
class Filter {
 public:
  explicit Filter(const Layer& layer)
      : tensor_(layer.weight->tensor()),
        outputs_(layer.outputs()),
        channels_(tensor_.dim(1 - layer.output_axis)),
        taps_(tensor_.size() / outputs_ / channels_),
        outputs_per_group_(outputs_ / layer.groups),
        output_stride_(layer.output_axis == 0 ? channels_ * taps_ : 1),
        channel_stride_(layer.output_axis == 0 ? taps_ : outputs_) {
    require(std::ranges::all_of(tensor_.elements<float>(), [](float each) { return std::isfinite(each); }),
            "the weights \"{}\" are not all finite", layer.name);
  }

  int64_t outputs() const { return outputs_; }
  const Shape& shape() const { return tensor_.shape(); }

  // Calls `visit(channel of the input, position of its first tap, its taps)`.
  template <class Visit>
  void for_each_channel(int64_t output, const Visit& visit) const {
    const float* weights = tensor_.data<float>();
    const int64_t first = output / outputs_per_group_ * channels_;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t position = output * output_stride_ + channel * channel_stride_;
      visit(first + channel, position, std::span(weights + position, taps_));
    }
  }

 private:
  Tensor tensor_;
  int64_t outputs_, channels_, taps_, outputs_per_group_, output_stride_, channel_stride_;
};

double largest_magnitude(std::span<const float> taps) {
  float largest = 0;
  for (const float tap : taps) largest = std::max(largest, std::abs(tap));
  return largest;
}

struct InputScaling {
  Numbers centres, divisors;  // The centres are all 0, and the divisors all 1, unless it is balanced.
  double scale;
  bool is_centred, is_balanced;
};

// The layers that read one tensor, and so share its integers.
class SharedInput {
 public:
  SharedInput(const InputStatistics& statistics, std::vector<Filter> filters, bool pads)
      : statistics_(statistics), filters_(std::move(filters)), pads_(pads) {
    for (size_t c = 0; c < size(); ++c) variances_.push_back(statistics.variance(c));
  }

  InputScaling plain() const {
    InputScaling scaling{Numbers(size(), 0), Numbers(size(), 1), 0, false, false};
    scaling.scale = std::ranges::max(ranges(scaling.centres));
    if (scaling.scale == 0) scaling.scale = 1;
    return scaling;
  }

  InputScaling best() const {
    InputScaling best = plain();
    double least = noise(best) / kLeastGain;
    for (const double strength : {1.0, 0.75, 0.5}) {
      InputScaling candidate = balanced(strength);
      if (const double expected = noise(candidate); expected < least) {
        least = expected;
        best = std::move(candidate);
      }
    }
    return best;
  }

 private:
  size_t size() const { return statistics_.channels.size(); }

  Numbers ranges(const Numbers& centres) const {
    Numbers ranges;
    for (const ChannelStatistics& channel : statistics_.channels) {
      const double centre = centres[ranges.size()];
      ranges.push_back(std::max(channel.high - centre, centre - channel.low));
    }
    return ranges;
  }

  // At a strength of 1 every channel fills the integers, and the weights bear all of the channels'
  // difference.
  InputScaling balanced(double strength) const {
    InputScaling scaling{Numbers(size(), 0), {}, 0, !pads_, true};
    for (size_t c = 0; c < size() && !pads_; ++c) {
      scaling.centres[c] = std::midpoint(statistics_.channels[c].low, statistics_.channels[c].high);
    }
    const Numbers reached = ranges(scaling.centres);
    Numbers sorted = reached;
    std::ranges::sort(sorted);
    if (sorted.back() < 1e-20) return plain();
    const double least = std::max(sorted[size() / 2] * kLeastRange, sorted.back() * 1e-4);
    for (const double range : reached) {
      scaling.divisors.push_back(std::pow(std::max(range, least) / sorted.back(), strength));
    }
    scaling.scale = sorted.back() * kHeadroom;
    return scaling;
  }

  // The variance that rounding adds to an output, over the output's own, if channels were independent.
  double noise(const InputScaling& scaling) const {
    double total = 0;
    for (const Filter& filter : filters_) {
      Numbers signals(filter.outputs());
      Numbers noises(filter.outputs());
      for (int64_t output = 0; output < filter.outputs(); ++output) {
        double largest_weight = 0, weight_energy = 0, input_energy = 0;
        filter.for_each_channel(output, [&](int64_t c, int64_t, std::span<const float> taps) {
          const double energy = std::inner_product(taps.begin(), taps.end(), taps.begin(), 0.);
          const double divisor = scaling.divisors[c];
          signals[output] += energy * variances_[c];
          largest_weight = std::max(largest_weight, largest_magnitude(taps) * divisor);
          weight_energy += energy * divisor * divisor;
          input_energy += static_cast<double>(taps.size()) * variances_[c] / (divisor * divisor);
        });
        noises[output] =
            weight_energy * scaling.scale * scaling.scale + input_energy * largest_weight * largest_weight;
      }
      // A nearly dead output must not outweigh the rest.
      const double floor =
          0.05 * std::reduce(signals.begin(), signals.end()) / static_cast<double>(signals.size());
      for (size_t output = 0; output < signals.size(); ++output) {
        total += noises[output] / (signals[output] + floor + 1e-300) / static_cast<double>(signals.size());
      }
    }
    return total / (12 * kTop * kTop);
  }

  const InputStatistics& statistics_;
  std::vector<Filter> filters_;
  bool pads_;
  Numbers variances_;
};

Tensor floats(const Numbers& numbers, Shape shape) {
  return Tensor::of(numbers, std::move(shape)).converted(DType::kFloat32);
}

std::vector<Link> input_links(const InputScaling& scaling, const Shape& shape) {
  Numbers factors, offsets;
  for (size_t c = 0; c < scaling.divisors.size(); ++c) {
    factors.push_back(1 / scaling.divisors[c]);
    offsets.push_back(-scaling.centres[c] / scaling.divisors[c]);
  }
  std::vector<Link> links;
  if (scaling.is_balanced) links.push_back({Link::kMultiply, floats(factors, shape)});
  if (scaling.is_centred) links.push_back({Link::kAdd, floats(offsets, shape)});
  links.push_back({Link::kQuantize, floats({scaling.scale}, {1})});
  links.push_back({Link::kDequantize, links.back().numbers});
  return links;
}

// Rounds so that the errors also sum to at most a half. Neighbouring pixels are alike, so the sum matters
// most.
void round_taps(std::span<const float> taps, double factor, std::span<int8_t> integers) {
  const auto error = [&](size_t tap) { return integers[tap] - taps[tap] * factor; };
  double excess = 0;
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    integers[tap] = static_cast<int8_t>(std::clamp(std::nearbyint(taps[tap] * factor), -kTop, kTop));
    excess += error(tap);
  }
  while (std::abs(excess) > 0.5001) {
    const int sign = excess > 0 ? 1 : -1;
    size_t furthest = 0;
    for (size_t tap = 1; tap < taps.size(); ++tap) {
      if (sign * error(tap) > sign * error(furthest)) furthest = tap;
    }
    integers[furthest] = static_cast<int8_t>(integers[furthest] - sign);
    excess -= sign;
  }
}

struct RoundedWeights {
  Tensor integers;
  Numbers scales;
  Numbers corrections;  // What gives each output its old mean: W m, and the bias of the rounding.
};

RoundedWeights round_weights(const Filter& filter, const InputScaling& scaling,
                             const InputStatistics& statistics) {
  RoundedWeights rounded{Tensor(DType::kInt8, filter.shape())};
  for (int64_t output = 0; output < filter.outputs(); ++output) {
    double scale = 1e-20;  // Paddle treats a scale near 0 specially.
    filter.for_each_channel(output, [&](int64_t c, int64_t, std::span<const float> taps) {
      scale = std::max(scale, largest_magnitude(taps) * scaling.divisors[c]);
    });
    double correction = 0;
    filter.for_each_channel(output, [&](int64_t c, int64_t position, std::span<const float> taps) {
      const std::span integers = rounded.integers.elements<int8_t>().subspan(position, taps.size());
      const double factor = scaling.divisors[c] * kTop / scale;
      round_taps(taps, factor, integers);
      correction += std::accumulate(taps.begin(), taps.end(), 0.) * statistics.mean(c) -
                    std::accumulate(integers.begin(), integers.end(), 0.) / factor *
                        (statistics.mean(c) - scaling.centres[c]);
    });
    rounded.scales.push_back(scale);
    rounded.corrections.push_back(correction);
  }
  return rounded;
}

bool share_input(const Layer& a, const Layer& b) {
  return a.input == b.input && a.first_channel_axis == b.first_channel_axis &&
         a.last_channel_axis == b.last_channel_axis;
}

}  // namespace

std::vector<std::vector<Splice>> calibrate(std::span<const Layer> layers,
                                           std::span<const InputStatistics> statistics, bool balance) {
  std::vector<std::vector<Splice>> splices(layers.size());
  for (size_t first = 0; first < layers.size(); ++first) {
    if (!splices[first].empty()) continue;
    std::vector<size_t> readers;
    std::vector<Filter> filters;
    bool pads = false;
    for (size_t i = first; i < layers.size(); ++i) {
      if (!share_input(layers[first], layers[i])) continue;
      readers.push_back(i);
      filters.emplace_back(layers[i]);
      pads = pads || layers[i].pads;
    }
    const SharedInput input(statistics[first], filters, pads);
    const InputScaling scaling = balance ? input.best() : input.plain();
    const std::vector<Link> links = input_links(scaling, statistics[first].broadcast_shape);

    for (size_t reader = 0; reader < readers.size(); ++reader) {
      const Layer& layer = layers[readers[reader]];
      const RoundedWeights weights = round_weights(filters[reader], scaling, statistics[first]);
      Shape shape{layer.outputs()};
      std::vector<Splice>& own = splices[readers[reader]];
      own.push_back({layer.operation, layer.input_slot, layers[first].name + ".input", {}, links});
      own.push_back({layer.operation,
                     layer.weight_slot,
                     layer.name,
                     weights.integers,
                     {{Link::kDequantize, floats(weights.scales, shape), layer.output_axis}}});
      shape.resize(1 + layer.result_axes_after, 1);
      if (balance) {
        own.push_back({layer.operation,
                       Splice::kResult,
                       layer.name + ".result",
                       {},
                       {{Link::kAdd, floats(weights.corrections, shape)}}});
      }
    }
  }
  return splices;
}

}  // namespace oarlock
