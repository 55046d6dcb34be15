#include "graph/sampling.h"

#include <algorithm>
#include <cmath>

#include "base/blocks.h"

namespace oarlock {
namespace {

// Positions are worked out in float32, as Paddle does, since rounding decides which pixel is nearest.
float source_ratio(const Sampling& sampling, float scale, int64_t input, int64_t output) {
  if (output == 1) return 0;
  if (sampling.align_corners) return static_cast<float>(input - 1) / static_cast<float>(output - 1);
  return scale > 0 ? static_cast<float>(1. / scale) : static_cast<float>(input) / static_cast<float>(output);
}

// Keys' kernel with a = -0.75, at a distance of at most 2.
float cubic_weight(float distance) {
  constexpr float kA = -0.75f;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

}  // namespace

std::vector<PoolSpan> pool_spans(const core::Pool& pool, int axis, int64_t input, int64_t output,
                                 const Extents& extents) {
  const WindowAxis& window = pool.window[axis];
  require_room(output, sizeof(PoolSpan));
  std::vector<PoolSpan> spans(output);
  for (int64_t i = 0; i < output; ++i) {
    const int64_t first = pool.adaptive ? i * input / output : i * window.stride - extents(window.before);
    const int64_t last = pool.adaptive ? ceil_div((i + 1) * input, output) : first + window.size;
    PoolSpan& span = spans[i];
    span.begin = std::clamp<int64_t>(first, 0, input);
    span.end = std::clamp(last, span.begin, input);
    span.divisor = span.end - span.begin;
    if (pool.kind == PoolKind::kAveragePadded)
      span.divisor = std::min(last, input + extents(window.after)) - first;
    if (pool.kind == PoolKind::kAverageWhole) span.divisor = window.size;
  }
  return spans;
}

std::vector<ResizeTaps> resize_taps(const core::Resize& resize, int axis, int64_t input, int64_t output) {
  const Sampling& sampling = resize.sampling;
  const float ratio = source_ratio(sampling, resize.scales[axis], input, output);
  const auto inside = [&](float position) {
    const bool below_end = position < static_cast<float>(input);
    return position > 0 ? below_end ? std::min(static_cast<int64_t>(position), input - 1) : input - 1 : 0;
  };
  require_room(output, sizeof(ResizeTaps));
  std::vector<ResizeTaps> all(output);
  for (int64_t i = 0; i < output; ++i) {
    const auto index = static_cast<float>(i);
    float source = sampling.half_pixel ? static_cast<float>(ratio * (index + 0.5) - 0.5) : ratio * index;
    if (sampling.method == Sampling::kNearest) {
      all[i] = {{inside(sampling.align_corners ? std::round(source) : source)}, {1}};
      continue;
    }
    if (sampling.method == Sampling::kLinear) source = std::max(source, 0.f);
    const float base = std::floor(source);
    const float fraction = source - base;
    if (sampling.method == Sampling::kLinear) {
      all[i] = {{inside(base), inside(base + 1)}, {1 - fraction, fraction}};
    } else {
      all[i] = {{inside(base - 1), inside(base), inside(base + 1), inside(base + 2)},
                {cubic_weight(1 + fraction), cubic_weight(fraction), cubic_weight(1 - fraction),
                 cubic_weight(2 - fraction)}};
    }
  }
  return all;
}

void check_sequences(std::span<const int64_t> starts, std::span<const int64_t> lengths, int64_t row_step,
                     int64_t rows) {
  for (size_t i = 0; i < starts.size(); ++i) {
    const bool inside = lengths[i] > 0 && lengths[i] <= rows && starts[i] >= 0 && starts[i] < rows &&
                        row_step > 0 && lengths[i] - 1 <= (rows - 1 - starts[i]) / row_step;
    require(lengths[i] == 0 || inside, "sequence {} has the length {}, which does not fit the input", i,
            lengths[i]);
  }
}

}  // namespace oarlock
