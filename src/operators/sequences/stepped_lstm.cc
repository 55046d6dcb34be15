// The LSTMs whose steps do more than the core's recurrence: with a projection, and with attention.
#include <cmath>

#include "base/run_guard.h"
#include "operators/sequences/layers.h"
#include "operators/sequences/lod.h"
#include "operators/sequences/loops.h"
#include "operators/table.h"

namespace oarlock {
namespace {

template <class T>
T activated(Cell::Activation activation, T x) {
  if (activation == Cell::kSigmoid) return 1 / (1 + std::exp(-x));
  if (activation == Cell::kTanh) return std::tanh(x);
  return activation == Cell::kRelu ? std::max<T>(x, 0) : x;
}

// A limit that is not positive is none.
template <class T>
T clipped(T x, double limit) {
  return limit > 0 ? std::clamp(x, static_cast<T>(-limit), static_cast<T>(limit)) : x;
}

template <class T>
std::span<T> row_of(const Tensor& matrix, int64_t row) {
  return matrix.elements<T>().subspan(row * matrix.dim(1), matrix.dim(1));
}

// The input, of the type of `like` and the given shape; zeros if it is optional and absent.
Value input_shaped(const Op& op, std::string_view name, const Dims& shape, const Value& like) {
  if (!op.has_input(name)) return zeros(shape, like.dtype());
  const Value value = op.input(name);
  require(value.shape() == shape, "the input {} is {}, but it must be {}", name, value.shape(), shape);
  return cast(value, like.dtype());
}

// An LSTM whose hidden state goes through a matrix before it is given out and fed back.
struct ProjectedLstm {
  enum Input : uint8_t { kOffsets, kGates, kWeight, kProjection, kPeepholes, kFirstHidden, kFirstCell };

  Cell cell;
  Cell::Activation projection;
  double cell_limit, projection_limit;

  template <class T>
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, int64_t sequence) const {
    const int64_t first = inputs[kOffsets].data<int64_t>()[sequence];
    const int64_t end = inputs[kOffsets].data<int64_t>()[sequence + 1];
    const int64_t width = inputs[kFirstCell].dim(1);
    const T* peepholes = inputs[kPeepholes].data<T>();
    std::span<const T> old_hidden = row_of<T>(inputs[kFirstHidden], sequence);
    std::span<const T> old_cell = row_of<T>(inputs[kFirstCell], sequence);
    std::vector<T> gates(4 * width);
    std::vector<T> unprojected(width);
    for (int64_t step = 0; step < end - first; ++step) {
      RunGuard::checkpoint();
      const int64_t row = cell.reverse ? end - 1 - step : first + step;
      const std::span<T> hidden = row_of<T>(outputs[0], row);
      const std::span<T> state = row_of<T>(outputs[1], row);
      std::ranges::copy(row_of<T>(inputs[kGates], row), gates.begin());
      add_product<T>(old_hidden, inputs[kWeight].data<T>(), gates);
      for (int64_t j = 0; j < width; ++j) {
        const auto gate = [&](int64_t which, T seen) {
          return activated(cell.gate, gates[(which + 1) * width + j] + seen * peepholes[which * width + j]);
        };
        const T old = old_cell[j];
        state[j] =
            clipped(activated(cell.candidate, gates[j]) * gate(0, old) + old * gate(1, old), cell_limit);
        unprojected[j] = gate(2, state[j]) * activated(cell.cell, state[j]);
      }
      add_product<T>(unprojected, inputs[kProjection].data<T>(), hidden);
      for (T& each : hidden) each = clipped(activated(projection, each), projection_limit);
      old_hidden = hidden;
      old_cell = state;
    }
  }
};

// Each step reads the whole sequence, averaged by an attention that depends on the cell. The gates are
// forget, input, output, candidate.
struct AttentionLstm {
  enum Input : uint8_t {
    kOffsets,
    kRows,
    kRowScores,
    kCellWeight,
    kRescaling,  // A factor and a shift.
    kHiddenWeight,
    kRowWeight,
    kBias,
    kFirstHidden,
    kFirstCell,
  };

  Cell cell;

  template <class T>
  static void attend(std::span<const Tensor> inputs, int64_t first, std::span<const T> state,
                     std::span<T> weights) {
    T cell_score = 0;
    add_product<T>(state, inputs[kCellWeight].data<T>(), {&cell_score, 1});
    const T* scores = inputs[kRowScores].data<T>() + first;
    const T* rescaling = inputs[kRescaling].data<T>();
    for (T& weight : weights) {
      weight = std::max<T>(std::max<T>(*scores++ + cell_score, 0) * rescaling[0] + rescaling[1], 0);
    }
    const T largest = *std::ranges::max_element(weights);
    T total = 0;
    for (T& weight : weights) total += weight = std::exp(weight - largest);
    for (T& weight : weights) weight /= total;
  }

  template <class T>
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, int64_t sequence) const {
    const int64_t first = inputs[kOffsets].data<int64_t>()[sequence];
    const int64_t end = inputs[kOffsets].data<int64_t>()[sequence + 1];
    const int64_t width = inputs[kFirstCell].dim(1);
    std::span<const T> old_hidden = row_of<T>(inputs[kFirstHidden], sequence);
    std::span<const T> old_cell = row_of<T>(inputs[kFirstCell], sequence);
    std::vector<T> weights(end - first);
    for (int64_t row = first; row < end; ++row) {
      RunGuard::checkpoint();
      attend<T>(inputs, first, old_cell, weights);
      std::vector<T> average(inputs[kRows].dim(1));
      add_product<T>(weights, row_of<T>(inputs[kRows], first).data(), average);
      std::vector<T> gates = inputs[kBias].to_vector<T>();
      add_product<T>(average, inputs[kRowWeight].data<T>(), gates);
      add_product<T>(old_hidden, inputs[kHiddenWeight].data<T>(), gates);
      const std::span<T> hidden = row_of<T>(outputs[0], row);
      const std::span<T> state = row_of<T>(outputs[1], row);
      for (int64_t j = 0; j < width; ++j) {
        const auto gate = [&](int64_t which) { return activated(cell.gate, gates[which * width + j]); };
        state[j] = gate(0) * old_cell[j] + gate(1) * activated(cell.candidate, gates[3 * width + j]);
        hidden[j] = gate(2) * activated(cell.cell, state[j]);
      }
      old_hidden = hidden;
      old_cell = state;
    }
  }
};

// The hidden states and the cells. The inputs begin with the offsets and a matrix with a row for each step;
// the initial states are added at their end.
template <class Lstm>
Results run_sequences(const Op& op, const Lstm& lstm, Values inputs, Dim hidden_width, Dim cell_width) {
  const Value rows = real(inputs[1]);
  const Dim count = sequence_count(inputs[0]);
  inputs.push_back(input_shaped(op, "h0", {count, hidden_width}, rows));
  inputs.push_back(input_shaped(op, "c0", {count, cell_width}, rows));
  const auto run_each = [lstm](std::span<const Tensor> tensors, std::span<const Tensor> outputs) {
    for (int64_t i = 0; i + 1 < tensors[0].size(); ++i) {
      visit_real(outputs[0].dtype(), [&]<class T>(T) { lstm.template run<T>(tensors, outputs, i); });
    }
  };
  const Values states = host(
      op.type(), inputs,
      {{rows.dtype(), {rows.dim(0), hidden_width}}, {rows.dtype(), {rows.dim(0), cell_width}}}, run_each);
  return {states[0], states[1]};
}

Results lstmp(const Op& op) {
  const Value x = op.input("input");
  const Dim width = op.input("proj_weight").dim(0);
  const Dim projected_width = op.input("proj_weight").dim(-1);
  require(x.rank() == 2 && x.dim(1) == 4 * width, "the input {} does not have 4 x {} columns", x, width);
  const LstmBias bias = lstm_bias(op, width);
  const Cell cell = lstm_cell(op);
  // Whatever proj_activation names, Paddle applies the cell's, and models were trained with that.
  const bool linear = activation_of(op, "proj_activation", Cell::kTanh) == Cell::kIdentity;
  const ProjectedLstm lstm{cell, linear ? Cell::kIdentity : cell.cell, op.number("cell_clip", 0),
                           op.number("proj_clip", 0)};
  return run_sequences(op, lstm,
                       {op.offsets("input"), x + cast(bias.gates, x.dtype()),
                        input_shaped(op, "weight", {projected_width, 4 * width}, x),
                        input_shaped(op, "proj_weight", {width, projected_width}, x),
                        bias.peepholes ? cast(bias.peepholes, x.dtype()) : zeros({3, width}, x.dtype())},
                       projected_width, width);
}

Results attention_lstm(const Op& op) {
  const Value x = op.input("x");
  require(x.rank() == 2, "the sequences {} are not [rows,features]", x);
  const Dim features = x.dim(1);
  const Dim width = op.input("lstm_weight").dim(-1) / 4;
  const Values attention =
      split(input_shaped(op, "attention_weight", {features + width, 1}, x), 0, {features, width});
  const Values weights =
      split(input_shaped(op, "lstm_weight", {width + features, 4 * width}, x), 0, {width, features});
  const auto number = [&](std::string_view name, int fallback) {
    return op.has_input("attention_scalar") ? op.scalar(name, x.dtype(), fallback)
                                            : scalar(fallback, x.dtype());
  };
  return run_sequences(
      op, AttentionLstm{lstm_cell(op)},
      {op.offsets("x"), x, add_bias(op, matmul(x, attention[0]), "attention_bias"), attention[1],
       stack({number("attention_scalar", 1), number("attention_scalar_bias", 0)}, 0), weights[0], weights[1],
       input_shaped(op, "lstm_bias", {1, 4 * width}, x)},
      width, width);
}

}  // namespace

void add_stepped_lstm_operators(OperatorTable& table) {
  table.add("lstmp>", "input -> projection cell", lstmp);
  table.add(
      "attention_lstm",
      "x c0 h0 attention_weight attention_bias attention_scalar attention_scalar_bias lstm_weight lstm_bias "
      "-> hidden cell",
      attention_lstm);
}

}  // namespace oarlock
