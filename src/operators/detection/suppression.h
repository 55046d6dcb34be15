// Greedy non-maximum suppression.
#pragma once

#include <cstdint>
#include <vector>

#include "operators/detection/geometry.h"

namespace oarlock {

// Boxes or polygons in someone else's memory.
struct Outlines {
  const float* numbers;
  int64_t width = 4;   // 4 for boxes; more for polygons.
  int64_t stride = 4;  // From one outline to the next.
  float pixel = 0;

  std::span<const float> operator[](int64_t i) const {
    return {numbers + i * stride, static_cast<size_t>(width)};
  }

  float overlap(int64_t a, int64_t b) const {
    const Polygon first = (*this)[a];
    const Polygon second = (*this)[b];
    if (width == 4) return oarlock::overlap(box_at(first.data()), box_at(second.data()), pixel);
    return are_apart(bounds(first), bounds(second)) ? 0 : oarlock::overlap(first, second);
  }
};

struct Candidate {
  float score;
  int64_t index;
  int64_t label = 0;
};
using Candidates = std::vector<Candidate>;

// Here and below, a negative limit is none.
inline constexpr int64_t kNoLimit = -1;

// Best first, with ties in their present order. No score may be NaN.
void keep_best(Candidates& candidates, int64_t limit);

// Those of the `count` scores, `stride` apart, that exceed the threshold; best first.
Candidates best_above(float threshold, const float* scores, int64_t count, int64_t stride, int64_t limit);

struct Suppression {
  float threshold;
  float eta = 1;  // Multiplies a threshold above 0.5 after each outline that is kept.
  int64_t limit = kNoLimit;
  bool undefined_overlap_suppresses = true;  // That of two boxes with no area is 0 / 0.
};

// The candidates that overlap no earlier survivor by more than the threshold.
Candidates suppress(const Outlines& outlines, const Candidates& candidates, Suppression rule);

}  // namespace oarlock
