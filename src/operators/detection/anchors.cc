// Anchors and prior boxes: the same few boxes around each cell of a feature map.
#include <cmath>

#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// Real models have a few dozen.
constexpr int64_t kMaxBoxesPerCell = 1 << 16;

// An x and a y for each box of a cell.
class Pairs {
 public:
  void add(double x, double y) {
    require(std::ssize(numbers_) < 2 * kMaxBoxesPerCell,
            "the attributes ask for more than {} boxes in each cell", kMaxBoxesPerCell);
    numbers_.insert(numbers_.end(), {x, y});
  }

  Value value(DType dtype) const {
    return constant(Tensor::of(numbers_, {std::ssize(numbers_) / 2, 2}).converted(dtype));
  }

 private:
  std::vector<double> numbers_;
};

Value pair_of(double x, double y, DType dtype) {
  return constant(Tensor::of<double>({x, y}).converted(dtype));
}

std::vector<double> positive_numbers(const Op& op, std::string_view name) {
  std::vector<double> numbers = op.numbers(name, {});
  require(std::ranges::all_of(numbers, [](double number) { return number > 0; }), "{}={} must be positive",
          name, numbers);
  return numbers;
}

Value feature_map(const Op& op) {
  Value map = input_with_axes(op, "input", "[N,C,H,W]");
  require(is_float(map.dtype()), "the feature map must hold floats, not {}", map.dtype());
  return map;
}

Value width_and_height(const Value& picture, DType dtype) {
  return cast(from_dims({picture.dim(3), picture.dim(2)}), dtype);
}

// [H,W,1,2]: the column and the row of each cell.
Value cell_positions(const Value& map) {
  const Dims shape{map.dim(2), map.dim(3), 1, 1};
  return concat({broadcast_to(iota_along(4, 1, map.dim(3), map.dtype()), shape),
                 broadcast_to(iota_along(4, 0, map.dim(2), map.dtype()), shape)},
                -1);
}

Results boxes_and_variances(const Op& op, const Value& boxes) {
  const std::vector<double> variances = op.numbers("variances");
  require(variances.size() == 4, "variances={} must have 4 numbers", variances);
  return {boxes, broadcast_to(constant(Tensor::of(variances).converted(boxes.dtype())), boxes.shape())};
}

// Where SSD's cells lie in the image. Each is an x and a y.
struct PriorGrid {
  explicit PriorGrid(const Op& op) {
    const Value map = feature_map(op);
    const double step_w = op.number("step_w", 0);
    const double step_h = op.number("step_h", 0);
    dtype = map.dtype();
    image = width_and_height(input_with_axes(op, "image", "[N,C,H,W]"), dtype);
    step = step_w == 0 || step_h == 0 ? image / width_and_height(map, dtype) : pair_of(step_w, step_h, dtype);
    centres = (cell_positions(map) + op.number("offset", 0.5)) * step;
  }

  DType dtype;
  Value image, step, centres;
};

// The distinct ratios, beginning with 1.
std::vector<double> expanded_ratios(const Op& op) {
  constexpr size_t kMaxRatios = 1024;
  const std::vector<double> given = positive_numbers(op, "aspect_ratios");
  require(given.size() <= kMaxRatios, "there are {} aspect_ratios, and the limit is {}", given.size(),
          kMaxRatios);
  std::vector<double> ratios{1};
  for (const double ratio : given) {
    if (std::ranges::any_of(ratios, [&](double seen) { return std::abs(ratio - seen) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (op.flag("flip", true)) ratios.push_back(1 / ratio);
  }
  return ratios;
}

Results prior_box(const Op& op) {
  const PriorGrid grid(op);
  const std::vector<double> min_sizes = positive_numbers(op, "min_sizes");
  const std::vector<double> max_sizes = positive_numbers(op, "max_sizes");
  require(max_sizes.empty() || max_sizes.size() == min_sizes.size(),
          "max_sizes={} must pair with min_sizes={}", max_sizes, min_sizes);
  const std::vector<double> ratios = expanded_ratios(op);
  const size_t large_square_follows = op.flag("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  Pairs halves;
  for (size_t i = 0; i < min_sizes.size(); ++i) {
    for (size_t j = 0; j < ratios.size(); ++j) {
      halves.add(min_sizes[i] * std::sqrt(ratios[j]) / 2, min_sizes[i] / std::sqrt(ratios[j]) / 2);
      if (j != large_square_follows || max_sizes.empty()) continue;
      const double half = std::sqrt(min_sizes[i] * max_sizes[i]) / 2;
      halves.add(half, half);
    }
  }
  const Value half = halves.value(grid.dtype);
  const Value boxes = concat({(grid.centres - half) / grid.image, (grid.centres + half) / grid.image}, -1);
  return boxes_and_variances(op, op.flag("clip", true) ? clamp(boxes, 0, 1) : boxes);
}

// Each size is repeated on a finer grid within the cell, a whole number of pixels apart.
Results density_prior_box(const Op& op) {
  const PriorGrid grid(op);
  const std::vector<double> sizes = positive_numbers(op, "fixed_sizes");
  const std::vector<double> ratios = positive_numbers(op, "fixed_ratios");
  const std::vector<double> densities = positive_numbers(op, "densities");
  require(densities.size() == sizes.size(), "densities={} must pair with fixed_sizes={}", densities, sizes);
  Pairs halves;
  Pairs places;
  Pairs divisions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const double ratio : ratios) {
      for (int row = 0; row < densities[i]; ++row) {
        for (int column = 0; column < densities[i]; ++column) {
          halves.add(sizes[i] * std::sqrt(ratio) / 2, sizes[i] / std::sqrt(ratio) / 2);
          places.add(column + 0.5, row + 0.5);
          divisions.add(densities[i], densities[i]);
        }
      }
    }
  }
  const Value step = floor(mean(grid.step, {0}));
  const Value centres =
      grid.centres + (floor(step / divisions.value(grid.dtype)) * places.value(grid.dtype) - step / 2);
  const Value half = halves.value(grid.dtype);
  Value boxes =
      concat({maximum((centres - half) / grid.image, 0), minimum((centres + half) / grid.image, 1)}, -1);
  if (op.flag("clip", true)) boxes = clamp(boxes, 0, 1);
  return boxes_and_variances(op, op.flag("flatten_to_2d") ? to_matrix(boxes, 3) : boxes);
}

// Faster R-CNN's anchors, in pixels.
Results anchor_generator(const Op& op) {
  const Value map = feature_map(op);
  const std::vector<double> stride = positive_numbers(op, "stride");
  require(stride.size() == 2, "stride={} must have 2 numbers", stride);
  const std::vector<double> sizes = positive_numbers(op, "anchor_sizes");
  Pairs halves;
  for (const double ratio : positive_numbers(op, "aspect_ratios")) {
    const double width = std::round(std::sqrt(static_cast<float>(stride[0] * stride[1] / ratio)));
    const double height = std::round(static_cast<float>(width * ratio));
    for (const double size : sizes)
      halves.add((size / stride[0] * width - 1) / 2, (size / stride[1] * height - 1) / 2);
  }
  const Value step = pair_of(stride[0], stride[1], map.dtype());
  const Value centres = cell_positions(map) * step + (step - 1) * op.number("offset", 0.5);
  const Value half = halves.value(map.dtype());
  return boxes_and_variances(op, concat({centres, centres}, -1) + concat({-half, half}, -1));
}

// Decodes a YOLO head, [N, A * (5 + classes), H, W], into boxes in the image and their scores. With
// `iou_aware`, A more channels come first. Both are zero where the confidence is below the threshold.
Results yolo_box(const Op& op) {
  const Value map = input_with_axes(op, "x", "[N,C,H,W]");
  const DType dtype = map.dtype();
  const Value sizes = input_with_axes(op, "img_size", "[N,2]");
  require(sizes.dim(0) == map.dim(0), "there are {} image sizes for {} pictures", sizes.dim(0), map.dim(0));
  const std::vector<double> anchor_sizes = op.numbers("anchors");
  const int64_t kinds = std::ssize(anchor_sizes) / 2;
  const Dim classes = op.integer("class_num");
  const int64_t iou_channels = op.flag("iou_aware") ? kinds : 0;
  require(kinds > 0 && anchor_sizes.size() % 2 == 0, "anchors={} must be pairs of width and height",
          anchor_sizes);
  require(is_float(dtype) && classes > 0 && map.dim(1) == kinds * (classes + 5) + iou_channels,
          "the input {} must have {} channels of floats for {} anchors and class_num={}", map,
          kinds * (classes + 5) + iou_channels, kinds, classes);

  // [N,A,H,W,fields]
  const auto by_anchor = [&](Dim first, Dim fields) {
    const Value channels = narrow(channels_last(map), -1, first, kinds * fields);
    return move_axis(reshape(channels, {map.dim(0), map.dim(2), map.dim(3), kinds, fields}), 3, 1);
  };
  const Values fields = split(by_anchor(iou_channels, classes + 5), -1, {2, 2, 1, classes});
  Value confidence = sigmoid(fields[2]);
  if (iou_channels > 0) {
    const double share = op.number("iou_aware_factor", 0.5);
    confidence = pow(confidence, 1 - share) * pow(sigmoid(by_anchor(0, 1)), share);
  }

  const Value image = reshape(flip(cast(sizes, dtype), 1), {map.dim(0), 1, 1, 1, 2});
  const Value cells = width_and_height(map, dtype);
  const Value anchors = constant(Tensor::of(anchor_sizes, {kinds, 1, 1, 2}).converted(dtype));
  const double scale = op.number("scale_x_y", 1);
  const Value centre =
      (squeeze(cell_positions(map), 2) + sigmoid(fields[0]) * scale - (scale - 1) / 2) * image / cells;
  const Value half = exp(fields[1]) * anchors * image / (cells * op.number("downsample_ratio", 32)) / 2;
  const Value boxes = op.flag("clip_bbox", true)
                          ? concat({maximum(centre - half, 0), minimum(centre + half, image - 1)}, -1)
                          : concat({centre - half, centre + half}, -1);
  const Value unsure = confidence < op.number("conf_thresh", 0.01);
  return {flatten(where(unsure, 0, boxes), 1, 3),
          flatten(where(unsure, 0, confidence) * sigmoid(fields[3]), 1, 3)};
}

// EAST's geometry map, at a quarter of the image's size: from offsets to coordinates, x and y in turn.
Value polygon_box_transform(const Op& op) {
  const Value map = feature_map(op);
  require(map.dim(1) % 2 == 0, "the input {} must have an even number of channels", map.shape());
  const Value origins = move_axis(squeeze(cell_positions(map), 2), 2, 0) * 4;
  return reshape(origins - reshape(map, {map.dim(0), map.dim(1) / 2, 2, map.dim(2), map.dim(3)}),
                 map.shape());
}

}  // namespace

void add_anchor_operators(OperatorTable& table) {
  table.add("prior_box", "input image -> boxes variances", prior_box);
  table.add("density_prior_box>", "input image -> boxes variances", density_prior_box);
  table.add("anchor_generator", "input -> anchors variances", anchor_generator);
  table.add("yolo_box", "x img_size -> boxes scores", yolo_box);
  table.add("polygon_box_transform>", "input -> output", polygon_box_transform);
}

}  // namespace oarlock
