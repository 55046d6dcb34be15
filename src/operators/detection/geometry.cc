#include "operators/detection/geometry.h"

#include <cmath>
#include <vector>

namespace oarlock {
namespace {

struct Edge {
  double x, y, run, rise;
  int polygon;
};

void add_edges(Polygon corners, int polygon, std::vector<Edge>& edges) {
  for (size_t i = 0; i < corners.size(); i += 2) {
    const size_t next = (i + 2) % corners.size();
    const double x = corners[i];
    const double y = corners[i + 1];
    edges.push_back({x, y, corners[next] - x, corners[next + 1] - y, polygon});
  }
}

double enclosed_area(std::span<const Edge> edges) {
  double twice = 0;
  for (const Edge& edge : edges) twice += edge.x * edge.rise - edge.y * edge.run;
  return std::abs(twice) / 2;
}

// The x of every corner and of every crossing of two edges, in order.
std::vector<double> breakpoints(std::span<const Edge> edges) {
  std::vector<double> xs;
  for (size_t i = 0; i < edges.size(); ++i) {
    const Edge& a = edges[i];
    xs.push_back(a.x);
    for (const Edge& b : edges.first(i)) {
      const double cross = a.run * b.rise - a.rise * b.run;
      if (cross == 0) continue;
      const double along = ((b.x - a.x) * b.rise - (b.y - a.y) * b.run) / cross;
      if (along > 0 && along < 1) xs.push_back(a.x + along * a.run);
    }
  }
  std::ranges::sort(xs);
  return xs;
}

// Between two breakpoints, the height that lies inside both polygons is linear in x, so its value in the
// middle gives the strip's area.
double shared_area(std::span<const Edge> edges) {
  const std::vector<double> xs = breakpoints(edges);
  std::vector<std::pair<double, int>> crossings;
  double total = 0;
  for (size_t i = 1; i < xs.size(); ++i) {
    const double x = (xs[i - 1] + xs[i]) / 2;
    crossings.clear();
    for (const Edge& edge : edges) {
      if ((edge.x < x) == (edge.x + edge.run < x)) continue;
      crossings.emplace_back(edge.y + (x - edge.x) / edge.run * edge.rise, edge.polygon);
    }
    std::ranges::sort(crossings);
    std::array<bool, 2> inside{};
    double previous = 0;
    for (const auto& [y, polygon] : crossings) {
      if (inside[0] && inside[1]) total += (y - previous) * (xs[i] - xs[i - 1]);
      inside[polygon] = !inside[polygon];
      previous = y;
    }
  }
  return total;
}

}  // namespace

Box apply_deltas(const Box& anchor, const Box& deltas, float pixel) {
  Box box;
  for (size_t axis = 0; axis < 2; ++axis) {
    const float size = anchor[axis + 2] - anchor[axis] + pixel;
    const float centre = deltas[axis] * size + (anchor[axis] + size / 2);
    const float half = std::exp(deltas[axis + 2]) * size / 2;
    box[axis] = centre - half;
    box[axis + 2] = centre + half - pixel;
  }
  return box;
}

Box clip(const Box& box, float right, float bottom) {
  const auto within = [](float coordinate, float limit) {
    return std::max(std::min(coordinate, limit), 0.f);
  };
  return {within(box[0], right), within(box[1], bottom), within(box[2], right), within(box[3], bottom)};
}

Box bounds(Polygon polygon) {
  Box box{polygon[0], polygon[1], polygon[0], polygon[1]};
  for (size_t i = 2; i < polygon.size(); ++i) {
    box[i % 2] = std::min(box[i % 2], polygon[i]);
    box[i % 2 + 2] = std::max(box[i % 2 + 2], polygon[i]);
  }
  return box;
}

float overlap(Polygon a, Polygon b) {
  std::vector<Edge> edges;
  add_edges(a, 0, edges);
  add_edges(b, 1, edges);
  const double first = enclosed_area(std::span(edges).first(a.size() / 2));
  const double second = enclosed_area(std::span(edges).last(b.size() / 2));
  if (first == 0 || second == 0 || !std::isfinite(first + second)) return 0;
  const double shared = shared_area(edges);
  return static_cast<float>(shared / (first + second - shared));
}

}  // namespace oarlock
