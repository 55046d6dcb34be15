// LSTM, GRU and simple recurrence. Sequences are sorted by length, so that those still running are the first
// rows of one matrix product at each time step.
#include <numeric>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/steps/steps.h"
#include "base/platform.h"
#include "base/thread_pool.h"
#include "graph/sampling.h"

namespace oarlock::cpu {
namespace {

using core::Recurrent;

class RecurrentStep final : public Step {
 public:
  RecurrentStep(const Kernels& table, Node& node)
      : Step(table, "recurrent", node.inputs, outputs_of(node)),
        op_(*node.as<Recurrent>()),
        width_(node.inputs[Recurrent::kWeight].dim(0).hint()),
        columns_(width_ * op_.cell.gates()) {
    settings = {op_.row_step};
    const Weight& weight = *float_weight(node.inputs[Recurrent::kWeight]);
    const auto pack_columns = [&](int64_t first, int64_t count) {
      return weight.form<PackedMatrices>(format("{} columns {} {}", table.name, first, count), [&] {
        return PackedMatrices(table, weight.tensor().data<float>() + first, {count, 1, width_, columns_}, 1);
      });
    };
    const bool two_products = op_.cell.kind == Cell::kGru;
    gates_ = pack_columns(0, two_products ? 2 * width_ : columns_);
    if (two_products) candidate_ = pack_columns(2 * width_, width_);
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const int64_t rows = binding.inputs[Recurrent::kProjected][0];
    const int64_t sequences = binding.inputs[Recurrent::kStarts][0];
    const int64_t row_step = binding.extents(op_.row_step);
    const double flops = 2. * static_cast<double>(rows) * static_cast<double>(width_ * columns_);
    const int64_t tasks = task_count(flops, std::min<int64_t>(sequences, binding.threads), binding.threads);
    // Threads that have no sequence of their own share the products of each time step.
    const int helpers = binding.threads / static_cast<int>(tasks);
    const auto order = std::make_shared<Shape>(sequences);
    return Job{tasks, ceil_div(sequences, tasks) * (2 * width_ + columns_), flops,
               [=, this](const Operands& operands, int64_t task, float* scratch) {
                 run(operands, row_step, {*order, task, tasks}, helpers, scratch);
               },
               [=, this](const Operands& operands) {
                 const std::span lengths(operands.input<int64_t>(Recurrent::kLengths), sequences);
                 check_sequences({operands.input<int64_t>(Recurrent::kStarts), lengths.size()}, lengths,
                                 row_step, rows);
                 std::iota(order->begin(), order->end(), 0);
                 std::ranges::sort(*order, {}, [&](int64_t i) { return std::pair(-lengths[i], i); });
                 std::fill_n(operands.output(Recurrent::kAllHidden), rows * width_, 0.f);
                 if (has_cells()) std::fill_n(operands.output(Recurrent::kAllCells), rows * width_, 0.f);
               }};
  }

 private:
  // Every `step`-th sequence of the sorted order, so that each task has long ones and short ones.
  struct Sequences {
    const Shape& order;
    int64_t first, step;

    int64_t count() const { return ceil_div(std::ssize(order) - first, step); }
    int64_t operator[](int64_t i) const { return order[first + i * step]; }
  };

  bool has_cells() const { return op_.cell.kind == Cell::kLstm; }

  void run(const Operands& operands, int64_t row_step, const Sequences& sequences, int threads,
           float* scratch) const {
    const auto* starts = operands.input<int64_t>(Recurrent::kStarts);
    const auto* lengths = operands.input<int64_t>(Recurrent::kLengths);
    const int64_t count = sequences.count();
    float* hidden = scratch;
    float* cells = hidden + count * width_;
    float* products = cells + count * width_;
    const auto copy_row = [&](const float* from, int64_t from_row, float* to, int64_t to_row) {
      std::copy_n(from + from_row * width_, width_, to + to_row * width_);
    };
    for (int64_t i = 0; i < count; ++i) {
      copy_row(operands.input(Recurrent::kHidden), sequences[i], hidden, i);
      if (has_cells()) copy_row(operands.input(Recurrent::kCell), sequences[i], cells, i);
    }
    for (int64_t time = 0, running = count;; ++time) {
      while (running > 0 && lengths[sequences[running - 1]] <= time) --running;
      if (running == 0) break;
      const auto row_of = [&](int64_t i) {
        return starts[sequences[i]] + (op_.cell.reverse ? lengths[sequences[i]] - 1 - time : time) * row_step;
      };
      const auto step_of = [&](int64_t i) {
        return CellStep{operands.input(Recurrent::kProjected) + row_of(i) * columns_,
                        products + i * columns_,
                        operands.input(Recurrent::kExtra),
                        hidden + i * width_,
                        cells + i * width_,
                        width_,
                        op_.cell.update_keeps_old};
      };
      multiply_states(hidden, running, *gates_, time, threads, products);
      if (candidate_) {
        for (int64_t i = 0; i < running; ++i) kernels.gru_reset(step_of(i));
        multiply_states(cells, running, *candidate_, time, threads, products + 2 * width_);
      }
      for (int64_t i = 0; i < running; ++i) {
        advance(step_of(i));
        copy_row(hidden, i, operands.output(Recurrent::kAllHidden), row_of(i));
        if (has_cells()) copy_row(cells, i, operands.output(Recurrent::kAllCells), row_of(i));
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      copy_row(hidden, i, operands.output(Recurrent::kLastHidden), sequences[i]);
      if (has_cells()) copy_row(cells, i, operands.output(Recurrent::kLastCell), sequences[i]);
    }
  }

  void multiply_states(const float* states, int64_t rows, const PackedMatrices& weights, int64_t time,
                       int threads, float* products) const {
    // Each thread keeps its own part of the weights in its own cache. A smaller one is not worth handing
    // over.
    constexpr int64_t kLeastPartSize = 32 << 10;
    const int64_t panels = weights.panels.count();
    const int64_t parts =
        std::clamp<int64_t>(std::min(weights.panels.size() / kLeastPartSize, panels), 1, threads);
    // Weights that outgrow L2 are read forward and backward in turn, so that each step begins with what is
    // there.
    constexpr int64_t kLeastReversedSize = 96 << 10;
    const bool backward = time % 2 != 0 && rows <= weights.panels.tile_rows() &&
                          weights.panels.size() >= kLeastReversedSize * parts;
    const PanelProduct product = matrix_product(states, width_, rows, width_, products, columns_);
    const auto multiply_part = [&](Interval part) {
      if (!backward) return weights.multiply(product, 0, part);
      for (int64_t panel = part.end; panel > part.begin; --panel)
        weights.multiply(product, 0, {panel - 1, panel});
    };
    if (parts == 1) return multiply_part({0, panels});
    parallel_for(threads, parts, [&](int64_t part, int) {
      const FlushDenormals flush;
      multiply_part(share(panels, part, parts));
    });
  }

  void advance(const CellStep& step) const {
    if (op_.cell.kind == Cell::kLstm) return kernels.lstm_cell(step);
    if (op_.cell.kind == Cell::kGru) return kernels.gru_cell(step);
    if (op_.cell.kind == Cell::kGruLate) return kernels.gru_late_cell(step);
    kernels.map(VectorOp::kAdd, step.x, step.product, nullptr, step.hidden, width_);
    kernels.map(VectorOp::kTanh, step.hidden, nullptr, nullptr, step.hidden, width_);
  }

  const Recurrent& op_;
  int64_t width_, columns_;
  std::shared_ptr<const PackedMatrices> gates_, candidate_;
};

}  // namespace

StepPtr recurrent_step(const Kernels& kernels, Node& node) {
  const auto* op = node.as<Recurrent>();
  if (op == nullptr || float_weight(node.inputs[Recurrent::kWeight]) == nullptr) return nullptr;
  const Cell& cell = op->cell;
  if (cell.gate != Cell::kSigmoid || cell.candidate != Cell::kTanh || cell.cell != Cell::kTanh)
    return nullptr;
  return std::make_unique<RecurrentStep>(kernels, node);
}

}  // namespace oarlock::cpu
