// Attention on a block of queries at a time, so that the scores never leave the cache and memory does not
// grow with the square of the length.
//
// A block is computed transposed, with a query in each lane. The scores then are the panel of the second
// product as they lie, and the softmax runs down columns, with no sum across lanes.
#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/steps/steps.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

constexpr auto kLowest = static_cast<float>(core::Softmax::kLowestExponent);
constexpr int64_t kMostBlockQueries = 3 * kMaxLanes;

// With fewer queries, turning the keys and values would cost more than the products.
constexpr int64_t kLeastBlockQueries = 4;

// A matrix for each batch, read or written in place.
struct Matrices {
  Shape batches;
  ViewLayout layout;

  int64_t offset(int64_t batch, int64_t row = 0) const {
    return layout.offset + strided_offset(batch, batches, layout.strides.data()) + row * row_stride();
  }
  int64_t row_stride() const { return layout.strides[batches.size()]; }
  int64_t column_stride() const { return layout.strides.back(); }
};

struct Attention {
  enum Inputs : uint8_t { kQueries, kKeys, kValues, kMasks };

  // A task's memory.
  struct Scratch {
    float *keys, *values, *queries, *scores, *masks, *sums;
  };

  const Kernels& kernels;
  float scale;
  int64_t query_count, key_count, features, value_features, block;
  std::vector<Matrices> inputs;
  Matrices output;

  int64_t blocks() const { return ceil_div(query_count, block); }

  int64_t value_stride() const { return staggered_stride(key_count); }

  std::array<int64_t, 6> scratch_sizes() const {
    const int64_t scores = checked_multiply(key_count, block);
    return {checked_multiply(key_count, round_up(features, kMaxLanes)),
            checked_multiply(value_features, value_stride()),
            features * block,
            scores,
            inputs.size() > kMasks ? scores : 0,
            value_features * block};
  }

  void run(const Operands& operands, Interval units, float* memory) const {
    std::array<float*, 6> places{};
    for (size_t i = 0; const int64_t size : scratch_sizes())
      places[i++] = std::exchange(memory, memory + round_up(size, kMaxLanes));
    const Scratch scratch{places[0], places[1], places[2], places[3], places[4], places[5]};
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const int64_t batch = unit / blocks();
      const int64_t first = unit % blocks() * block;
      if (query_count < kLeastBlockQueries) {
        for (int64_t query = 0; query < query_count; ++query) run_query(operands, batch, query, scratch);
        continue;
      }
      if (unit == units.begin || first == 0) prepare_batch(operands, batch, scratch);
      run_block(operands, batch, {first, std::min(first + block, query_count)}, scratch);
    }
  }

  const float* row(const Operands& operands, size_t input, int64_t batch, int64_t index = 0) const {
    return operands.input(input) + inputs[input].offset(batch, index);
  }

  void prepare_batch(const Operands& operands, int64_t batch, const Scratch& scratch) const {
    kernels.finish_pixels(row(operands, kKeys, batch), inputs[kKeys].row_stride(), key_count, features, {}, 0,
                          scratch.keys, features);
    kernels.transpose(row(operands, kValues, batch), inputs[kValues].row_stride(), key_count, value_features,
                      scratch.values, value_stride());
  }

  // A mask as [keys, width].
  void turn_mask(const float* mask, const Matrices& layout, int64_t queries, int64_t width, float* to) const {
    if (layout.row_stride() != 0 && layout.column_stride() != 0)
      return kernels.transpose(mask, layout.row_stride(), queries, key_count, to, width);
    for (int64_t key = 0; key < key_count; ++key, mask += layout.column_stride(), to += width) {
      if (layout.row_stride() == 0) {
        kernels.fill(*mask, width, to);
      } else {
        std::copy_n(mask, queries, to);
      }
    }
  }

  void run_block(const Operands& operands, int64_t batch, Interval queries, const Scratch& scratch) const {
    const int64_t width = round_up(queries.size(), kernels.lanes);
    if (width > queries.size()) kernels.fill(0, features * width, scratch.queries);
    kernels.transpose(row(operands, kQueries, batch, queries.begin), inputs[kQueries].row_stride(),
                      queries.size(), features, scratch.queries, width);
    for (size_t mask = kMasks; mask < inputs.size(); ++mask) {
      turn_mask(row(operands, mask, batch, queries.begin), inputs[mask], queries.size(), width,
                mask == kMasks ? scratch.masks : scratch.scores);
      if (mask > kMasks)
        kernels.map(VectorOp::kAdd, scratch.masks, scratch.scores, nullptr, scratch.masks, key_count * width);
    }

    static constexpr std::array<float, kMostBlockQueries> kZeros{};
    std::array<float, kMostBlockQueries> factors;
    factors.fill(scale);
    const std::array stages{
        EpilogueStage{.kind = EpilogueStage::kAffine, .scale = factors.data(), .bias = kZeros.data()},
        EpilogueStage{EpilogueStage::kAddFloats}};
    const auto multiply_block = [&](PanelProduct product, const float* panel, Epilogue epilogue) {
      product.panel = panel;
      product.columns = width;
      product.epilogue = epilogue;
      product.residual = scratch.masks;
      kernels.product.multiply_panel(product);
    };
    multiply_block(matrix_product(scratch.keys, features, key_count, features, scratch.scores, width),
                   scratch.queries,
                   {&stages[scale == 1 ? 1 : 0], stages.data() + (inputs.size() > kMasks ? 2 : 1)});
    kernels.exp_columns(scratch.scores, key_count, width, kLowest, factors.data());
    multiply_block(
        matrix_product(scratch.values, value_stride(), value_features, key_count, scratch.sums, width),
        scratch.scores, {stages.data(), stages.data() + 1});
    kernels.transpose(scratch.sums, width, value_features, queries.size(),
                      operands.output() + output.offset(batch, queries.begin), output.row_stride());
  }

  void run_query(const Operands& operands, int64_t batch, int64_t query, const Scratch& scratch) const {
    float* scores = scratch.scores;
    kernels.dot_rows(row(operands, kKeys, batch), inputs[kKeys].row_stride(), key_count,
                     row(operands, kQueries, batch, query), features, scores);
    for (int64_t key = 0; scale != 1 && key < key_count; ++key) scores[key] *= scale;
    for (size_t mask = kMasks; mask < inputs.size(); ++mask) {
      const float* terms = row(operands, mask, batch, query);
      for (int64_t key = 0; key < key_count; ++key) scores[key] += terms[key * inputs[mask].column_stride()];
    }
    kernels.softmax_rows(scores, 1, key_count, kLowest, scores);
    kernels.weigh_rows(row(operands, kValues, batch), inputs[kValues].row_stride(), key_count, value_features,
                       scores, operands.output() + output.offset(batch, query));
  }
};

class AttentionStep final : public Step {
 public:
  AttentionStep(const Kernels& table, AttentionPattern pattern)
      : Step(table, "attention", {}, {pattern.result}), pattern_(std::move(pattern)) {
    origin = pattern_.product.node().origin;
    for (const Value& operand : {pattern_.queries, pattern_.keys, pattern_.values}) {
      const ViewedValue& viewed = operands_.emplace_back(operand, true);
      inputs.push_back(viewed.source);
      std::ranges::copy(viewed.starts(), std::back_inserter(settings));
      std::ranges::copy(operand.shape(), std::back_inserter(settings));
    }
    for (const AttentionPattern::Mask& mask : pattern_.masks) {
      inputs.push_back(mask.value);
      std::ranges::copy(mask.scores, std::back_inserter(settings));
    }
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const auto batches_of = [&](const Dims& dims) {
      return binding.extents(std::span(dims).first(dims.size() - 2));
    };
    const Shape batches = batches_of(pattern_.product.shape());
    int64_t vectors = 1;
    while (kernels.product.tile_rows[vectors + 1] > 0) ++vectors;
    Attention attention{.kernels = kernels,
                        .scale = pattern_.scale,
                        .query_count = binding.extents(pattern_.queries.dim(-2)),
                        .key_count = binding.extents(pattern_.values.dim(-2)),
                        .features = binding.extents(pattern_.queries.dim(-1)),
                        .value_features = binding.outputs[0].back(),
                        .output = {batches, output_layout(binding.outputs[0])}};
    if (attention.key_count == 0) return zeros_job(element_count(binding.outputs[0]));
    // A last block of one vector would run at half speed.
    if (ceil_div(attention.query_count, kernels.lanes) % vectors == 1 && vectors > 2) --vectors;
    attention.block = std::max(vectors * kernels.lanes,
                               attention.query_count < kLeastBlockQueries ? kLeastBlockQueries : 1);
    for (size_t i = 0; i < operands_.size(); ++i)
      attention.inputs.push_back({batches, operands_[i].layout(binding.inputs[i], binding.extents)});
    Shape& key_strides = attention.inputs[Attention::kKeys].layout.strides;
    if (!pattern_.keys_transposed) std::swap(key_strides[batches.size()], key_strides.back());
    for (const AttentionPattern::Mask& mask : pattern_.masks) {
      const Shape& shape = binding.inputs[attention.inputs.size()];
      attention.inputs.push_back(
          {batches_of(mask.scores), {0, broadcast_strides(shape, mask.scores.size())}});
    }

    int64_t scratch = 0;
    for (const int64_t size : attention.scratch_sizes())
      scratch = checked_add(scratch, round_up(size, kMaxLanes));
    const int64_t units = element_count(batches) * attention.blocks();
    const double flops = 2. * static_cast<double>(element_count(batches) * attention.query_count) *
                         static_cast<double>(attention.key_count) *
                         static_cast<double>(attention.features + attention.value_features);
    const int64_t tasks = task_count(flops, units, binding.threads);
    return Job{tasks, scratch, flops, [=](const Operands& operands, int64_t task, float* memory) {
                 attention.run(operands, share(units, task, tasks), memory);
               }};
  }

 private:
  // With the axes of the second product.
  ViewLayout output_layout(const Shape& shape) const {
    const Shape strides = contiguous_strides(shape);
    if (pattern_.result.is(pattern_.product)) return {0, strides};
    ViewLayout layout{0, strides};
    const auto& axes = pattern_.result.node().as<core::Strided>()->axes;
    for (size_t axis = 0; axis < axes.size(); ++axis) layout.strides[axes[axis].source] = strides[axis];
    return layout;
  }

  AttentionPattern pattern_;
  std::vector<ViewedValue> operands_;
};

}  // namespace

StepPtr attention_step(const Kernels& kernels, AttentionPattern pattern) {
  return std::make_unique<AttentionStep>(kernels, std::move(pattern));
}

}  // namespace oarlock::cpu
