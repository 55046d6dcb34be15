// Convolutions with one filter for each channel.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kFloatsPerPointer = 2;

// Once the rows under a window outgrow L2, a band is done a block of columns at a time, so that it reads each
// row from farther away only once. Measured on Zen 5.
constexpr int64_t kMostWindowBytes = 384 << 10;
constexpr int64_t kBlockRowBytes = 16 << 10;
constexpr int64_t kBlockedBand = 6;

constexpr int64_t kLeastPartColumns = 64;

void prefetch(const void* row, int64_t pixel_bytes, Interval pixels) {
  for (int64_t byte = pixels.begin * pixel_bytes; byte < pixels.end * pixel_bytes; byte += 64)
    __builtin_prefetch(static_cast<const std::byte*>(row) + byte, 0, 2);
}

// The widest kernels whose vectors the channels fill.
const Kernels& fitting(const Kernels& kernels, int64_t channels) {
  return channels < kernels.lanes && kernels.narrower != nullptr ? fitting(*kernels.narrower, channels)
                                                                 : kernels;
}

class DepthwiseStep final : public FusedStep {
 public:
  DepthwiseStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "depthwise", node, std::move(fused)), window_(node.as<core::Conv>()->window) {
    settings = {window_[0].before, window_[1].before};
    const Weight& weight = weight_of(node);
    weights_ = weight.form<Tensor>(format("{} depthwise", table.name), [&] {
      const Tensor plain = weight.tensor().converted(DType::kFloat32);
      const int64_t channels = plain.dim(0);
      const int64_t taps = window_[0].size * window_[1].size;
      const int64_t lanes = std::min(table.lanes, channels);
      Tensor packed = Tensor::zeros(DType::kFloat32, {ceil_div(channels, lanes), taps, table.lanes});
      for (int64_t vector = 0; vector < packed.dim(0); ++vector) {
        table.transpose(plain.data<float>() + std::min(vector * lanes, channels - lanes) * taps, taps, lanes,
                        taps, packed.data<float>() + vector * taps * table.lanes, table.lanes);
      }
      return packed;
    });
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const BoundWindow down(window_[0], binding.extents, input[1]);
    const BoundWindow across(window_[1], binding.extents, input[2]);
    const DepthwiseRow shared{.weights = weights_->data<float>(),
                              .weight_stride = down.size * across.size * kernels.lanes,
                              .columns = across.size,
                              .stride = across.stride,
                              .dilation = across.dilation,
                              .padding = across.before,
                              .input_width = input[2],
                              .output_width = output[2],
                              .channels = output[3],
                              .pixel_stride = output[3],
                              .epilogue = epilogue_};
    const int64_t pixel_bytes = input[3] * input_size_;
    const bool blocked = input[2] * pixel_bytes > kMostWindowBytes / down.size && down.dilation == 1;
    const int64_t block =
        blocked ? round_up(ceil_div(kBlockRowBytes, pixel_bytes * across.stride), 8) : output[2];
    const int64_t together = down.stride < down.size && down.dilation == 1 && across.dilation == 1 ? 2 : 1;
    return RowJob{.band = blocked ? ceil_div(output[1], ceil_div(output[1], kBlockedBand)) : together,
                  .parts = ceil_div(output[2], kLeastPartColumns),
                  .scratch = 2 * down.size * kFloatsPerPointer,
                  .flops = 2. * static_cast<double>(element_count(output)) *
                           static_cast<double>(down.size * across.size),
                  .needs = down,
                  .run = [=, this](const Band& band) {
                    const Interval part = share(shared.output_width, band.part, band.parts);
                    for (int64_t x = part.begin; x < part.end; x += block) {
                      const Interval columns{x, std::min(x + block, part.end)};
                      if (blocked) prefetch_block(band, down(0, band.rows), across(0, columns), pixel_bytes);
                      for (int64_t y = band.rows.begin; y < band.rows.end; y += together)
                        run(band, {y, std::min(y + together, band.rows.end)}, columns, down, shared);
                    }
                  }};
  }

 private:
  void prefetch_block(const Band& band, Interval rows, Interval columns, int64_t pixel_bytes) const {
    for (int64_t y = rows.begin; y < rows.end; ++y)
      prefetch(band.inputs[0].at(y, input_size_), pixel_bytes, columns);
  }

  // Moves the row's first output to that pixel of the present ones.
  void skip_outputs(DepthwiseRow& row, int64_t pixels) const {
    row.output = static_cast<std::byte*>(row.output) + pixels * row.channels * output_size_;
    if (has_residual())
      row.residual = static_cast<const std::byte*>(row.residual) + pixels * row.channels * residual_size_;
  }

  // `rows` has room for a pointer to each row of the window.
  DepthwiseRow placed(DepthwiseRow row, const Band& band, int64_t y, Interval columns,
                      const BoundWindow& down, const void** rows) const {
    for (int64_t tap = 0; tap < down.size; ++tap) {
      const int64_t source = down.position(y, tap);
      if (source < 0) row.weights += row.columns * kernels.lanes;
      if (down.contains(source)) rows[row.row_count++] = band.inputs[0].at(source, input_size_);
    }
    const Places at = places(band, y, columns.begin * row.channels);
    row.rows = rows;
    row.output = at.output;
    row.residual = at.residual;
    row.output_width = columns.size();
    row.padding -= columns.begin * row.stride;
    return row;
  }

  // One output row, or two without dilation.
  void run(const Band& band, Interval outputs, Interval columns, const BoundWindow& down,
           const DepthwiseRow& shared) const {
    const auto** rows = reinterpret_cast<const void**>(band.scratch);
    DepthwiseRow row = placed(shared, band, outputs.begin, columns, down, rows);
    const auto convolve = reads_bytes() ? kernels.depthwise_bytes : kernels.depthwise_floats;
    if (outputs.size() == 2) {
      const DepthwiseRow below = placed(shared, band, outputs.begin + 1, columns, down, rows + down.size);
      row.below = &below;
      row.shared_rows = row.row_count + below.row_count - down(0, outputs).size();
      return convolve(row);
    }
    if (row.dilation == 1 || row.stride > 1) return convolve(row);
    for (int64_t x = 0; x < std::min(row.dilation, row.output_width); ++x)
      convolve(on_grid(row, x, rows + down.size));
  }

  // The outputs x, x + dilation... of a dilated window are those of a plain one on every dilation-th pixel.
  DepthwiseRow on_grid(const DepthwiseRow& whole, int64_t x, const void** rows) const {
    DepthwiseRow row = whole;
    row.dilation = 1;
    row.padding = -floor_div(x - whole.padding, whole.dilation);
    const int64_t first = x - whole.padding + row.padding * whole.dilation;
    row.input_width = ceil_div(whole.input_width - first, whole.dilation);
    row.output_width = ceil_div(whole.output_width - x, whole.dilation);
    row.pixel_stride *= whole.dilation;
    for (int64_t i = 0; i < row.row_count; ++i)
      rows[i] = static_cast<const std::byte*>(whole.rows[i]) + first * row.channels * input_size_;
    row.rows = rows;
    skip_outputs(row, x);
    return row;
  }

  std::array<WindowAxis, 2> window_;
  std::shared_ptr<const Tensor> weights_;
};

}  // namespace

StepPtr depthwise_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<DepthwiseStep>(fitting(kernels, node.inputs[1].dim(0).hint()), node,
                                         std::move(epilogue));
}

}  // namespace oarlock::cpu
