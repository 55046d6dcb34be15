// Rectifies quadrilateral regions, as text spotters do before reading them.
#include "operators/detection/batches.h"
#include "operators/detection/sampler.h"
#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// Paddle counts a point this near to a boundary as on it.
constexpr float kTolerance = 1e-4f;

struct Point {
  float x, y;
};

// Clockwise from the top left.
using Quadrilateral = std::array<Point, 4>;
using Homography = std::array<float, 9>;

bool lies_between(float value, float a, float b) {
  return value > std::min(a, b) - kTolerance && value < std::max(a, b) + kTolerance;
}

// On an edge, or with an odd number of edges to its right.
bool contains(const Quadrilateral& corners, Point point) {
  bool inside = false;
  for (size_t i = 0; i < 4; ++i) {
    const Point a = corners[i];
    const Point b = corners[(i + 1) % 4];
    if (!lies_between(point.y, a.y, b.y)) continue;
    if (std::abs(a.y - b.y) < kTolerance) {
      if (lies_between(point.x, a.x, b.x)) return true;
      continue;
    }
    const float crossing = (point.y - a.y) * (b.x - a.x) / (b.y - a.y) + a.x;
    if (std::abs(crossing - point.x) < kTolerance) return true;
    if (crossing > point.x && point.y >= std::min(a.y, b.y) + kTolerance) inside = !inside;
  }
  return inside;
}

// Maps a rectangle onto the corners. It has the output's height and the region's proportions, as far as the
// output's width allows.
Homography homography(const Quadrilateral& corners, int64_t height, int64_t width) {
  const auto [p0, p1, p2, p3] = corners;
  const auto distance = [](Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); };
  const auto bottom = static_cast<float>(std::max<int64_t>(height, 2) - 1);
  const float natural =
      std::round((distance(p0, p1) + distance(p2, p3)) * bottom / (distance(p1, p2) + distance(p3, p0)));
  const float right = std::max(1.f, std::min(natural, static_cast<float>(width - 1)));

  const Point a{p1.x - p2.x, p1.y - p2.y};
  const Point b{p3.x - p2.x, p3.y - p2.y};
  const Point skew{p0.x - p1.x + p2.x - p3.x, p0.y - p1.y + p2.y - p3.y};
  const float determinant = a.x * b.y - b.x * a.y + 1e-5f;
  const float g = (skew.x * b.y - b.x * skew.y) / determinant;
  const float h = (a.x * skew.y - skew.x * a.y) / determinant;
  // clang-format off
  return {(p1.x - p0.x + g * p1.x) / right, (p3.x - p0.x + h * p3.x) / bottom, p0.x,
          (p1.y - p0.y + g * p1.y) / right, (p3.y - p0.y + h * p3.y) / bottom, p0.y,
          g / right,                        h / bottom,                        1};
  // clang-format on
}

Point transform(const Homography& m, float x, float y) {
  const float w = m[6] * x + m[7] * y + m[8];
  return {(m[0] * x + m[1] * y + m[2]) / w, (m[3] * x + m[4] * y + m[5]) / w};
}

// Whether the position is within the axis's cells, in which case the taps now read it.
bool aim(Taps<float>& taps, float position) {
  taps.clear();
  taps.add_clamped(position);
  return position >= kTolerance - 0.5f && position <= static_cast<float>(taps.extent()) - 0.5f - kTolerance;
}

// From the pictures, the corners and each region's picture, to the crops, their masks and the homographies.
void rectify(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const Sampler<float> sampler(inputs[0]);
  const int64_t height = outputs[0].dim(1);
  const int64_t width = outputs[0].dim(2);
  Taps<float> rows = sampler.rows();
  Taps<float> columns = sampler.columns();
  for (int64_t region = 0, pixel = 0; region < inputs[1].dim(0); ++region) {
    const float* given = inputs[1].data<float>() + region * 8;
    const Quadrilateral corners{
        {{given[0], given[1]}, {given[2], given[3]}, {given[4], given[5]}, {given[6], given[7]}}};
    const Homography matrix = homography(corners, height, width);
    std::ranges::copy(matrix, outputs[2].data<float>() + region * 9);
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column, ++pixel) {
        const Point source = transform(matrix, static_cast<float>(column), static_cast<float>(row));
        if (!contains(corners, source) || !aim(columns, source.x) || !aim(rows, source.y)) continue;
        sampler.add(inputs[2].data<int64_t>()[region], rows, columns, 0,
                    outputs[0].elements<float>().subspan(pixel * sampler.channels(), sampler.channels()));
        outputs[1].data<int32_t>()[pixel] = 1;
      }
    }
  }
}

Results roi_perspective_transform(const Op& op) {
  const Value x = sampled_pictures(input_with_axes(op, "x", "[N,C,H,W]"));
  const Value corners =
      cast(input_with_axes(op, "rois", "[R,8]"), DType::kFloat32) * op.number("spatial_scale", 1);
  const Dim count = corners.dim(0);
  const int64_t height = op.integer("transformed_height", 1);
  const int64_t width = op.integer("transformed_width", 1);
  require(height > 0 && width > 0, "transformed_height={} and transformed_width={} must be positive", height,
          width);
  const Values results = host("roi_perspective_transform",
                              {cast(x, DType::kFloat32), corners, picture_of_each_row(op, "rois", x.dim(0))},
                              {{DType::kFloat32, {count, height, width, x.dim(3)}},
                               {DType::kInt32, {count, 1, height, width}},
                               {DType::kFloat32, {count, 9}}},
                              rectify);
  return {with_lod(channels_first(cast(results[0], x.dtype())), op.lod("rois")), results[1], results[2]};
}

}  // namespace

void add_perspective_operators(OperatorTable& table) {
  table.add("roi_perspective_transform>", "x rois -> out mask transform_matrix", roi_perspective_transform);
}

}  // namespace oarlock
