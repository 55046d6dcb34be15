// Reductions, scans, softmax and normalisation of a tensor seen as [outer, extent, inner].
#include <cstring>

#include "backends/cpu/steps/elements.h"

namespace oarlock::cpu {
namespace {

// A piece of such a tensor: whole rows if `inner` is 1, otherwise some columns of one outer index.
struct Piece {
  int64_t start;   // Of its first element.
  int64_t outer;   // The first.
  int64_t column;  // The first.
  int64_t count;   // Of rows or of columns.
};

// The axes are neighbours.
AxisSplit split_at_axes(std::span<const int64_t> shape, std::span<const int> axes) {
  return {element_count(shape.first(axes.front())), element_count(shape.subspan(axes.front(), axes.size())),
          element_count(shape.subspan(axes.back() + 1))};
}

int64_t chunks_of(const AxisSplit& split) { return ceil_div(split.inner, kMaxLanes); }

template <class Function>
void for_each_piece(const AxisSplit& split, int64_t task, int64_t tasks, const Function& function) {
  const bool by_rows = split.inner == 1;
  const int64_t chunks = chunks_of(split);
  const Interval part = share(split.outer * chunks, task, tasks);
  for (int64_t unit = part.begin; unit < part.end;) {
    const int64_t outer = unit / chunks;
    const int64_t column = unit % chunks * kMaxLanes;
    const int64_t units = by_rows ? part.size() : std::min(part.end - unit, chunks - unit % chunks);
    const int64_t count = by_rows ? units : std::min(units * kMaxLanes, split.inner - column);
    function(Piece{outer * split.extent * split.inner + column, outer, column, count});
    unit += units;
  }
}

// `function(piece, operands, scratch)` costs about `passes` readings of the input.
template <class Function>
Job piecewise(const AxisSplit& split, double passes, int threads, Function function) {
  const double flops = passes * kFlopsPerMove * static_cast<double>(split.outer * split.extent * split.inner);
  // Narrow columns would each read only a part of every page, so there are no more tasks than threads.
  const int64_t tasks =
      task_count(flops, split.outer * std::min<int64_t>(chunks_of(split), threads), threads);
  return {tasks, 0, 0, [=](const Operands& operands, int64_t task, float* scratch) {
            for_each_piece(split, task, tasks,
                           [&](const Piece& piece) { function(piece, operands, scratch); });
          }};
}

// One run of neighbouring axes, reduced.
class Reducer {
 public:
  static constexpr int64_t kFolded = 128;
  static constexpr int64_t kScratch = 2 * kFolded;

  Reducer(const Kernels& kernels, Combine combine, DType dtype, const AxisSplit& split)
      : kernels_(kernels),
        combine_(combine),
        dtype_(dtype),
        size_(size_of(dtype)),
        split_(split),
        combiner_(kernels, combine, dtype) {}

  const AxisSplit& split() const { return split_; }

  void run(const Piece& piece, const std::byte* input, std::byte* output, float* scratch) const {
    const std::byte* x = input + piece.start * size_;
    std::byte* out = output + (piece.outer * split_.inner + piece.column) * size_;
    if (dtype_ == DType::kFloat32 && combine_ != Combine::kProduct)
      return run_on_floats(reinterpret_cast<const float*>(x), piece.count, reinterpret_cast<float*>(out));
    if (split_.inner > 1) {
      std::memcpy(out, x, piece.count * size_);
      for (int64_t row = 1; row < split_.extent; ++row)
        combiner_(out, x + row * split_.inner * size_, out, piece.count);
    } else {
      for (int64_t row = 0; row < piece.count; ++row)
        fold(x + row * split_.extent * size_, reinterpret_cast<std::byte*>(scratch), out + row * size_);
    }
    if (combine_ != Combine::kMean) return;
    for (double& sum : std::span(reinterpret_cast<double*>(out), piece.count))
      sum /= static_cast<double>(split_.extent);
  }

 private:
  void run_on_floats(const float* x, int64_t count, float* out) const {
    const Reduction reduction = combine_ == Combine::kMax   ? Reduction::kMax
                                : combine_ == Combine::kMin ? Reduction::kMin
                                                            : Reduction::kSum;
    const float scale = combine_ == Combine::kMean ? 1 / static_cast<float>(split_.extent) : 1;
    if (split_.inner == 1) return kernels_.reduce_rows(reduction, x, count, split_.extent, scale, out);
    kernels_.reduce_columns(reduction, x, split_.inner, split_.extent, count, scale, out);
  }

  // Combines the pieces of a row, and then the halves of what is left.
  void fold(const std::byte* x, std::byte* folded, std::byte* out) const {
    int64_t count = std::min(kFolded, split_.extent);
    std::memcpy(folded, x, count * size_);
    for (int64_t first = kFolded; first < split_.extent; first += kFolded)
      combiner_(folded, x + first * size_, folded, std::min(kFolded, split_.extent - first));
    for (; count > 1; count -= count / 2)
      combiner_(folded, folded + (count - count / 2) * size_, folded, count / 2);
    std::memcpy(out, folded, size_);
  }

  const Kernels& kernels_;
  Combine combine_;
  DType dtype_;
  int64_t size_;
  AxisSplit split_;
  Combiner combiner_;
};

class ReductionStep final : public Step {
 public:
  ReductionStep(const Kernels& table, Node& node)
      : Step(table, name_of(node), node.inputs, outputs_of(node)) {
    works_in_place = node.as<core::Softmax>() != nullptr;
    has_typed_rows = true;
  }

  // A segmentation ends by choosing among its channels, which then need never be whole in memory.
  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const auto* op = outputs[0].node().as<core::ArgReduce>();
    const Shape& shape = binding.inputs[0];
    if (op == nullptr || op->axis != 3 || shape[3] == 0 || inputs[0].dtype() != DType::kFloat32)
      return std::nullopt;
    return RowJob{.scratch = kShortRow * kTurnedRows,
                  .needs = [](size_t, Interval rows) { return rows; },
                  .run =
                      [this, op, width = shape[2], channels = shape[3]](const Band& band) {
                        const int64_t y = band.rows.begin;
                        find_in_rows(*op, reinterpret_cast<const std::byte*>(band.inputs[0][y]), width,
                                     channels, static_cast<int64_t*>(band.output.at(y, sizeof(int64_t))),
                                     band.scratch);
                      }};
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const Node& node = outputs[0].node();
    if (element_count(binding.inputs[0]) == 0) return fallback_job(node, binding);
    if (const auto* reduce = node.as<core::Reduce>()) return bind(*reduce, binding);
    if (const auto* arg = node.as<core::ArgReduce>()) return bind(*arg, binding);
    if (const auto* scan = node.as<core::Scan>()) return bind(*scan, binding);
    if (const auto* softmax = node.as<core::Softmax>()) return bind(*softmax, binding);
    return bind(*node.as<core::Norm>(), binding);
  }

 private:
  // Short rows would leave most lanes idle, so they are turned into columns, this many at a time.
  static constexpr int64_t kShortRow = 24;
  static constexpr int64_t kTurnedRows = 256;

  void find_in_rows(const core::ArgReduce& op, const std::byte* x, int64_t rows, int64_t extent, int64_t* out,
                    float* scratch) const {
    const DType dtype = inputs[0].dtype();
    const Element type = element_of(dtype).value();
    const int64_t row_bytes = extent * size_of(dtype);
    if (dtype != DType::kFloat32 || extent > kShortRow) {
      for (int64_t row = 0; row < rows; ++row)
        kernels.find_extremes(type, op.largest, x + row * row_bytes, 1, extent, 1, out + row);
      return;
    }
    for (int64_t row = 0; row < rows; row += kTurnedRows) {
      const int64_t count = std::min(kTurnedRows, rows - row);
      kernels.transpose(reinterpret_cast<const float*>(x + row * row_bytes), extent, count, extent, scratch,
                        kTurnedRows);
      kernels.find_extremes(type, op.largest, reinterpret_cast<std::byte*>(scratch), kTurnedRows, extent,
                            count, out + row);
    }
  }

  Job bind(const core::Reduce& op, const Binding& binding) const {
    const DType dtype = outputs[0].dtype();
    Shape shape = binding.inputs[0];
    std::vector<Reducer> passes;
    for (size_t end = op.axes.size(), begin = end; end > 0; end = begin) {
      for (--begin; begin > 0 && op.axes[begin - 1] + 1 == op.axes[begin];) --begin;
      const auto axes = std::span(op.axes).subspan(begin, end - begin);
      passes.emplace_back(kernels, op.combine, dtype, split_at_axes(shape, axes));
      for (const int axis : axes) shape[axis] = 1;
    }
    if (passes.size() > 1) return in_turn(passes, size_of(dtype));
    Job job = piecewise(passes[0].split(), 0.5, binding.threads,
                        [pass = passes[0]](const Piece& piece, const Operands& operands, float* scratch) {
                          pass.run(piece, operands.inputs[0], operands.outputs[0], scratch);
                        });
    job.scratch = Reducer::kScratch;
    return job;
  }

  // Each pass but the last leaves its result in the scratch memory.
  static Job in_turn(const std::vector<Reducer>& passes, int64_t element_size) {
    Shape places{Reducer::kScratch};
    for (const Reducer& pass : passes) {
      const int64_t bytes = pass.split().outer * pass.split().inner * element_size;
      places.push_back(places.back() + round_up(bytes, kAlignment) / int64_t{sizeof(float)});
    }
    return {1, places[passes.size() - 1], 0, [=](const Operands& operands, int64_t, float* scratch) {
              const std::byte* x = operands.inputs[0];
              for (size_t i = 0; i < passes.size(); ++i) {
                auto* out = i + 1 < passes.size() ? reinterpret_cast<std::byte*>(scratch + places[i])
                                                  : operands.outputs[0];
                for_each_piece(passes[i].split(), 0, 1,
                               [&](const Piece& piece) { passes[i].run(piece, x, out, scratch); });
                x = out;
              }
            }};
  }

  Job bind(const core::ArgReduce& op, const Binding& binding) const {
    const AxisSplit split = split_at_axis(binding.inputs[0], op.axis);
    const Element type = element_of(inputs[0].dtype()).value();
    const int64_t size = size_of(inputs[0].dtype());
    Job job = piecewise(
        split, 1, binding.threads, [=, this](const Piece& piece, const Operands& operands, float* scratch) {
          const std::byte* x = operands.inputs[0] + piece.start * size;
          int64_t* out = operands.output<int64_t>() + piece.outer * split.inner + piece.column;
          if (split.inner > 1)
            return kernels.find_extremes(type, op.largest, x, split.inner, split.extent, piece.count, out);
          find_in_rows(op, x, piece.count, split.extent, out, scratch);
        });
    job.scratch = kShortRow * kTurnedRows;
    return job;
  }

  Job bind(const core::Scan& op, const Binding& binding) const {
    const AxisSplit split = split_at_axis(binding.inputs[0], op.axis);
    const DType dtype = outputs[0].dtype();
    const auto along_rows = [=](const Piece& piece, const Operands& operands, float*) {
      visit_combination(op.combine, dtype, [&]<class T>(T, const auto& combined) {
        using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
        const T* x = operands.input<T>(0) + piece.start;
        T* out = operands.output<T>() + piece.start;
        // Two rows at a time, since each total waits for the one before it. An odd last row is done twice.
        for (int64_t row = 0; row < piece.count; row += 2, x += 2 * split.extent, out += 2 * split.extent) {
          const int64_t next = row + 1 < piece.count ? split.extent : 0;
          Wide first = out[0] = x[0];
          Wide second = out[next] = x[next];
          for (int64_t i = 1; i < split.extent; ++i) {
            first = combined(first, Wide{x[i]});
            second = combined(second, Wide{x[next + i]});
            out[i] = static_cast<T>(first);
            out[next + i] = static_cast<T>(second);
          }
        }
      });
    };
    const auto down_columns = [=, combiner = Combiner(kernels, op.combine, dtype), size = size_of(dtype)](
                                  const Piece& piece, const Operands& operands, float*) {
      const std::byte* x = operands.inputs[0] + piece.start * size;
      std::byte* out = operands.outputs[0] + piece.start * size;
      const int64_t stride = split.inner * size;
      std::memcpy(out, x, piece.count * size);
      for (int64_t row = 1; row < split.extent; ++row)
        combiner(out + (row - 1) * stride, x + row * stride, out + row * stride, piece.count);
    };
    return split.inner == 1 ? piecewise(split, 4, binding.threads, along_rows)
                            : piecewise(split, 1, binding.threads, down_columns);
  }

  Job bind(const core::Softmax& op, const Binding& binding) const {
    constexpr auto kLowest = static_cast<float>(core::Softmax::kLowestExponent);
    const AxisSplit split = split_at_axis(binding.inputs[0], op.axis);
    Job job = piecewise(
        split, 3, binding.threads, [=, this](const Piece& piece, const Operands& operands, float* scratch) {
          const float* x = operands.input(0) + piece.start;
          float* out = operands.output() + piece.start;
          if (split.inner > 1)
            return kernels.softmax_columns(x, split.inner, split.extent, piece.count, kLowest, out);
          if (split.extent > kShortRow || piece.count < 4)
            return kernels.softmax_rows(x, piece.count, split.extent, kLowest, out);
          for (int64_t row = 0; row < piece.count; row += kTurnedRows) {
            const int64_t rows = std::min(kTurnedRows, piece.count - row);
            kernels.transpose(x + row * split.extent, split.extent, rows, split.extent, scratch, kTurnedRows);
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
    return piecewise(split, 2, binding.threads,
                     [=, this](const Piece& piece, const Operands& operands, float*) {
                       kernels.norm_rows(operands.input(0) + piece.start, piece.count, split.extent,
                                         operands.input(1), operands.input(2), static_cast<float>(op.epsilon),
                                         operands.output() + piece.outer * split.extent);
                     });
  }
};

// The sum or the mean of (x - centre)^2 or of x^2 over neighbouring axes, without a tensor of the squares.
class SquaresStep final : public Step {
 public:
  SquaresStep(const Kernels& table, Node& node)
      : Step(table, "squares", {node.inputs[0].node().inputs[0]}, outputs_of(node)),
        op_(*node.as<core::Reduce>()) {
    const Values& terms = inputs[0].node().inputs;
    if (is_map(inputs[0], ScalarOp::kSubtract) && same(terms[0].shape(), inputs[0].shape()) &&
        same(terms[1].shape(), outputs[0].shape()))
      inputs = Values(terms);
  }

  static bool covers(const Node& node) {
    const auto* op = node.as<core::Reduce>();
    if (op == nullptr || (op->combine != Combine::kSum && op->combine != Combine::kMean)) return false;
    const Value& squares = node.inputs[0];
    return squares.dtype() == DType::kFloat32 && is_map(squares, ScalarOp::kMultiply) &&
           squares.node().inputs[0].is(squares.node().inputs[1]) &&
           op->axes.back() - op->axes.front() + 1 == std::ssize(op->axes);
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const AxisSplit split = split_at_axes(binding.inputs[0], op_.axes);
    const float scale = op_.combine == Combine::kMean ? 1 / static_cast<float>(split.extent) : 1;
    return piecewise(
        split, 0.5, binding.threads, [=, this](const Piece& piece, const Operands& operands, float*) {
          const int64_t first = piece.outer * split.inner + piece.column;
          const float* x = operands.input(0) + piece.start;
          float* out = operands.output() + first;
          inputs.size() > 1 ? std::copy_n(operands.input(1) + first, piece.count, out)
                            : std::fill_n(out, piece.count, 0.f);
          if (split.inner == 1)
            return kernels.reduce_rows(Reduction::kSquares, x, piece.count, split.extent, scale, out);
          kernels.reduce_columns(Reduction::kSquares, x, split.inner, split.extent, piece.count, scale, out);
        });
  }

 private:
  const core::Reduce& op_;
};

bool is_covered(const Kernels& kernels, const Node& node) {
  if (node.inputs.empty()) return false;
  const DType dtype = node.inputs[0].dtype();
  if (const auto* reduce = node.as<core::Reduce>()) {
    return Combiner(kernels, reduce->combine, dtype).exists() &&
           (reduce->combine != Combine::kMean || is_float(dtype));
  }
  if (node.as<core::ArgReduce>() != nullptr) return dtype != DType::kBool && element_of(dtype);
  if (node.as<core::Scan>() != nullptr) return is_common_number(dtype);
  return dtype == DType::kFloat32 &&
         (node.as<core::Softmax>() != nullptr || node.as<core::Norm>() != nullptr);
}

}  // namespace

StepPtr reduction_step(const Kernels& kernels, Node& node) {
  if (SquaresStep::covers(node)) return std::make_unique<SquaresStep>(kernels, node);
  return is_covered(kernels, node) ? std::make_unique<ReductionStep>(kernels, node) : nullptr;
}

}  // namespace oarlock::cpu
