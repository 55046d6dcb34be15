// Which input cells each output cell of a Pool or a Resize reads, along one axis. Every backend uses these.
#pragma once

#include <array>

#include "graph/node.h"

namespace oarlock {

struct PoolSpan {
  int64_t begin, end;  // Within the input, and perhaps empty.
  int64_t divisor;     // This axis's factor of the count that an average divides by.
};

std::vector<PoolSpan> pool_spans(const core::Pool& pool, int axis, int64_t input, int64_t output,
                                 const Extents& extents);

// The first `tap_count(method)` entries are used. Positions never fall from one output cell to the next.
struct ResizeTaps {
  std::array<int64_t, 4> positions;
  std::array<float, 4> weights;
};

constexpr int tap_count(Sampling::Method method) {
  return method == Sampling::kNearest ? 1 : method == Sampling::kLinear ? 2 : 4;
}

std::vector<ResizeTaps> resize_taps(const core::Resize& resize, int axis, int64_t input, int64_t output);

// Refuses sequences that do not lie within `rows` rows.
void check_sequences(std::span<const int64_t> starts, std::span<const int64_t> lengths, int64_t row_step,
                     int64_t rows);

}  // namespace oarlock
