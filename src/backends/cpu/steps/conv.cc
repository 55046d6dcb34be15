// Convolutions as matrix products. The input rows that a band reads are copied with their zero padding, after
// which every window is the same few runs at the same offsets.
#include <cstring>

#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

// The padded copy: for each output row, one line for each row of the window.
class PaddedLines {
 public:
  PaddedLines(const std::array<BoundWindow, 2>& window, int64_t output_width, int64_t channels,
              int64_t groups)
      : down_(window[0]), across_(window[1]), output_width_(output_width), channels_(channels) {
    const int64_t pixels = across_.position(output_width - 1, across_.size - 1) + across_.before + 1;
    line_size_ = checked_multiply(pixels, channels);
    const int64_t begin = std::clamp<int64_t>(across_.before, 0, pixels);
    inside_ = {begin * channels, std::clamp(across_.before + across_.extent, begin, pixels) * channels};
    // A row of the window is one run unless something lies between its pixels.
    const bool adjacent = groups == 1 && across_.dilation == 1;
    run_ = adjacent ? across_.size * channels : channels / groups;
    for (int64_t y = 0; y < down_.size; ++y) {
      for (int64_t x = 0; x < (adjacent ? 1 : across_.size); ++x)
        tap_offsets_.push_back(y * line_size_ + x * across_.dilation * channels);
    }
  }

  int64_t size(int64_t rows) const { return element_count(Shape{rows, down_.size, line_size_}); }

  // The windows of some output rows as the left-hand side of a product, by way of `lines` if they need a
  // copy.
  PanelProduct windows(const Rows& input, Interval rows, float* lines) const {
    PanelProduct product{.a = lines,
                         .a_stride = across_.stride * channels_,
                         .line_length = output_width_,
                         .line_stride = down_.size * line_size_,
                         .tap_offsets = tap_offsets_.data(),
                         .taps = std::ssize(tap_offsets_),
                         .run = run_,
                         .m = rows.size() * output_width_};
    const int64_t first = down_.position(rows.begin, 0);
    const int64_t last = down_.position(rows.end - 1, 0);
    if (down_.size == 1 && inside_.size() == line_size_ && down_.contains(first) && down_.contains(last) &&
        input.contiguous_from(first) > last - first) {
      product.a = input[first] - across_.before * channels_;
      product.line_stride = down_.stride * input.row_size;
    } else {
      fill(input, rows, lines);
    }
    return product;
  }

 private:
  void fill(const Rows& input, Interval rows, float* lines) const {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t tap = 0; tap < down_.size; ++tap, lines += line_size_) {
        const int64_t source = down_.position(y, tap);
        const Interval inside = down_.contains(source) ? inside_ : Interval{};
        std::fill(lines, lines + inside.begin, 0.f);
        std::fill(lines + inside.end, lines + line_size_, 0.f);
        if (inside.size() == 0) continue;
        std::memcpy(lines + inside.begin, input[source] + inside.begin - across_.before * channels_,
                    inside.size() * sizeof(float));
      }
    }
  }

  BoundWindow down_, across_;
  int64_t output_width_, channels_, line_size_, run_;
  Interval inside_;
  Shape tap_offsets_;
};

class ConvStep final : public FusedStep {
 public:
  ConvStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "conv", node, std::move(fused)),
        conv_(*node.as<core::Conv>()),
        weight_(*float_weight(node.inputs[1])) {
    settings = {conv_.window[0].before, conv_.window[1].before};
    const Shape& shape = weight_.shape();
    const int64_t taps = shape[2] * shape[3];
    weights_ = packed_weight(
        table, weight_, {shape[0] / conv_.groups, shape[1] * taps, shape[1], taps, taps, 1}, conv_.groups);
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const std::array window{BoundWindow(conv_.window[0], binding.extents, input[1]),
                            BoundWindow(conv_.window[1], binding.extents, input[2])};
    const auto plain_3x3 = [](const BoundWindow& axis) {
      return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    std::optional<RowJob> job;
    if (conv_.groups == 1 && std::ranges::all_of(window, plain_3x3))
      job = winograd_job(kernels, weight_, *weights_, window, epilogue_, binding);
    if (!job) {
      const PaddedLines lines(window, output[2], input[3], conv_.groups);
      const int64_t band = band_for_product(output, weights_->panels);
      job = RowJob{.band = band,
                   .parts = conv_.groups > 1 ? conv_.groups : weights_->panels.count(),
                   .scratch = lines.size(band),
                   .run = [this, lines](const Band& each) { run(lines, each); }};
    }
    job->flops =
        2. * static_cast<double>(element_count(output)) * static_cast<double>(weights_->panels.depth);
    job->needs = window[0];
    return job;
  }

 private:
  void run(const PaddedLines& lines, const Band& band) const {
    const Panels& panels = weights_->panels;
    const bool grouped = conv_.groups > 1;
    const Interval groups = grouped ? share(conv_.groups, band.part, band.parts) : Interval{0, 1};
    const Interval chosen =
        grouped ? Interval{0, panels.count()} : share(panels.count(), band.part, band.parts);
    for (int64_t y = band.rows.begin; y < band.rows.end;) {
      const Interval piece = band.piece_from(y, band.inputs.subspan(1));
      const PanelProduct windows = lines.windows(band.inputs[0], piece, band.scratch);
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        PanelProduct product = windows;
        product.a += group * weight_.shape()[1];
        product.panel = weights_->group(group);
        product.first_channel = group * panels.columns;
        product.c = band.output[y] + product.first_channel;
        product.c_stride = conv_.groups * panels.columns;
        product.epilogue = &epilogue_;
        if (has_residual()) product.residual = residual_row(band, y) + product.first_channel;
        multiply(kernels, product, panels, chosen);
      }
      y = piece.end;
    }
  }

  core::Conv conv_;
  const Weight& weight_;
  std::shared_ptr<const PackedMatrices> weights_;
};

// Before cropping, output position q * stride + phase sums filter[phase + t * stride] * x[q - t] over t. So
// each output row is a plain convolution with the filter rows of its phase, which gives `stride` pixels at
// each q.
class ConvTransposeStep final : public FusedStep {
 public:
  ConvTransposeStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, "conv_transpose", node, std::move(fused)),
        window_(node.as<core::ConvTranspose>()->window) {
    settings = {window_[0].before, window_[1].before};
    fused_.repeat_channels(window_[1].stride);
    epilogue_ = fused_.view();
    const Weight& weight = *float_weight(node.inputs[1]);
    weights_ = weight.form<PackedMatrices>(
        format("{} phases {} {}", table.name, window_[0].stride, window_[1].stride),
        [&] { return pack_phases(weight.tensor()); });
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const int64_t row_stride = window_[0].stride;
    const int64_t stride = window_[1].stride;
    const int64_t top = binding.extents(window_[0].before);
    const int64_t left = binding.extents(window_[1].before);
    const int64_t positions = ceil_div(left % stride + output[2], stride);
    const BoundWindow down({taps(0), 1, 1, taps(0) - 1}, binding.extents, input[1]);
    const BoundWindow across({taps(1), 1, 1, taps(1) - 1 - left / stride}, binding.extents, input[2]);
    const PaddedLines lines({down, across}, positions, input[3], 1);
    const int64_t cropped = left % stride * output[3];
    const int64_t wide_row = checked_multiply(positions, weights_->panels.columns);
    return RowJob{
        .scratch = checked_add(lines.size(1), wide_row),
        .flops =
            2. * static_cast<double>(element_count(output)) * static_cast<double>(weights_->panels.depth),
        .needs =
            [=](size_t, Interval rows) {
              return down(0, {(rows.begin + top) / row_stride, (rows.end - 1 + top) / row_stride + 1});
            },
        .run =
            [=, this](const Band& band) {
              const int64_t y = band.rows.begin + top;
              float* target = band.output[band.rows.begin];
              const bool exact = wide_row == band.output.row_size;
              PanelProduct product = lines.windows(band.inputs[0], {y / row_stride, y / row_stride + 1},
                                                   band.scratch + wide_row);
              product.panel = weights_->group(y % row_stride);
              product.c = exact ? target : band.scratch;
              product.c_stride = weights_->panels.columns;
              product.epilogue = &epilogue_;
              multiply(kernels, product, weights_->panels);
              if (!exact) std::copy_n(band.scratch + cropped, band.output.row_size, target);
            }};
  }

 private:
  int64_t taps(int axis) const { return ceil_div(window_[axis].size, window_[axis].stride); }

  // For each row phase, a matrix of [row taps, column taps, C] by [column phases, O].
  PackedMatrices pack_phases(const Tensor& filter) const {
    const int64_t channels = filter.dim(0);
    const int64_t outputs = filter.dim(1);
    const Tensor phases = Tensor::zeros(
        DType::kFloat32, {window_[0].stride, taps(0), taps(1), channels, window_[1].stride, outputs});
    const Shape strides = contiguous_strides(phases.shape());
    const auto place = [&](int axis, int64_t position, int64_t phase_stride) {
      const int64_t stride = window_[axis].stride;
      return position % stride * phase_stride + (taps(axis) - 1 - position / stride) * strides[1 + axis];
    };
    const float* source = filter.data<float>();
    for (int64_t pair = 0; pair < channels * outputs; ++pair) {
      float* target = phases.data<float>() + pair / outputs * strides[3] + pair % outputs;
      for (int64_t y = 0; y < window_[0].size; ++y) {
        for (int64_t x = 0; x < window_[1].size; ++x)
          target[place(0, y, strides[0]) + place(1, x, strides[4])] = *source++;
      }
    }
    return {kernels,
            phases.data<float>(),
            {strides[3], 1, taps(0) * taps(1) * channels, strides[3]},
            window_[0].stride};
  }

  std::array<WindowAxis, 2> window_;
  std::shared_ptr<const PackedMatrices> weights_;
};

}  // namespace

StepPtr conv_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConvStep>(kernels, node, std::move(epilogue));
}

StepPtr conv_transpose_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConvTransposeStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
