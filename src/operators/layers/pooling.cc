// Pooling, and its inverse.
#include <cmath>
#include <limits>
#include <random>

#include "graph/sampling.h"
#include "operators/layers/on_floats.h"
#include "operators/layers/pictures.h"
#include "operators/shapes/common.h"

namespace oarlock {
namespace {

// The output's extents if `adaptive`, and otherwise the window's.
Dims kernel_size(const Op& op, const Dims& extents) {
  return op.flag("global_pooling") ? extents : op.dims("kernel_size");
}

// From 2.0 on, a mean that counts padding divides by the cells of the window that lie within `before` of the
// input, on either side. This turns a mean over whole windows into that.
Value divide_by_padded_cells(Value mean, const Dims& extents, const Window& window) {
  for (int i = 0; i < std::ssize(window); ++i) {
    const WindowAxis& axis = window[i];
    const Value starts = iota_along(mean.rank(), i + 1, mean.dim(i + 1), mean.dtype()) * axis.stride;
    mean = mean * (axis.size / minimum(extents[i] + axis.before * 2 - starts, axis.size));
  }
  return mean;
}

Value average_with_padding(const Op& op, const Value& x, const Window& window, bool ceil_mode) {
  if (math::written_before(op, 2000000)) return pool(x, PoolKind::kAverageWhole, window, ceil_mode);
  if (std::ranges::all_of(window, [](const WindowAxis& axis) { return same(axis.before, axis.after); })) {
    return pool(x, PoolKind::kAveragePadded, window, ceil_mode);
  }
  return divide_by_padded_cells(pool(x, PoolKind::kAverageWhole, window, ceil_mode), spatial_extents(x),
                                window);
}

Window pooling_window(const Op& op, const Dims& extents) {
  return allow_overhang(read_window(op, extents, op.integers("kernel_size")), extents, op.flag("ceil_mode"));
}

Value pool_channels_last(const Op& op, const Value& x, bool largest) {
  const Dims extents = spatial_extents(x);
  const PoolKind kind = largest ? PoolKind::kMax : PoolKind::kAverageInside;
  if (op.flag("adaptive")) return adaptive_pool(x, kind, kernel_size(op, extents));
  if (op.flag("global_pooling")) return adaptive_pool(x, kind, Dims(extents.size(), 1));
  const Window window = pooling_window(op, extents);
  if (largest || op.flag("exclusive", true)) return pool(x, kind, window, op.flag("ceil_mode"));
  return average_with_padding(op, x, window, op.flag("ceil_mode"));
}

Value pooling(const Op& op) {
  const Layout layout(op);
  const bool largest = op.choice("pooling_type", {"max", "avg"}) == 0;
  return layout.from_core(pool_channels_last(op, layout.to_core(op.input("x")), largest));
}

// (sum of x^p)^(1/p)
Value lp_pool(const Op& op) {
  const Layout layout(op);
  const Value x = layout.to_core(op.input("x"));
  const double power = op.number("norm_type");
  require(power != 0, "norm_type must not be 0");
  if (std::isinf(power) && power > 0) return layout.from_core(pool_channels_last(op, x, true));
  if (op.flag("adaptive") || op.flag("global_pooling"))
    unsupported("adaptive and global_pooling must be false");
  const Value mean = pool(pow(x, power), PoolKind::kAverageWhole, pooling_window(op, spatial_extents(x)),
                          op.flag("ceil_mode"));
  return layout.from_core(pow(mean * element_count(op.integers("kernel_size")), 1 / power));
}

// Spatial pyramid pooling: the picture in 1x1, 2x2, 4x4... bins.
Value spp(const Op& op) {
  constexpr int64_t kMaxHeight = 16;
  const Value x = channels_last(input_with_axes(op, "x", "[N,C,H,W]"));
  const PoolKind kind =
      op.choice("pooling_type", {"max", "avg"}) == 0 ? PoolKind::kMax : PoolKind::kAverageInside;
  const int64_t height = op.integer("pyramid_height");
  require(height >= 1 && height <= kMaxHeight, "pyramid_height={} must be from 1 to {}", height, kMaxHeight);
  Values levels;
  for (int64_t bins = 1; std::ssize(levels) < height; bins *= 2) {
    Window window;
    for (const Dim extent : spatial_extents(x)) {
      const int64_t size = ceil_div(extent, bins).pin();
      const Dim padding = size * bins - extent;
      window.push_back({.size = size, .stride = size, .before = (padding + 1) / 2, .after = padding / 2});
    }
    levels.push_back(to_matrix(channels_first(pool(x, kind, window)), 1));
  }
  return concat(levels, 1);
}

// ---- Maxima with their positions

// The cells that each output position covers along one spatial axis.
using SpanRule = std::function<std::vector<PoolSpan>(int axis, int64_t input, int64_t output)>;
using VolumeSpans = std::array<std::vector<PoolSpan>, 3>;

template <class T>
void find_maxima(const Tensor& x, const VolumeSpans& spans, T* maxima, int32_t* positions) {
  const int64_t height = x.dim(-2);
  const int64_t width = x.dim(-1);
  const int64_t volume_size = element_count(std::span(x.shape()).subspan(2));
  const auto search = [&](const T* volume, const PoolSpan& layers, const PoolSpan& rows,
                          const PoolSpan& columns) {
    std::pair<T, int64_t> best{std::numeric_limits<float>::lowest(), -1};
    if (volume_size == 0) return best;  // Its other extents may be too large to walk.
    for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t first = (layer * height + row) * width;
        for (int64_t cell = first + columns.begin; cell < first + columns.end; ++cell) {
          if (volume[cell] > best.first) best = {volume[cell], cell};
        }
      }
    }
    return best;
  };
  for (int64_t i = 0; i < x.dim(0) * x.dim(1); ++i) {
    const T* volume = x.data<T>() + i * volume_size;
    for (const PoolSpan& layers : spans[0]) {
      for (const PoolSpan& rows : spans[1]) {
        for (const PoolSpan& columns : spans[2]) {
          const auto [maximum, position] = search(volume, layers, rows, columns);
          *maxima++ = maximum;
          *positions++ = static_cast<int32_t>(position);
        }
      }
    }
  }
}

// x is channels-first. A position counts the cells of one channel of one picture.
Results maxima_and_positions(const Value& x, const Dims& size, const SpanRule& rule) {
  require(is_float(x.dtype()) && x.rank() >= 4 && x.rank() == std::ssize(size) + 2,
          "the input {} cannot be pooled to the size {}", x, size);
  const Dims shape = joined(leading_dims(x, 2), size);
  const auto compute = [rule]<class T>(T, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const Tensor& input = inputs[0];
    VolumeSpans spans{{{{0, 1, 1}}}};
    for (int axis = 2; axis < input.rank(); ++axis) {
      spans[axis + 3 - input.rank()] = rule(axis - 2, input.dim(axis), outputs[0].dim(axis));
    }
    find_maxima(input, spans, outputs[0].data<T>(), outputs[1].data<int32_t>());
  };
  const Values results =
      host("max_pool_with_index", {x}, {{x.dtype(), shape}, {DType::kInt32, shape}}, on_floats(compute));
  return {results[0], results[1]};
}

Results max_pool_with_index(const Op& op) {
  const Value x = op.input("x");
  const Value pooled = pool_channels_last(op, channels_last(x), true);
  if (!op.wants("mask")) return channels_first(pooled);
  const bool adaptive = op.flag("adaptive") || op.flag("global_pooling");
  const Dims size = spatial_extents(pooled);
  const Shape kernel = adaptive ? Shape(size.size(), 1) : op.integers("kernel_size");
  const Shape strides = per_axis(op, "strides", size.size(), 1);
  const Shape paddings = per_axis(op, "paddings", size.size(), 0);
  return maxima_and_positions(x, size, [=](int axis, int64_t input, int64_t output) {
    const WindowAxis window{.size = kernel[axis], .stride = strides[axis], .before = paddings[axis]};
    return pool_spans({PoolKind::kMax, {window, window}, adaptive}, 0, input, output, Extents());
  });
}

// Graham's pseudo-random regions (arXiv:1412.6071), in float32 as Paddle works them out. A kernel of 0 makes
// them disjoint.
std::vector<PoolSpan> fractional_spans(int64_t input, int64_t output, int64_t kernel, float u) {
  const int64_t steps = kernel > 0 ? output - 1 : output;
  const float alpha = steps > 0 ? static_cast<float>(input - kernel) / static_cast<float>(steps) : 0;
  if (kernel == 0) {
    const int64_t base = input / output;
    u *= std::min(static_cast<float>(base + 2) / alpha - 1,
                  static_cast<float>(input + 1 - base) / alpha - static_cast<float>(output - 1));
  }
  const auto start = [&](int64_t i) {
    return static_cast<int64_t>((static_cast<float>(i) + u) * alpha) - static_cast<int64_t>(u * alpha);
  };
  std::vector<PoolSpan> spans;
  for (int64_t i = 0; i < output; ++i) {
    const int64_t end = kernel > 0 ? start(i) + kernel : start(i + 1);
    spans.push_back({std::max<int64_t>(start(i), 0), std::min(end, input), 1});
  }
  return spans;
}

Results fractional_max_pool(const Op& op) {
  Value x = op.input("x");
  const Dims extents = spatial_extents(channels_last(x));
  const Shape size = per_axis(op, "output_size", extents.size(), 0);
  const Shape kernel = per_axis(op, "kernel_size", extents.size(), 0);
  for (size_t i = 0; i < size.size(); ++i) {
    require(size[i] > 0 && kernel[i] >= 0 && std::max(size[i], kernel[i]) <= extents[i],
            "output_size={} and kernel_size={} do not fit the input {}", size, kernel, x.shape());
  }
  auto u = static_cast<float>(op.number("random_u", 0));
  require(u >= 0 && u < 1, "random_u={} must be at least 0 and below 1", u);
  if (u == 0) {
    x = constant(op.tensor("x"));  // Makes the operation eager, so that every run draws anew.
    std::random_device entropy;
    u = std::uniform_real_distribution<float>()(entropy);
  }
  return maxima_and_positions(x, to_dims(size), [=](int axis, int64_t input, int64_t output) {
    return fractional_spans(input, output, kernel[axis], u);
  });
}

// Puts each element at the position that max_pool_with_index gave for it, among zeros.
Value unpool(const Op& op) {
  const Value x = op.input("x");
  const Value indices = op.input("indices");
  require(indices.shape() == x.shape(), "the indices {} must have the shape of the input {}", indices.shape(),
          x.shape());
  const Dims extents = spatial_extents(channels_last(x));
  Dims size = op.dims("output_size", {});
  if (size.empty() || size[0].is(0)) {
    const Window window = read_window(op, extents, op.integers("ksize"));
    size.clear();
    for (size_t i = 0; i < extents.size(); ++i) {
      size.push_back((extents[i] - 1) * window[i].stride - window[i].before * 2 + window[i].size);
    }
  }
  require(size.size() == extents.size(), "output_size={} does not suit the input {}", size, x.shape());
  const Dim planes = x.dim(0) * x.dim(1);
  const Dim cells = product(size);
  const Value positions = iota_along(2, 0, planes) * cells + checked_indices(to_matrix(indices, 2), cells);
  const Value spread =
      scatter(zeros({planes * cells}, x.dtype()), flatten(positions), flatten(x), Combine::kReplace);
  return reshape(spread, joined(leading_dims(x, 2), size));
}

// The largest of each run of `groups` channels.
Value maxout(const Op& op) {
  const Value x = op.input("x");
  const int axis = x.axis(op.integer("axis", 1));
  const int64_t groups = op.integer("groups");
  require(groups >= 1 && x.dim(axis) % groups == 0, "{} channels do not split into runs of groups={}",
          x.dim(axis), groups);
  return reduce(unflatten(x, axis, {x.dim(axis) / groups, groups}), Combine::kMax, {axis + 1});
}

}  // namespace

void add_pooling_operators(OperatorTable& table) {
  table.add("pool2d,pool3d", "x kernel_size|ksize -> out", pooling);
  table.add("lp_pool2d", "x kernel_size|ksize -> out", lp_pool);
  table.add("spp>", "x -> out", spp);
  table.add("max_pool2d_with_index,max_pool3d_with_index", "x ; kernel_size|ksize -> out mask",
            max_pool_with_index);
  table.add("fractional_max_pool2d,fractional_max_pool3d", "x -> out mask", fractional_max_pool);
  table.add("unpool,unpool3d", "x indices output_size ; paddings|padding -> out", unpool);
  table.add("maxout", "x -> out", maxout);
}

}  // namespace oarlock
