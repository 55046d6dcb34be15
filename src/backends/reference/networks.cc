// Matrix products, normalisations and recurrence.
#include <algorithm>
#include <cmath>

#include "backends/reference/loops.h"
#include "base/strided_copy.h"
#include "graph/sampling.h"
#include "graph/strided.h"

namespace oarlock::reference {
namespace {

// The offset of each matrix of `operand`, as its leading axes broadcast to `batches`.
int64_t matrix_offset(const Tensor& operand, std::span<const int64_t> batches, int64_t batch) {
  return strided_offset(batch, batches, broadcast_strides(operand.shape(), batches.size() + 2).data());
}

double activate(Cell::Activation activation, double x) {
  if (activation == Cell::kSigmoid) return 1 / (1 + std::exp(-x));
  if (activation == Cell::kTanh) return std::tanh(x);
  return activation == Cell::kRelu ? std::max(x, 0.) : x;
}

class Recurrence {
 public:
  Recurrence(const Cell& cell, const Tensor& weight, const Tensor& extra)
      : cell_(cell),
        width_(weight.dim(0)),
        weight_(weight.to_vector<double>()),
        extra_(extra.to_vector<double>()) {}

  // Advances the states by one row of the projected input. See Cell for the formulas.
  void step(const double* x, double* hidden, double* cell) const {
    const int64_t d = width_;
    std::vector<double> product = times_weight(hidden);
    const auto gate = [&](int64_t index, double more = 0) {
      return activate(cell_.gate, x[index] + product[index] + more);
    };
    if (cell_.kind == Cell::kGru) {
      std::vector<double> reset(d);
      for (int64_t j = 0; j < d; ++j) reset[j] = gate(d + j) * hidden[j];
      std::copy_n(times_weight(reset.data()).begin() + 2 * d, d, product.begin() + 2 * d);
    }
    for (int64_t j = 0; j < d; ++j) {
      if (cell_.kind == Cell::kSimple) {
        hidden[j] = activate(cell_.candidate, x[j] + product[j]);
      } else if (cell_.kind == Cell::kLstm) {
        cell[j] = activate(cell_.candidate, x[j] + product[j]) * gate(d + j, cell[j] * extra_[j]) +
                  cell[j] * gate(2 * d + j, cell[j] * extra_[d + j]);
        hidden[j] = gate(3 * d + j, cell[j] * extra_[2 * d + j]) * activate(cell_.cell, cell[j]);
      } else {
        double recurrent = product[2 * d + j];
        if (cell_.kind == Cell::kGruLate) recurrent = gate(d + j) * (recurrent + extra_[j]);
        const double keep = cell_.update_keeps_old ? gate(j) : 1 - gate(j);
        hidden[j] = keep * hidden[j] + (1 - keep) * activate(cell_.candidate, x[2 * d + j] + recurrent);
      }
    }
  }

 private:
  std::vector<double> times_weight(const double* state) const {
    const int64_t columns = width_ * cell_.gates();
    std::vector<double> result(columns);
    for (int64_t k = 0; k < width_; ++k) {
      for (int64_t j = 0; j < columns; ++j) result[j] += state[k] * weight_[k * columns + j];
    }
    return result;
  }

  Cell cell_;
  int64_t width_;
  std::vector<double> weight_, extra_;
};

}  // namespace

void compute(const core::MatMul& op, const Call& call) {
  const Tensor& output = call.outputs[0];
  const auto batches = std::span(output.shape()).first(output.rank() - 2);
  const int64_t rows = output.dim(-2);
  const int64_t columns = output.dim(-1);
  const int64_t depth = call.inputs[0].dim(-1);
  const int64_t depth_stride = op.transpose_b ? 1 : columns;
  const int64_t column_stride = op.transpose_b ? depth : 1;
  visit_wide(output.dtype(), [&]<class T>(T) {
    const std::vector<T> all_a = call.inputs[0].to_vector<T>();
    const std::vector<T> all_b = call.inputs[1].to_vector<T>();
    std::vector<T> results(output.size());
    for (int64_t batch = 0; batch * rows * columns < output.size(); ++batch) {
      const T* a = all_a.data() + matrix_offset(call.inputs[0], batches, batch);
      const T* b = all_b.data() + matrix_offset(call.inputs[1], batches, batch);
      for (int64_t i = 0; i < rows; ++i) {
        T* row = &results[(batch * rows + i) * columns];
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t j = 0; j < columns; ++j) {
            const T term =
                combined(Combine::kProduct, a[i * depth + k], b[k * depth_stride + j * column_stride]);
            row[j] = combined(Combine::kSum, row[j], term);
          }
        }
      }
    }
    store(results, output);
  });
}

void compute(const core::Softmax& op, const Call& call) {
  std::vector<double> values = call.inputs[0].to_vector<double>();
  if (values.empty()) return;
  const AxisSplit split = split_at_axis(call.inputs[0].shape(), op.axis);
  for (int64_t i = 0; i < split.outer * split.inner; ++i) {
    double* line = &values[i / split.inner * split.extent * split.inner + i % split.inner];
    const auto at = [&](int64_t j) -> double& { return line[j * split.inner]; };
    double largest = at(0);
    for (int64_t j = 0; j < split.extent; ++j) largest = std::max(largest, at(j));
    double total = 0;
    for (int64_t j = 0; j < split.extent; ++j) {
      at(j) = std::exp(std::max(at(j) - largest, core::Softmax::kLowestExponent));
      total += at(j);
    }
    for (int64_t j = 0; j < split.extent; ++j) at(j) /= total;
  }
  store(values, call.outputs[0]);
}

void compute(const core::Norm& op, const Call& call) {
  std::vector<double> values = call.inputs[0].to_vector<double>();
  const std::vector<double> gain = call.inputs[1].to_vector<double>();
  const std::vector<double> bias = call.inputs[2].to_vector<double>();
  const auto count = static_cast<double>(gain.size());
  for (size_t start = 0; start < values.size(); start += gain.size()) {
    const std::span<double> row(&values[start], gain.size());
    double mean = 0;
    double variance = 0;
    for (const double x : row) mean += x / count;
    for (const double x : row) variance += (x - mean) * (x - mean) / count;
    for (size_t j = 0; j < row.size(); ++j)
      row[j] = (row[j] - mean) / std::sqrt(variance + op.epsilon) * gain[j] + bias[j];
  }
  store(values, call.outputs[0]);
}

void compute(const core::Recurrent& op, const Call& call) {
  using core::Recurrent;
  const Tensor& projected = call.inputs[Recurrent::kProjected];
  const std::span<const int64_t> starts = call.inputs[Recurrent::kStarts].elements<int64_t>();
  const std::span<const int64_t> lengths = call.inputs[Recurrent::kLengths].elements<int64_t>();
  const int64_t row_step = call.extents(op.row_step);
  check_sequences(starts, lengths, row_step, projected.dim(0));

  const Recurrence recurrence(op.cell, call.inputs[Recurrent::kWeight], call.inputs[Recurrent::kExtra]);
  const int64_t width = call.inputs[Recurrent::kWeight].dim(0);
  const int64_t cell_width = op.cell.kind == Cell::kLstm ? width : 0;
  const std::vector<double> x = projected.to_vector<double>();
  std::vector<double> hidden = call.inputs[Recurrent::kHidden].to_vector<double>();
  std::vector<double> cell = call.inputs[Recurrent::kCell].to_vector<double>();
  std::vector<double> all_hidden(call.outputs[Recurrent::kAllHidden].size());
  std::vector<double> all_cells(call.outputs[Recurrent::kAllCells].size());
  for (int64_t s = 0; s < std::ssize(starts); ++s) {
    for (int64_t t = 0; t < lengths[s]; ++t) {
      const int64_t row = starts[s] + (op.cell.reverse ? lengths[s] - 1 - t : t) * row_step;
      recurrence.step(x.data() + row * projected.dim(1), hidden.data() + s * width,
                      cell.data() + s * cell_width);
      std::copy_n(hidden.data() + s * width, width, all_hidden.data() + row * width);
      std::copy_n(cell.data() + s * cell_width, cell_width, all_cells.data() + row * cell_width);
    }
  }
  store(all_hidden, call.outputs[Recurrent::kAllHidden]);
  store(all_cells, call.outputs[Recurrent::kAllCells]);
  store(hidden, call.outputs[Recurrent::kLastHidden]);
  store(cell, call.outputs[Recurrent::kLastCell]);
}

}  // namespace oarlock::reference
