// Pooling and resizing. Both are separable: the input rows are combined first, and then the pixels of that
// one row.
#include "graph/sampling.h"

#include <cfloat>
#include <cmath>

#include "backends/cpu/steps/steps.h"
#include "base/blocks.h"

namespace oarlock::cpu {
namespace {

class PoolStep final : public Step {
 public:
  PoolStep(const Kernels& table, Node& node)
      : Step(table, "pool", node.inputs, outputs_of(node)), pool_(*node.as<core::Pool>()) {
    settings = {pool_.window[0].before, pool_.window[0].after, pool_.window[1].before, pool_.window[1].after};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const std::vector<PoolSpan> down = pool_spans(pool_, 0, input[1], output[1], binding.extents);
    const std::vector<PoolSpan> across = pool_spans(pool_, 1, input[2], output[2], binding.extents);
    require_room(output[2] * output[3], sizeof(float));
    // Paddle's search starts from the lowest float, so a window of only -infinity gives that.
    const std::vector<float> lowest(pool_.kind == PoolKind::kMax ? output[2] * output[3] : 0, -FLT_MAX);
    return RowJob{.scratch = input[2] * input[3],
                  .needs =
                      [down](size_t, Interval rows) {
                        return Interval{down[rows.begin].begin, down[rows.end - 1].end};
                      },
                  .run =
                      [=, this, channels = input[3]](const Band& band) {
                        pool_row(band, down[band.rows.begin], across, channels);
                        float* row = band.output[band.rows.begin];
                        kernels.map(VectorOp::kMax, row, lowest.data(), nullptr, row, std::ssize(lowest));
                      }};
  }

 private:
  void pool_row(const Band& band, const PoolSpan& rows, const std::vector<PoolSpan>& across,
                int64_t channels) const {
    const bool largest = pool_.kind == PoolKind::kMax;
    const Rows& input = band.inputs[0];
    const float* combined = rows.begin < rows.end && input.row_size > 0 ? input[rows.begin] : nullptr;
    for (int64_t y = rows.begin + 1; combined != nullptr && y < rows.end; ++y) {
      kernels.map(largest ? VectorOp::kMax : VectorOp::kAdd, combined, input[y], nullptr, band.scratch,
                  input.row_size);
      combined = band.scratch;
    }
    float* pixel = band.output[band.rows.begin];
    for (const PoolSpan& columns : across) {
      const float scale = largest ? 1 : 1 / static_cast<float>(rows.divisor * columns.divisor);
      if (combined == nullptr || columns.begin == columns.end) {
        std::fill_n(pixel, channels, largest ? -FLT_MAX : 0 * scale);
      } else {
        kernels.reduce_columns(largest ? Reduction::kMax : Reduction::kSum,
                               combined + columns.begin * channels, channels, columns.end - columns.begin,
                               channels, scale, pixel);
      }
      pixel += channels;
    }
  }

  const core::Pool& pool_;
};

class ResizeStep final : public Step {
 public:
  ResizeStep(const Kernels& table, Node& node)
      : Step(table, "resize", node.inputs, outputs_of(node)), resize_(*node.as<core::Resize>()) {}

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& input = binding.inputs[0];
    const Shape& output = binding.outputs[0];
    const int taps = tap_count(resize_.sampling.method);
    const auto down = std::make_shared<std::vector<ResizeTaps>>(resize_taps(resize_, 0, input[1], output[1]));
    Shape offsets;
    std::vector<float> weights;
    for (const ResizeTaps& pixel : resize_taps(resize_, 1, input[2], output[2])) {
      for (int tap = 0; tap < taps; ++tap) {
        offsets.push_back(pixel.positions[tap] * input[3]);
        weights.push_back(pixel.weights[tap]);
      }
    }
    return RowJob{
        .scratch = input[2] * input[3] + kMaxLanes,
        .needs =
            [=](size_t, Interval rows) {
              return Interval{(*down)[rows.begin].positions[0],
                              (*down)[rows.end - 1].positions[taps - 1] + 1};
            },
        .run =
            [=, this, width = output[2], channels = output[3]](const Band& band) {
              const ResizeTaps& row = (*down)[band.rows.begin];
              const Rows& source = band.inputs[0];
              std::array<const float*, 4> rows{};
              for (int tap = 0; tap < taps; ++tap) rows[tap] = source[row.positions[tap]];
              // Short vectors are read whole, which only the scratch row has room for.
              const bool in_place = taps == 1 && channels % kernels.lanes == 0;
              if (!in_place)
                kernels.blend_rows(rows.data(), row.weights.data(), taps, source.row_size, band.scratch);
              kernels.blend_pixels(in_place ? rows[0] : band.scratch, offsets.data(), weights.data(), taps,
                                   width, channels, band.output[band.rows.begin]);
            }};
  }

 private:
  const core::Resize& resize_;
};

}  // namespace

StepPtr sampling_step(const Kernels& kernels, Node& node) {
  if (node.outputs[0].dtype != DType::kFloat32) return nullptr;
  if (node.as<core::Pool>() != nullptr) return std::make_unique<PoolStep>(kernels, node);
  if (node.as<core::Resize>() != nullptr) return std::make_unique<ResizeStep>(kernels, node);
  return nullptr;
}

}  // namespace oarlock::cpu
