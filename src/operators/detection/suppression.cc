#include "operators/detection/suppression.h"

#include <cmath>

#include "base/run_guard.h"

namespace oarlock {

void keep_best(Candidates& candidates, int64_t limit) {
  const bool too_many = limit >= 0 && limit < std::ssize(candidates);
  if (too_many) {
    // Selecting is linear, so only what can survive is sorted.
    std::vector<float> scores(candidates.size());
    std::ranges::transform(candidates, scores.begin(), &Candidate::score);
    std::ranges::nth_element(scores, scores.begin() + limit, std::greater());
    std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.score < scores[limit]; });
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  if (too_many) candidates.resize(limit);
}

Candidates best_above(float threshold, const float* scores, int64_t count, int64_t stride, int64_t limit) {
  Candidates candidates;
  for (int64_t i = 0; i < count; ++i) {
    if (scores[i * stride] > threshold) candidates.push_back({scores[i * stride], i});
  }
  keep_best(candidates, limit);
  return candidates;
}

Candidates suppress(const Outlines& outlines, const Candidates& candidates, Suppression rule) {
  Candidates kept;
  std::vector<Box> kept_bounds;
  const auto is_suppressed = [&](int64_t index, const Box& box) {
    for (size_t i = 0; i < kept.size(); ++i) {
      if (are_apart(box, kept_bounds[i])) continue;
      const float shared = outlines.overlap(index, kept[i].index);
      if (shared > rule.threshold || (std::isnan(shared) && rule.undefined_overlap_suppresses)) return true;
    }
    return false;
  };
  // Even outlines that are apart exceed a negative threshold.
  if (rule.threshold < 0 && rule.limit != 0) rule.limit = 1;
  for (const Candidate& candidate : candidates) {
    if (std::ssize(kept) == rule.limit) break;
    RunGuard::checkpoint();
    const Polygon outline = outlines[candidate.index];
    const Box box = outlines.width == 4 ? box_at(outline.data()) : bounds(outline);
    if (is_suppressed(candidate.index, box)) continue;
    kept.push_back(candidate);
    kept_bounds.push_back(box);
    if (rule.eta < 1 && rule.threshold > 0.5f) rule.threshold *= rule.eta;
  }
  return kept;
}

}  // namespace oarlock
