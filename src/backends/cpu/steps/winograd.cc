// Convolutions of stride 1 by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications. A
// window of one row or one column goes by F(4, 3) along the other axis alone, which needs half.
//
// A larger window is cut into blocks of three, filled up with zeros, which act as further input channels. A
// dilated one is a plain window on each of the picture's interleaved grids.
//
// The transformed weights are up to four times larger than the plain ones. Small layers keep them; large ones
// transform a piece at a time as it is needed, which holds no more memory and reads a quarter as much of it.
#include "backends/cpu/steps/winograd.h"

namespace oarlock::cpu {
namespace {

// Measured on Zen 3 and Zen 5.
constexpr int64_t kMostKeptWeights = 160 << 10;  // Floats, after the transform.
constexpr int64_t kKeptBatchSize = 56 << 10;  // Floats of transformed input that share L2 with kept weights.
constexpr int64_t kTransformedBatchTiles = 64;  // Enough tiles to pay for transforming the weights.

// One axis of the window, and what a tile has along it.
struct TiledAxis : BoundWindow {
  explicit TiledAxis(const BoundWindow& window)
      : BoundWindow(window), taps(size > 1 ? 3 : 1), outputs(size > 1 ? 4 : 1), points(taps + outputs - 1) {
    if (size == 1) dilation = 1;
  }

  int64_t blocks() const { return ceil_div(size, taps); }

  // There are `dilation` tiles for every period of outputs.
  int64_t period() const { return outputs * dilation; }
  int64_t tiles(int64_t count) const {
    return count / period() * dilation + std::min(dilation, count % period());
  }

  int64_t taps, outputs, points;
};

class Winograd {
 public:
  Winograd(const Kernels& kernels, const PackedMatrices& plain, const std::array<BoundWindow, 2>& window,
           const Epilogue& epilogue, const Shape& output, int64_t pictures)
      : kernels_(kernels),
        plain_(plain),
        panels_(plain.panels),
        epilogue_(epilogue),
        down_(window[0]),
        across_(window[1]),
        transforms_(down_.size == 1     ? kernels.winograd_across
                    : across_.size == 1 ? kernels.winograd_down
                                        : kernels.winograd_both),
        points_(down_.points * across_.points),
        groups_(output[3] / panels_.columns),
        channels_(panels_.depth / (down_.size * across_.size)),
        blocks_across_(across_.blocks()),
        blocks_(down_.blocks() * blocks_across_),
        tile_stride_(keeps_weights() ? (blocks_ - 1) * channels_ + round_up(channels_, kernels.lanes)
                                     : kWinogradPiece),
        height_(output[1]),
        width_(output[2]),
        tiles_across_(across_.tiles(width_)) {
    const int64_t wanted = keeps_weights() ? std::clamp<int64_t>(kKeptBatchSize / points_ / depth(), 12, 48)
                                           : kTransformedBatchTiles;
    const int64_t periods = ceil_div(output[1], down_.period());
    const int64_t band_periods =
        ceil_div(periods, ceil_div(periods, std::max<int64_t>(1, wanted / tiles_across_ / down_.dilation)));
    band_ = band_periods * down_.period();
    const int64_t tiles = down_.tiles(std::min(band_, output[1])) * tiles_across_ * pictures;
    batch_tiles_ = std::min(tiles, round_up(ceil_div(tiles, ceil_div(tiles, wanted)), panels_.tile_rows()));
  }

  bool keeps_weights() const { return kept_size() <= kMostKeptWeights; }
  int64_t band() const { return band_; }
  int64_t picture_tiles() const { return down_.tiles(height_) * tiles_across_; }

  // Against the direct form, in multiply-adds of a vector. Transforming one vector of a 6x6 tile costs about
  // as much as 200.
  bool pays() const {
    const auto inputs = static_cast<double>(depth());
    const auto input_vectors = static_cast<double>(blocks_ * ceil_div(channels_, kernels_.lanes));
    const auto output_vectors = static_cast<double>(ceil_div(panels_.columns, kernels_.lanes));
    const double weight_vectors = static_cast<double>(row_size()) / static_cast<double>(kernels_.lanes);
    const double transforms = keeps_weights() ? 0
                                              : (transforms_in_registers(batch_tiles_) ? 72. : 100.) /
                                                    static_cast<double>(batch_tiles_);
    // A short depth leaves the tile kernel's own overhead exposed.
    const double each_tile =
        static_cast<double>(points_) * ((inputs + 4 + transforms * inputs / 36) * weight_vectors +
                                        200. / 36 * (input_vectors + output_vectors));
    return 1.15 * each_tile * static_cast<double>(picture_tiles()) <
           static_cast<double>(panels_.depth) * weight_vectors * static_cast<double>(height_ * width_);
  }

  // For each group and panel, [points][depth][width].
  Tensor transformed_weights() const {
    Tensor all(DType::kFloat32, {groups_, kept_size()});
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t panel = 0; panel < panels_.count(); ++panel) {
        const int64_t width = panels_.width_of(panel);
        for (int64_t block = 0; block < blocks_; ++block) {
          transform_weights(group, panel, block * channels_, channels_,
                            all.data<float>() + kept_offset(group, panel) + block * channels_ * width,
                            depth() * width);
        }
      }
    }
    return all;
  }

  void keep_weights(const Weight& weight) {
    kept_ = weight
                .form<Tensor>(format("{} winograd {}", kernels_.name, panels_.columns),
                              [&] { return transformed_weights(); })
                ->data<float>();
  }

  int64_t scratch() const {
    return checked_multiply(
        points_, pieces() * input_stride() + sums_stride() + (keeps_weights() ? 0 : weights_stride()));
  }

  // Several pictures are whole, and follow the band's own in memory.
  void operator()(const Band& band, int64_t pictures = 1) const {
    float* inputs = band.scratch;
    float* sums = inputs + points_ * pieces() * input_stride();
    float* weights = sums + points_ * sums_stride();
    const int64_t tiles = down_.tiles(band.rows.size()) * tiles_across_ * pictures;
    const auto [groups, chosen] = share_channels(band, groups_, panels_);
    for (int64_t first = 0; first < tiles; first += batch_tiles_) {
      const Interval batch{first, std::min(first + batch_tiles_, tiles)};
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        transform_input(band, batch, group, inputs);
        for (int64_t panel = chosen.begin; panel < chosen.end; ++panel) {
          if (transforms_in_registers(batch.size())) {
            multiply_few_tiles(group, panel, batch.size(), inputs, sums);
          } else {
            multiply_points(group, panel, batch.size(), inputs, weights, sums);
          }
          transform_output(band, batch, group, panel, sums);
        }
      }
    }
  }

 private:
  int64_t depth() const { return blocks_ * channels_; }
  // Each piece of the depth has its transformed input to itself, so that a product reads that straight
  // through.
  int64_t pieces() const { return keeps_weights() ? 1 : blocks_ * ceil_div(channels_, kWinogradPiece); }
  int64_t piece_channels(int64_t k) const {
    return keeps_weights() ? channels_ : std::min(kWinogradPiece, channels_ - k % channels_);
  }

  int64_t row_size() const { return panels_.size() / panels_.depth; }
  int64_t kept_size() const { return points_ * depth() * row_size(); }
  int64_t kept_offset(int64_t group, int64_t panel) const {
    return group * kept_size() + points_ * depth() * panel * panels_.width;
  }
  int64_t sums_width(int64_t panel) const { return round_up(panels_.columns_of(panel), kernels_.lanes); }
  int64_t input_stride() const { return staggered_stride(batch_tiles_ * tile_stride_); }
  int64_t sums_stride() const { return staggered_stride(batch_tiles_ * sums_width(0)); }
  int64_t weights_stride() const { return staggered_stride(kWinogradPiece * panels_.width); }

  // The plain weights from row `k` of the depth on, for one of its block's taps. Null past the window.
  const float* plain_tap(int64_t group, int64_t panel, int64_t k, int64_t tap) const {
    const int64_t y = k / channels_ / blocks_across_ * down_.taps + tap / across_.taps;
    const int64_t x = k / channels_ % blocks_across_ * across_.taps + tap % across_.taps;
    if (y >= down_.size || x >= across_.size || panel == panels_.count()) return nullptr;
    const int64_t row = (y * across_.size + x) * channels_ + k % channels_;
    return plain_.group(group) + panels_.offset(panel) + row * panels_.width_of(panel);
  }

  // For `count` rows of the depth, which lie in one block.
  void transform_weights(int64_t group, int64_t panel, int64_t k, int64_t count, float* to,
                         int64_t stride) const {
    const float* taps[9]{};
    for (int64_t tap = 0; tap < down_.taps * across_.taps; ++tap) taps[tap] = plain_tap(group, panel, k, tap);
    transforms_.weights(taps, count * panels_.width_of(panel), to, stride);
  }

  // Calls `visit(picture, first output row, first output column, tiles before it in the batch, tiles)` for
  // each run of neighbours on one grid.
  template <class Visit>
  void for_each_run(const Band& band, Interval batch, const Visit& visit) const {
    for (int64_t tile = batch.begin; tile < batch.end;) {
      const int64_t line = tile % picture_tiles() / tiles_across_;
      int64_t column = tile % tiles_across_;
      int64_t grid = 0;
      const auto tiles_on_grid = [&] { return ceil_div(width_ - grid, across_.period()); };
      for (; column >= tiles_on_grid(); ++grid) column -= tiles_on_grid();
      const int64_t count = std::min(batch.end - tile, tiles_on_grid() - column);
      visit(tile / picture_tiles(),
            band.rows.begin + line / down_.dilation * down_.period() + line % down_.dilation,
            grid + column * across_.period(), tile - batch.begin, count);
      tile += count;
    }
  }

  void transform_input(const Band& band, Interval batch, int64_t group, float* inputs) const {
    // Rows that only the outputs past the band would read may not have been computed yet.
    const int64_t end = down_(0, band.rows).end;
    const int64_t dilation = across_.dilation;
    const int64_t pixel = groups_ * channels_;
    for_each_run(band, batch, [&](int64_t picture, int64_t y, int64_t x, int64_t before, int64_t count) {
      float* to = inputs + before * tile_stride_;
      for (int64_t k = 0; k < depth(); k += piece_channels(k)) {
        const int64_t block = k / channels_;
        const int64_t position = across_.position(x, block % blocks_across_ * across_.taps);
        const int64_t column = floor_div(position, dilation);
        const int64_t grid = position - column * dilation;
        WinogradInput input{.width = ceil_div(across_.extent - grid, dilation),
                            .pixel_stride = dilation * pixel,
                            .channels = piece_channels(k),
                            .first_column = column,
                            .tiles = count,
                            .transformed = to,
                            .tile_stride = tile_stride_,
                            .point_stride = input_stride()};
        for (int i = 0; i < down_.points; ++i) {
          const int64_t row = down_.position(y, block / blocks_across_ * down_.taps + i);
          if (row >= 0 && row < end)
            input.rows[i] = band.inputs[0][row] + (picture * down_.extent * across_.extent + grid) * pixel +
                            group * channels_ + k % channels_;
        }
        transforms_.input(input);
        to += kept_ != nullptr ? channels_ : points_ * input_stride();
      }
    });
  }

  void multiply_points(int64_t group, int64_t panel, int64_t tiles, const float* inputs, float* scratch,
                       float* sums) const {
    const int64_t width = panels_.width_of(panel);
    const int64_t weight_step = kept_ != nullptr ? depth() * width : weights_stride();
    const int64_t input_step = input_stride();
    const int64_t sums_step = sums_stride();
    for (int64_t k = 0; k < depth(); inputs += points_ * input_step) {
      const int64_t count = kept_ != nullptr ? depth() : piece_channels(k);
      PanelProduct product = matrix_product(inputs, tile_stride_, tiles, count, sums, sums_width(panel));
      product.panel = kept_ != nullptr ? kept_ + kept_offset(group, panel) : scratch;
      product.fold = panels_.fold;
      product.columns = panels_.fold > 1 ? width : sums_width(panel);
      product.accumulate = k > 0;
      if (kept_ == nullptr) transform_weights(group, panel, k, count, scratch, weight_step);
      k += count;
      const float* next = nullptr;
      const int64_t turns = points_ / (down_.taps * across_.taps);
      for (int64_t point = 0; point < points_; ++point) {
        // The taps that the next piece will transform are fetched during this one's products.
        if (kept_ == nullptr && point % turns == 0)
          next = plain_tap(group, panel + k / depth(), k % depth(), point / turns);
        product.upcoming_size = next == nullptr ? 0 : count * width / turns;
        product.upcoming = next + point % turns * product.upcoming_size;
        kernels_.product.multiply_panel(product);
        product.a += input_step;
        product.panel += weight_step;
        product.c = sums + (point + 1) * sums_step;
      }
    }
  }

  bool transforms_in_registers(int64_t tiles) const {
    return tiles <= kFewWinogradTiles && !keeps_weights() && kernels_.winograd_products != nullptr &&
           down_.size == 3 && across_.size == 3 && panels_.fold == 1;
  }

  void multiply_few_tiles(int64_t group, int64_t panel, int64_t tiles, const float* inputs,
                          float* sums) const {
    const int64_t width = panels_.width_of(panel);
    for (int64_t k = 0; k < depth(); k += kWinogradPiece, inputs += points_ * input_stride()) {
      const float* taps = plain_tap(group, panel, k, 0);
      const int64_t next = k + piece_channels(k);
      const float* upcoming = plain_tap(group, panel + next / depth(), next % depth(), 0);
      kernels_.winograd_products({inputs, input_stride(), tiles, piece_channels(k), taps, channels_ * width,
                                  width, upcoming != nullptr ? upcoming : taps, sums, sums_stride(), k > 0});
    }
  }

  void transform_output(const Band& band, Interval batch, int64_t group, int64_t panel,
                        const float* sums) const {
    const int64_t channel = group * panels_.columns + panel * panels_.width;
    const int64_t pixel = groups_ * panels_.columns;
    for_each_run(band, batch, [&](int64_t picture, int64_t y, int64_t x, int64_t before, int64_t count) {
      WinogradOutput output{
          .transformed = sums + before * sums_width(panel),
          .point_stride = sums_stride(),
          .width = std::min(across_.outputs * count, ceil_div(width_ - x, across_.dilation)),
          .pixel_stride = across_.dilation * pixel,
          .channels = panels_.columns_of(panel),
          .epilogue = epilogue_,
          .first_channel = channel};
      const int64_t offset = (picture * height_ * width_ + x) * pixel + channel;
      for (int64_t i = 0; i < down_.outputs && y < band.rows.end; ++i, y += down_.dilation) {
        output.rows[i] = band.output[y] + offset;
        if (band.inputs.size() > 1) output.residual_rows[i] = band.inputs[1][y] + offset;
      }
      transforms_.output(output);
    });
  }

  const Kernels& kernels_;
  const PackedMatrices& plain_;
  const Panels& panels_;
  Epilogue epilogue_;
  TiledAxis down_, across_;
  const WinogradKernels& transforms_;
  int64_t points_, groups_, channels_, blocks_across_, blocks_, tile_stride_, height_, width_, tiles_across_;
  int64_t band_, batch_tiles_;
  const float* kept_ = nullptr;
};

// The number of groups of pictures that a batch is cut into.
int64_t batch_shares(const Binding& binding) {
  return std::min<int64_t>(binding.outputs[0][0] / 2, binding.threads);
}

}  // namespace

bool may_use_winograd(const Node& node) {
  // With fewer channels, the transforms cost more than any direct form.
  constexpr int64_t kLeastChannels = 4;
  constexpr int64_t kLeastChannelsForOneAxis = 16;
  const auto& [down, across] = node.as<core::Conv>()->window;
  const int64_t channels = node.inputs[1].dim(1).hint();
  if (down.stride > 1 || across.stride > 1) return false;
  if (down.size > 1 && across.size > 1) return channels >= kLeastChannels;
  // Along one axis, windows of 2 and 4 would save no more than products in pairs do.
  const int64_t size = down.size * across.size;
  return channels >= kLeastChannelsForOneAxis && (size == 3 || size >= 5);
}

std::optional<RowJob> winograd_rows(const Kernels& kernels, const Weight& weight, const PackedMatrices& plain,
                                    const std::array<BoundWindow, 2>& window, const Epilogue& epilogue,
                                    const Binding& binding) {
  Winograd winograd(kernels, plain, window, epilogue, binding.outputs[0], 1);
  if (!winograd.pays()) return std::nullopt;
  if (winograd.keeps_weights()) winograd.keep_weights(weight);
  return RowJob{.kernel = "winograd",
                .band = winograd.band(),
                .parts = channel_parts(binding.outputs[0][3] / plain.panels.columns, plain.panels),
                .scratch = winograd.scratch(),
                .run = winograd};
}

bool batches_winograd(const Kernels& kernels, const PackedMatrices& plain,
                      const std::array<BoundWindow, 2>& window, const Binding& binding) {
  const Shape& output = binding.outputs[0];
  if (output[0] == 1) return false;
  const Winograd winograd(kernels, plain, window, {}, output, ceil_div(output[0], batch_shares(binding)));
  return !winograd.keeps_weights() && 2 * winograd.picture_tiles() <= kTransformedBatchTiles &&
         winograd.pays();
}

Job winograd_batch(const Kernels& kernels, const PackedMatrices& plain,
                   const std::array<BoundWindow, 2>& window, const Epilogue& epilogue,
                   const Binding& binding) {
  const Shape& input = binding.inputs[0];
  const Shape& output = binding.outputs[0];
  const int64_t shares = batch_shares(binding);
  const Winograd winograd(kernels, plain, window, epilogue, output, ceil_div(output[0], shares));
  const int64_t parts = std::min(binding.threads / shares, plain.panels.count());
  return Job{
      .tasks = shares * parts,
      .scratch = winograd.scratch(),
      .run = [=](const Operands& operands, int64_t task, float* scratch) {
        const Interval pictures = share(output[0], task / parts, shares);
        const auto rows_of = [&](std::byte* tensor, const Shape& shape) {
          const int64_t row = shape[2] * shape[3];
          return Rows{reinterpret_cast<float*>(tensor) + pictures.begin * shape[1] * row, row, shape[1], 0};
        };
        const std::array inputs{rows_of(operands.inputs[0], input),
                                rows_of(operands.inputs.back(), operands.inputs.size() > 1 ? output : input)};
        winograd({std::span(inputs).first(operands.inputs.size()),
                  rows_of(operands.outputs[0], output),
                  pictures.begin,
                  {0, output[1]},
                  task % parts,
                  parts,
                  scratch},
                 pictures.size());
      }};
}

}  // namespace oarlock::cpu
