// Reductions, softmax and normalisation of a float32 tensor seen as [outer, extent, inner].
#include "backends/cpu/steps/steps.h"

namespace oarlock::cpu {
namespace {

// A piece of such a tensor: whole rows if `inner` is 1, otherwise some columns of one outer index.
struct Piece {
  const float* x;
  int64_t outer;   // The first.
  int64_t column;  // The first.
  int64_t count;   // Of rows or of columns.
};

// `function(piece, operands, scratch)` costs about `passes` readings of the input.
template <class Function>
Job piecewise(const AxisSplit& split, double passes, int threads, Function function) {
  const bool by_rows = split.inner == 1;
  const int64_t chunks = by_rows ? 1 : ceil_div(split.inner, kMaxLanes);
  const double flops = passes * kFlopsPerMove * static_cast<double>(split.outer * split.extent * split.inner);
  // Narrow columns would each read only a part of every page, so there are no more tasks than threads.
  const int64_t tasks = task_count(flops, std::min(split.outer * chunks, split.outer * threads), threads);
  return {tasks, 0, 0, [=](const Operands& operands, int64_t task, float* scratch) {
            const Interval part = share(split.outer * chunks, task, tasks);
            for (int64_t unit = part.begin; unit < part.end;) {
              const int64_t outer = unit / chunks;
              const int64_t column = unit % chunks * kMaxLanes;
              const int64_t units = by_rows ? part.size() : std::min(part.end - unit, chunks - unit % chunks);
              const int64_t count = by_rows ? units : std::min(units * kMaxLanes, split.inner - column);
              function(Piece{operands.input(0) + outer * split.extent * split.inner + column, outer, column,
                             count},
                       operands, scratch);
              unit += units;
            }
          }};
}

int64_t position_of_extreme(const float* x, int64_t stride, int64_t count, bool largest) {
  const float sign = largest ? 1 : -1;
  int64_t best = 0;
  float leader = sign * x[0];
  for (int64_t i = 1; i < count && leader == leader; ++i) {
    const float value = sign * x[i * stride];
    const bool wins = !(value <= leader);
    best = wins ? i : best;
    leader = wins ? value : leader;
  }
  return best;
}

class ReductionStep final : public Step {
 public:
  ReductionStep(const Kernels& table, Node& node)
      : Step(table, name_of(node), node.inputs, outputs_of(node)) {}

  std::optional<Job> bind(const Binding& binding) const override {
    const Node& node = outputs[0].node();
    if (element_count(binding.inputs[0]) == 0) return fallback_job(node, binding);
    if (const auto* reduce = node.as<core::Reduce>()) return bind(*reduce, binding);
    if (const auto* arg = node.as<core::ArgReduce>()) return bind(*arg, binding);
    if (const auto* softmax = node.as<core::Softmax>()) return bind(*softmax, binding);
    return bind(*node.as<core::Norm>(), binding);
  }

 private:
  Job bind(const core::Reduce& op, const Binding& binding) const {
    const std::span<const int64_t> shape = binding.inputs[0];
    const AxisSplit split{element_count(shape.first(op.axes.front())),
                          element_count(shape.subspan(op.axes.front(), op.axes.size())),
                          element_count(shape.subspan(op.axes.back() + 1))};
    const Reduction reduction = op.combine == Combine::kMax   ? Reduction::kMax
                                : op.combine == Combine::kMin ? Reduction::kMin
                                                              : Reduction::kSum;
    const float scale = op.combine == Combine::kMean ? 1 / static_cast<float>(split.extent) : 1;
    return piecewise(
        split, 0.5, binding.threads, [=, this](const Piece& piece, const Operands& operands, float*) {
          float* out = operands.output() + piece.outer * split.inner + piece.column;
          if (split.inner == 1)
            return kernels.reduce_rows(reduction, piece.x, piece.count, split.extent, scale, out);
          kernels.reduce_columns(reduction, piece.x, split.inner, split.extent, piece.count, scale, out);
        });
  }

  static Job bind(const core::ArgReduce& op, const Binding& binding) {
    const AxisSplit split = split_at_axis(binding.inputs[0], op.axis);
    return piecewise(split, 4, binding.threads, [=](const Piece& piece, const Operands& operands, float*) {
      int64_t* out = operands.output<int64_t>() + piece.outer * split.inner + piece.column;
      const int64_t step = split.inner == 1 ? split.extent : 1;
      for (int64_t i = 0; i < piece.count; ++i)
        out[i] = position_of_extreme(piece.x + i * step, split.inner, split.extent, op.largest);
    });
  }

  Job bind(const core::Softmax& op, const Binding& binding) const {
    constexpr auto kLowest = static_cast<float>(core::Softmax::kLowestExponent);
    constexpr int64_t kShortRow = 24;
    constexpr int64_t kTurnedRows = 256;
    const AxisSplit split = split_at_axis(binding.inputs[0], op.axis);
    Job job = piecewise(
        split, 3, binding.threads, [=, this](const Piece& piece, const Operands& operands, float* scratch) {
          float* out = operands.output() + (piece.x - operands.input(0));
          if (split.inner > 1)
            return kernels.softmax_columns(piece.x, split.inner, split.extent, piece.count, kLowest, out);
          if (split.extent > kShortRow || piece.count < 4)
            return kernels.softmax_rows(piece.x, piece.count, split.extent, kLowest, out);
          // Short rows would leave most lanes idle, so they are turned into columns and back.
          for (int64_t row = 0; row < piece.count; row += kTurnedRows) {
            const int64_t rows = std::min(kTurnedRows, piece.count - row);
            kernels.transpose(piece.x + row * split.extent, split.extent, rows, split.extent, scratch,
                              kTurnedRows);
            kernels.softmax_columns(scratch, kTurnedRows, split.extent, rows, kLowest, scratch);
            kernels.transpose(scratch, kTurnedRows, split.extent, rows, out + row * split.extent,
                              split.extent);
          }
        });
    job.scratch = kShortRow * kTurnedRows;
    return job;
  }

  Job bind(const core::Norm& op, const Binding& binding) const {
    const AxisSplit split = split_at_axis(binding.inputs[0], inputs[0].rank() - 1);
    return piecewise(
        split, 2, binding.threads, [=, this](const Piece& piece, const Operands& operands, float*) {
          kernels.norm_rows(piece.x, piece.count, split.extent, operands.input(1), operands.input(2),
                            static_cast<float>(op.epsilon), operands.output() + piece.outer * split.extent);
        });
  }
};

}  // namespace

StepPtr reduction_step(const Kernels& kernels, Node& node) {
  const auto* reduce = node.as<core::Reduce>();
  const bool covered = reduce != nullptr
                           ? reduce->combine != Combine::kProduct &&
                                 reduce->axes.back() - reduce->axes.front() + 1 == std::ssize(reduce->axes)
                           : node.as<core::ArgReduce>() != nullptr || node.as<core::Softmax>() != nullptr ||
                                 node.as<core::Norm>() != nullptr;
  return covered && node.inputs[0].dtype() == DType::kFloat32 ? std::make_unique<ReductionStep>(kernels, node)
                                                              : nullptr;
}

}  // namespace oarlock::cpu
