// Boxes and polygons, one at a time. The arithmetic on boxes is float32 in Paddle's order, since comparing it
// with a threshold decides which boxes are kept.
#pragma once

#include <algorithm>
#include <array>
#include <span>

namespace oarlock {

// Left, top, right, bottom. Functions take a `pixel` of 1 if the last two are inside the box, and else 0.
using Box = std::array<float, 4>;

inline Box box_at(const float* numbers) { return {numbers[0], numbers[1], numbers[2], numbers[3]}; }

inline float area(const Box& box, float pixel) {
  if (box[2] < box[0] || box[3] < box[1]) return 0;
  return (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel);
}

// Most pairs are apart, but on no predictable side, so this has no branch.
inline bool are_apart(const Box& a, const Box& b) {
  return (int{b[0] > a[2]} | int{b[2] < a[0]} | int{b[1] > a[3]} | int{b[3] < a[1]}) != 0;
}

// Intersection over union.
inline float overlap(const Box& a, const Box& b, float pixel) {
  if (are_apart(a, b)) return 0;
  const float shared = (std::min(a[2], b[2]) - std::max(a[0], b[0]) + pixel) *
                       (std::min(a[3], b[3]) - std::max(a[1], b[1]) + pixel);
  return shared / (area(a, pixel) + area(b, pixel) - shared);
}

// The anchor, with its centre moved by deltas 0 and 1 times its size, and its size scaled by the exponentials
// of deltas 2 and 3.
Box apply_deltas(const Box& anchor, const Box& deltas, float pixel);

// Each coordinate, brought between 0 and its limit.
Box clip(const Box& box, float right, float bottom);

// A polygon is the x and y of each corner in turn. It need not be convex.
using Polygon = std::span<const float>;

Box bounds(Polygon polygon);
float overlap(Polygon a, Polygon b);

}  // namespace oarlock
