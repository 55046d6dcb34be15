// 3x3 convolutions by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications.
//
// The transformed weights are four times larger than the plain ones. Small layers keep them; large ones
// transform a block at a time as it is needed, which holds no more memory and reads a quarter as much of it.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

// Measured on Zen 3.
constexpr int64_t kMostKeptWeights = 160 << 10;  // Floats, after the transform.
constexpr int64_t kKeptBlockSize = 56 << 10;  // Floats of transformed input that share L2 with kept weights.
constexpr int64_t kTransformedBlockTiles = 64;  // Enough tiles to pay for transforming the weights.
constexpr int64_t kBlockChannels = 64;

// The 36 parts of a transformed array would otherwise fall on the same sets of the cache.
int64_t point_stride(int64_t size) { return round_up(size, 32) + 16; }

class Winograd {
 public:
  Winograd(const Kernels& kernels, const PackedMatrices& plain, const std::array<BoundWindow, 2>& window,
           const Epilogue& epilogue, const Shape& output)
      : kernels_(kernels),
        plain_(plain),
        panels_(plain.panels),
        epilogue_(epilogue),
        down_(window[0]),
        across_(window[1]),
        channels_(panels_.depth / 9),
        padded_channels_(round_up(channels_, kernels.lanes)),
        width_(output[2]),
        tiles_across_(ceil_div(width_, 4)) {
    const int64_t wanted = keeps_weights()
                               ? std::clamp<int64_t>(kKeptBlockSize / kWinogradPoints / channels_, 12, 48)
                               : kTransformedBlockTiles;
    const int64_t tiles_down = ceil_div(output[1], 4);
    band_tiles_ = ceil_div(tiles_down, ceil_div(tiles_down, std::max<int64_t>(1, wanted / tiles_across_)));
    const int64_t tiles = band_tiles_ * tiles_across_;
    block_tiles_ = std::min(tiles, round_up(ceil_div(tiles, ceil_div(tiles, wanted)),
                                            kernels.tile_rows[panels_.width / panels_.lanes]));
  }

  bool keeps_weights() const { return 4 * panels_.size() <= kMostKeptWeights; }
  int64_t band() const { return 4 * band_tiles_; }

  // Against the direct form, in multiply-adds of a vector. A transform of one vector costs about as much as
  // 200.
  bool pays(int64_t height) const {
    const auto inputs = static_cast<double>(channels_);
    const auto input_vectors = static_cast<double>(ceil_div(channels_, panels_.lanes));
    const auto output_vectors = static_cast<double>(ceil_div(panels_.columns, panels_.lanes));
    const double transforms = keeps_weights() ? 0 : 100. / static_cast<double>(block_tiles_);
    // A short depth leaves the tile kernel's own overhead exposed.
    const double each_tile = (kWinogradPoints * (inputs + 4) + transforms * inputs) * output_vectors +
                             200 * (input_vectors + output_vectors);
    return 1.15 * each_tile * static_cast<double>(ceil_div(height, 4) * tiles_across_) <
           9 * inputs * output_vectors * static_cast<double>(height * width_);
  }

  // For each panel, [36][channels][width].
  Tensor transformed_weights() const {
    Tensor all(DType::kFloat32, {4 * panels_.size()});
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const int64_t size = channels_ * panels_.width_of(panel);
      kernels_.winograd_weights(plain_.group(0) + panels_.offset(panel), size, size,
                                all.data<float>() + 4 * panels_.offset(panel), size);
    }
    return all;
  }

  void use_kept(const Tensor& weights) { kept_ = weights.data<float>(); }

  int64_t scratch() const {
    return kWinogradPoints * (input_stride() + sums_stride() + (keeps_weights() ? 0 : weights_stride()));
  }

  void operator()(const Band& band) const {
    float* inputs = band.scratch;
    float* sums = inputs + kWinogradPoints * input_stride();
    float* weights = sums + kWinogradPoints * sums_stride();
    const int64_t tiles = ceil_div(band.rows.size(), 4) * tiles_across_;
    const Interval chosen = share(panels_.count(), band.part, band.parts);
    for (int64_t first = 0; first < tiles; first += block_tiles_) {
      const Interval block{first, std::min(first + block_tiles_, tiles)};
      transform_input(band, block, inputs);
      for (int64_t panel = chosen.begin; panel < chosen.end; ++panel) {
        multiply_points(panel, block.size(), inputs, weights, sums);
        transform_output(band, block, panel, sums);
      }
    }
  }

 private:
  int64_t input_stride() const { return point_stride(block_tiles_ * padded_channels_); }
  int64_t sums_stride() const { return point_stride(block_tiles_ * panels_.width); }
  int64_t weights_stride() const { return point_stride(kBlockChannels * panels_.width); }

  // Calls `visit(first output row, first output column, tiles before it in the block, tiles)` for each row of
  // tiles.
  template <class Visit>
  void for_each_run(const Band& band, Interval block, const Visit& visit) const {
    for (int64_t tile = block.begin; tile < block.end;) {
      const int64_t column = tile % tiles_across_;
      const int64_t count = std::min(block.end - tile, tiles_across_ - column);
      visit(band.rows.begin + tile / tiles_across_ * 4, column * 4, tile - block.begin, count);
      tile += count;
    }
  }

  void transform_input(const Band& band, Interval block, float* inputs) const {
    // Rows that only the outputs past the band would read may not have been computed yet.
    const int64_t end = down_(0, band.rows).end;
    for_each_run(band, block, [&](int64_t y, int64_t x, int64_t before, int64_t count) {
      WinogradInput input{{},
                          across_.extent,
                          channels_,
                          across_.position(x, 0),
                          count,
                          inputs + before * padded_channels_,
                          input_stride()};
      for (int i = 0; i < 6; ++i) {
        const int64_t row = down_.position(y, i);
        if (row >= 0 && row < end) input.rows[i] = band.inputs[0][row];
      }
      kernels_.winograd_input(input);
    });
  }

  void multiply_points(int64_t panel, int64_t tiles, const float* inputs, float* scratch, float* sums) const {
    const int64_t width = panels_.width_of(panel);
    const int64_t block = kept_ != nullptr ? channels_ : kBlockChannels;
    const float* plain = plain_.group(0) + panels_.offset(panel);
    const float* weights = kept_ != nullptr ? kept_ + 4 * panels_.offset(panel) : scratch;
    const int64_t stride = kept_ != nullptr ? channels_ * width : weights_stride();
    for (int64_t channel = 0; channel < channels_; channel += block) {
      const int64_t depth = std::min(block, channels_ - channel);
      if (kept_ == nullptr)
        kernels_.winograd_weights(plain + channel * width, channels_ * width, depth * width, scratch, stride);
      // The nine taps that the next block will transform are fetched during this one's products.
      const bool more = channel + block < channels_;
      const float* next = more ? plain + (channel + block) * width : plain + panels_.depth * width;
      const bool fetch = kept_ == nullptr && (more || panel + 1 < panels_.count());
      PanelProduct product = matrix_product(inputs + channel, padded_channels_, tiles, depth, sums, width);
      product.panel = weights;
      product.columns = width;
      product.accumulate = channel > 0;
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        if (fetch) {
          product.upcoming_size = depth * width / 4;
          product.upcoming = next + point / 4 * channels_ * width + point % 4 * product.upcoming_size;
        }
        kernels_.multiply_panel(product);
        product.a += input_stride();
        product.panel += stride;
        product.c += sums_stride();
      }
    }
  }

  void transform_output(const Band& band, Interval block, int64_t panel, const float* sums) const {
    const int64_t channel = panel * panels_.width;
    for_each_run(band, block, [&](int64_t y, int64_t x, int64_t before, int64_t count) {
      WinogradOutput output{sums + before * panels_.width_of(panel),
                            sums_stride(),
                            {},
                            {},
                            std::min(4 * count, width_ - x),
                            panels_.columns,
                            panels_.columns_of(panel),
                            &epilogue_,
                            channel};
      const int64_t offset = x * panels_.columns + channel;
      for (int64_t i = 0; i < std::min<int64_t>(4, band.rows.end - y); ++i) {
        output.rows[i] = band.output[y + i] + offset;
        if (band.inputs.size() > 1) output.residual_rows[i] = band.inputs[1][y + i] + offset;
      }
      kernels_.winograd_output(output);
    });
  }

  const Kernels& kernels_;
  const PackedMatrices& plain_;
  const Panels& panels_;
  const Epilogue& epilogue_;
  BoundWindow down_, across_;
  int64_t channels_, padded_channels_, width_, tiles_across_;
  int64_t band_tiles_, block_tiles_;
  const float* kept_ = nullptr;
};

}  // namespace

std::optional<RowJob> winograd_job(const Kernels& kernels, const Weight& weight, const PackedMatrices& plain,
                                   const std::array<BoundWindow, 2>& window, const Epilogue& epilogue,
                                   const Binding& binding) {
  Winograd winograd(kernels, plain, window, epilogue, binding.outputs[0]);
  if (!winograd.pays(binding.outputs[0][1])) return std::nullopt;
  if (winograd.keeps_weights()) {
    winograd.use_kept(*weight.form<Tensor>(format("{} winograd", kernels.name),
                                           [&] { return winograd.transformed_weights(); }));
  }
  return RowJob{.kernel = "winograd",
                .band = winograd.band(),
                .parts = plain.panels.count(),
                .scratch = winograd.scratch(),
                .run = winograd};
}

}  // namespace oarlock::cpu
