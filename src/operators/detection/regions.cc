// Pooling each region of interest into a fixed grid of bins.
#include <limits>

#include "base/run_guard.h"
#include "operators/detection/batches.h"
#include "operators/detection/sampler.h"
#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

using Tensors = std::span<const Tensor>;

// Bounds the time that one region can take.
constexpr int64_t kMaxSamplesPerBin = 1 << 16;

// What all these operators read. Their host functions get the pictures [N,H,W,C], the regions [R,4] and the
// picture of each region, and give [R, bin rows, bin columns, channels].
struct Regions {
  explicit Regions(const Op& op)
      : x(sampled_pictures(input_with_axes(op, "x", "[N,C,H,W]"))),
        boxes(cast(input_with_axes(op, "rois", "[R,4]"), x.dtype())),
        owners(picture_of_each_row(op, "rois", x.dim(0))),
        height(op.integer("pooled_height", 1)),
        width(op.integer("pooled_width", 1)),
        scale(op.number("spatial_scale", 1)) {
    require(height > 0 && width > 0, "pooled_height={} and pooled_width={} must be positive", height, width);
  }

  Values inputs() const { return {x, boxes, owners}; }
  TensorType output(Dim channels) const { return {x.dtype(), {boxes.dim(0), height, width, channels}}; }

  Value x, boxes, owners;
  int64_t height, width;
  double scale;
};

// One bin along one axis of a region, whose ends are as the model gives them.
template <class T>
struct Bin {
  T low, high;
  T index, count;
};

// A whole number, brought into [0, extent]. NaN gives 0.
template <class T>
int64_t cell_within(T position, int64_t extent) {
  return position > 0 ? position < static_cast<T>(extent) ? static_cast<int64_t>(position) : extent : 0;
}

// For pooling that is linear and separable: `weigh(bin, taps)` lists the cells of a bin along one axis. Where
// the input has more channels than the output, each bin has its own: they are [bins, output channels].
template <class Weigh>
HostFunction weighted_bins(Weigh weigh) {
  return on_floats([weigh]<class T>(T, Tensors inputs, Tensors outputs) {
    if (inputs[0].size() == 0) return;  // Its other extents may be too large to list.
    const Sampler<T> sampler(inputs[0]);
    const int64_t channels = outputs[0].dim(3);
    const int64_t channel_step = sampler.channels() > channels ? channels : 0;
    std::vector<Taps<T>> rows(outputs[0].dim(1), sampler.rows());
    std::vector<Taps<T>> columns(outputs[0].dim(2), sampler.columns());
    const auto weigh_axis = [&](T low, T high, std::vector<Taps<T>>& bins) {
      for (size_t i = 0; i < bins.size(); ++i) {
        RunGuard::checkpoint();
        bins[i].clear();
        weigh(Bin<T>{low, high, static_cast<T>(i), static_cast<T>(bins.size())}, bins[i]);
      }
    };
    T* result = outputs[0].data<T>();
    const T* box = inputs[1].data<T>();
    for (const int64_t picture : inputs[2].elements<int64_t>()) {
      weigh_axis(box[0], box[2], columns);
      weigh_axis(box[1], box[3], rows);
      int64_t channel = 0;
      for (const Taps<T>& row : rows) {
        for (const Taps<T>& column : columns) {
          sampler.add(picture, row, column, channel, {result, result + channels});
          result += channels;
          channel += channel_step;
        }
      }
      box += 4;
    }
  });
}

// The mean of a regular grid of samples in each bin.
Value roi_align(const Op& op) {
  const Regions regions(op);
  const bool aligned = op.flag("aligned");
  const int64_t ratio = op.integer("sampling_ratio", -1);
  const auto weigh = [aligned, ratio, scale = regions.scale]<class T>(const Bin<T>& bin, Taps<T>& taps) {
    const T shift = aligned ? 0.5 : 0;
    const T start = bin.low * static_cast<T>(scale) - shift;
    const T length = bin.high * static_cast<T>(scale) - shift - start;
    const T size = (aligned ? length : std::max(length, T{1})) / bin.count;
    const T samples = ratio > 0 ? static_cast<T>(ratio) : std::ceil(size);
    require(samples <= kMaxSamplesPerBin,
            "the region from {} to {} needs {} samples across a bin, and the limit is {}", bin.low, bin.high,
            samples, kMaxSamplesPerBin);
    for (int i = 0; static_cast<T>(i) < samples; ++i) {
      const T position = start + size * (bin.index + (static_cast<T>(i) + T{0.5}) / samples);
      if (position >= -1 && position <= static_cast<T>(taps.extent()))
        taps.add_clamped(position, 1 / samples);
    }
  };
  return channels_first(
      host("roi_align", regions.inputs(), regions.output(regions.x.dim(3)), weighted_bins(weigh)));
}

// The integral, up to `distance` from its cell, of that cell's share in linear interpolation.
template <class T>
T tent_integral(T distance) {
  const T inside = std::clamp<T>(distance, -1, 1);
  return inside - inside * std::abs(inside) / 2;
}

// Precise pooling: the exact mean of the interpolated picture over each bin.
Value prroi_pool(const Op& op) {
  const Regions regions(op);
  const auto weigh = [scale = regions.scale]<class T>(const Bin<T>& bin, Taps<T>& taps) {
    const T size = (bin.high * static_cast<T>(scale) - bin.low * static_cast<T>(scale)) / bin.count;
    if (!(size > 0)) return;
    const T start = bin.index * size + bin.low * static_cast<T>(scale);
    const int64_t end = cell_within(std::ceil(start + size) + 1, taps.extent());
    for (int64_t cell = cell_within(std::floor(start), taps.extent()); cell < end; ++cell) {
      const T distance = start - static_cast<T>(cell);
      taps.add(cell, (tent_integral(distance + size) - tent_integral(distance)) / size);
    }
  };
  return channels_first(
      host("prroi_pool", regions.inputs(), regions.output(regions.x.dim(3)), weighted_bins(weigh)));
}

// Where R-FCN's operators take a region to begin, and its length, in the feature map.
template <class T>
std::pair<T, T> rounded_span(T low, T high, double scale) {
  const T start = std::round(low) * static_cast<T>(scale);
  return {start, std::max((std::round(high) + 1) * static_cast<T>(scale) - start, static_cast<T>(0.1))};
}

// Reorders the last axis from [channels, bins] to [bins, channels].
Value channels_by_bin(const Value& x, Dim channels, Dim bins) {
  return flatten(swap_axes(reshape(x, {x.dim(0), x.dim(1), x.dim(2), channels, bins}), 3, 4), 3, 4);
}

// Position-sensitive pooling: each bin takes the mean of its cells, in channels of its own.
Value psroi_pool(const Op& op) {
  Regions regions(op);
  const Dim channels = op.integer("output_channels");
  const Dim bins = Dim(regions.height) * regions.width;
  const Value x = regions.x;
  require(x.dim(3) == channels * bins,
          "the input has {} channels, but output_channels={} in {} bins needs {}", x.dim(3), channels, bins,
          channels * bins);
  regions.x = channels_by_bin(x, channels, bins);
  const auto weigh = [scale = regions.scale]<class T>(const Bin<T>& bin, Taps<T>& taps) {
    const auto [start, length] = rounded_span(bin.low, bin.high, scale);
    const T size = length / bin.count;
    const int64_t first = cell_within(std::floor(bin.index * size + start), taps.extent());
    const int64_t end = cell_within(std::ceil((bin.index + 1) * size + start), taps.extent());
    for (int64_t cell = first; cell < end; ++cell) taps.add(cell, 1 / static_cast<T>(end - first));
  };
  return channels_first(host("psroi_pool", regions.inputs(), regions.output(channels), weighted_bins(weigh)));
}

// The cells [first, second) of a bin of roi_pool, whose regions are rounded to whole cells.
template <class T>
std::pair<int64_t, int64_t> whole_cells(T low, T high, double scale, int64_t bin, int64_t bins,
                                        int64_t extent) {
  const auto start = static_cast<float>(std::round(low * static_cast<T>(scale)));
  const auto last = static_cast<float>(std::round(high * static_cast<T>(scale)));
  const float size = std::max(last - start + 1, 1.f) / static_cast<float>(bins);
  return {cell_within(std::floor(static_cast<float>(bin) * size) + start, extent),
          cell_within(std::ceil(static_cast<float>(bin + 1) * size) + start, extent)};
}

// An empty bin gives 0, at the position -1.
template <class T>
void find_bin_maxima(Tensors inputs, Tensors outputs, double scale) {
  const int64_t height = inputs[0].dim(1);
  const int64_t width = inputs[0].dim(2);
  const int64_t channels = inputs[0].dim(3);
  const int64_t bin_rows = outputs[0].dim(1);
  const int64_t bin_columns = outputs[0].dim(2);
  std::ranges::fill(outputs[1].elements<int64_t>(), -1);
  for (int64_t bin = 0; bin * channels < outputs[0].size(); ++bin) {
    RunGuard::checkpoint();
    const int64_t region = bin / (bin_rows * bin_columns);
    const T* box = inputs[1].data<T>() + region * 4;
    const T* picture = inputs[0].data<T>() + inputs[2].data<int64_t>()[region] * height * width * channels;
    const auto [top, bottom] =
        whole_cells(box[1], box[3], scale, bin / bin_columns % bin_rows, bin_rows, height);
    const auto [left, right] = whole_cells(box[0], box[2], scale, bin % bin_columns, bin_columns, width);
    if (top >= bottom || left >= right) continue;
    T* maxima = outputs[0].data<T>() + bin * channels;
    int64_t* positions = outputs[1].data<int64_t>() + bin * channels;
    std::fill_n(maxima, channels, std::numeric_limits<T>::lowest());
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t cell = row * width + left; cell < row * width + right; ++cell) {
        const T* pixel = picture + cell * channels;
        for (int64_t c = 0; c < channels; ++c) {
          positions[c] = pixel[c] > maxima[c] ? cell : positions[c];
          maxima[c] = std::max(maxima[c], pixel[c]);
        }
      }
    }
  }
}

Results roi_pool(const Op& op) {
  const Regions regions(op);
  const TensorType maxima = regions.output(regions.x.dim(3));
  const auto compute = [scale = regions.scale]<class T>(T, Tensors inputs, Tensors outputs) {
    find_bin_maxima<T>(inputs, outputs, scale);
  };
  const Values results =
      host("roi_pool", regions.inputs(), {maxima, {DType::kInt64, maxima.shape}}, on_floats(compute));
  return {channels_first(results[0]), channels_first(results[1])};
}

// Position-sensitive pooling whose bins move by learnt offsets. The fourth input holds those, as
// [R, classes, x and y, part rows, part columns]; the pictures' channels are [groups, output channels].
struct DeformableBins {
  // Returns the number of samples that fall inside the picture.
  template <class T>
  T weigh(const Bin<T>& bin, T offset, Taps<T>& taps) const {
    const auto [origin, length] = rounded_span(bin.low, bin.high, scale);
    const T size = length / bin.count;
    const T start = bin.index * size + (origin - T{0.5}) + offset * length;
    T inside = 0;
    taps.clear();
    for (int64_t i = 0; i < samples; ++i) {
      const T position = start + static_cast<T>(i) * (size / static_cast<T>(samples));
      if (!(position >= -0.5 && position <= static_cast<T>(taps.extent()) - 0.5)) continue;
      taps.add_clamped(position);
      ++inside;
    }
    return inside;
  }

  template <class T>
  void operator()(T /*type*/, Tensors inputs, Tensors outputs) const {
    const Sampler<T> sampler(inputs[0]);
    const Tensor& offsets = inputs[3];
    const int64_t bin_rows = outputs[0].dim(1);
    const int64_t bin_columns = outputs[0].dim(2);
    const int64_t channels = outputs[0].dim(3);
    const int64_t classes = offsets.dim(1);
    const int64_t run = channels / classes;
    const int64_t parts = offsets.dim(3) * offsets.dim(4);
    Taps<T> rows = sampler.rows();
    Taps<T> columns = sampler.columns();
    for (int64_t target = 0; target < outputs[0].size(); target += run) {
      RunGuard::checkpoint();
      const int64_t channel = target % channels;
      const int64_t column = target / channels % bin_columns;
      const int64_t row = target / channels / bin_columns % bin_rows;
      const int64_t region = target / channels / bin_columns / bin_rows;
      const auto coarse = [&](int64_t height, int64_t width) {
        return row * height / bin_rows * width + column * width / bin_columns;
      };
      const T* box = inputs[1].data<T>() + region * 4;
      const T* offset = offsets.data<T>() + (region * classes + channel / run) * 2 * parts +
                        coarse(offsets.dim(3), offsets.dim(4));
      const T count =
          weigh<T>({box[0], box[2], static_cast<T>(column), static_cast<T>(bin_columns)}, offset[0],
                   columns) *
          weigh<T>({box[1], box[3], static_cast<T>(row), static_cast<T>(bin_rows)}, offset[parts], rows);
      if (count == 0) continue;
      sampler.add(inputs[2].data<int64_t>()[region], rows, columns,
                  coarse(groups[0], groups[1]) * channels + channel,
                  outputs[0].elements<T>().subspan(target, run), 1 / count);
      std::fill_n(outputs[1].data<T>() + target, run, count);
    }
  }

  double scale;
  int64_t samples;
  Shape groups;
};

Value bin_offsets(const Op& op, const Regions& regions, Dim channels) {
  const Dim count = regions.boxes.dim(0);
  if (op.flag("no_trans")) return zeros({count, 1, 2, 1, 1}, regions.x.dtype());
  const Value offsets = cast(input_with_axes(op, "trans", "[R,2K,H,W]"), regions.x.dtype());
  const Shape parts = per_axis(op, "part_size", 2, 1);
  const Dim classes = offsets.dim(1) / 2;
  const Dims shape{count, classes, 2, parts[0], parts[1]};
  require(classes > 0 && channels % classes == 0 && parts[0] > 0 && parts[1] > 0 &&
              offsets.size() >= product(shape),
          "the offsets {} do not fit {} regions, part_size={} and output_dim={}", offsets.shape(), count,
          parts, channels);
  return reshape(narrow(flatten(offsets), 0, 0, product(shape)), shape) * op.number("trans_std", 0.1);
}

Results deformable_psroi_pooling(const Op& op) {
  Regions regions(op);
  const DeformableBins bins{regions.scale, op.integer("sample_per_part", 1),
                            per_axis(op, "group_size", 2, 1)};
  require(bins.samples >= 1 && bins.samples <= kMaxSamplesPerBin, "sample_per_part={} must be from 1 to {}",
          bins.samples, kMaxSamplesPerBin);
  const Dim channels = op.integer("output_dim");
  const Dim groups = element_count(bins.groups);
  const Value x = regions.x;
  require(channels > 0 && groups > 0 && x.dim(3) >= channels * groups,
          "the input's {} channels do not fit output_dim={} and group_size={}", x.dim(3), channels,
          bins.groups);
  regions.x = channels_by_bin(narrow(x, 3, 0, channels * groups), channels, groups);
  Values inputs = regions.inputs();
  inputs.push_back(bin_offsets(op, regions, channels));
  const TensorType type = regions.output(channels);
  const Values results = host("deformable_psroi_pooling", inputs, {type, type}, on_floats(bins));
  return {channels_first(results[0]), channels_first(results[1])};
}

}  // namespace

void add_region_operators(OperatorTable& table) {
  table.add("roi_align", "x rois rois_num -> out", roi_align);
  table.add("roi_pool", "x rois rois_num -> out argmax", roi_pool);
  table.add("psroi_pool", "x rois rois_num -> out", psroi_pool);
  table.add("prroi_pool>", "x rois rois_num|BatchRoINums -> out", prroi_pool);
  table.add("deformable_psroi_pooling>", "x|Input rois trans -> output top_count", deformable_psroi_pooling);
}

}  // namespace oarlock
