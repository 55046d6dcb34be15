// Recurrent layers: over LoD batches, over padded ones, and one step at a time.
#include "operators/sequences/layers.h"
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

RecurrentInputs lod_inputs(const Op& op, std::string_view sequences, const Value& projected) {
  const Spans spans = spans_of(op.offsets(sequences));
  return {.projected = projected,
          .starts = spans.starts,
          .lengths = spans.lengths,
          .weight = op.input("weight"),
          .hidden = op.optional_input("h0"),
          .cell = op.optional_input("c0")};
}

// A GRU's weight is declared [D,3D] but stored as the gates' [D,2D] block, then the candidate's [D,D].
struct GruWeight {
  Value gates, candidate;
};

GruWeight gru_weight(const Value& stored) {
  require(stored.rank() == 2 && stored.dim(1) == 3 * stored.dim(0), "the weight {} is not [D,3D]", stored);
  const Dim width = stored.dim(0);
  const Values blocks = split(flatten(stored), 0, {2 * width * width, width * width});
  return {reshape(blocks[0], {width, 2 * width}), reshape(blocks[1], {width, width})};
}

Results lstm(const Op& op) {
  const LstmBias bias = lstm_bias(op, op.input("weight").dim(0));
  const Value x = op.input("input");
  require(x.dim(-1) == bias.gates.size(), "the input {} does not have the {} columns of the gates", x,
          bias.gates.size());
  return lod_lstm(op, "input", x + bias.gates, bias.peepholes);
}

Results gru(const Op& op) {
  return {Value(), Value(), Value(), lod_gru(op, "input", add_bias(op, op.input("input")))};
}

// gru_unit numbers its activations as Cell does.
Cell::Activation numbered_activation(const Op& op, std::string_view name, Cell::Activation fallback) {
  const int64_t number = op.integer(name, fallback);
  if (number < Cell::kIdentity || number > Cell::kRelu) unsupported("{}={} is not from 0 to 3", name, number);
  return static_cast<Cell::Activation>(number);
}

Results gru_unit(const Op& op) {
  const Value old = op.input("hidden_prev");
  const GruWeight weight = gru_weight(op.input("weight"));
  const Dim width = weight.candidate.dim(0);
  const Values x = split(add_bias(op, op.input("input")), 1, {2 * width, width});
  const Value gates =
      activate(numbered_activation(op, "gate_activation", Cell::kSigmoid), matmul(old, weight.gates) + x[0]);
  const Value update = narrow(gates, 1, 0, width);
  const Value reset_old = narrow(gates, 1, width, width) * old;
  const Value candidate = activate(numbered_activation(op, "activation", Cell::kTanh),
                                   matmul(reset_old, weight.candidate) + x[1]);
  const Value hidden =
      op.flag("origin_mode") ? candidate + update * (old - candidate) : old + update * (candidate - old);
  return {concat({gates, candidate}, 1), reset_old, hidden};
}

Results lstm_unit(const Op& op) {
  const Values gates = split_evenly(op.input("x"), 1, 4);
  const Value cell = sigmoid(gates[1] + op.number("forget_bias", 0)) * op.input("c_prev") +
                     sigmoid(gates[0]) * tanh(gates[3]);
  return {cell, sigmoid(gates[2]) * tanh(cell)};
}

Cell rnn_cell(const Op& op) {
  switch (op.choice("mode", {"RNN_TANH", "RNN_RELU", "LSTM", "GRU"})) {
    case 0:
      return {.kind = Cell::kSimple};
    case 1:
      return {.kind = Cell::kSimple, .candidate = Cell::kRelu};
    case 2:
      return {.kind = Cell::kLstm};
    default:
      return {.kind = Cell::kGruLate, .update_keeps_old = true};
  }
}

// `rnn` stacks its gates as input, forget, candidate, output, or as reset, update, candidate.
Value in_cell_order(const Value& stacked, const Cell& cell) {
  if (cell.kind == Cell::kSimple) return stacked;
  const Values gates = split_evenly(stacked, 0, cell.gates());
  if (cell.kind == Cell::kLstm) return concat({gates[2], gates[0], gates[1], gates[3]}, 0);
  return concat({gates[1], gates[0], gates[2]}, 0);
}

// Sets what one layer and direction takes from the list, which holds all the weights and then all the biases,
// each for the input and then for the hidden state.
void apply_parameters(const Values& list, int64_t place, const Value& rows, const Cell& cell,
                      RecurrentInputs& inputs) {
  const auto parameter = [&](size_t half, size_t which) {
    return in_cell_order(list[half * list.size() / 2 + 2 * place + which], cell);
  };
  inputs.weight = transpose(parameter(0, 1), {1, 0});
  Value hidden_bias = parameter(1, 1);
  if (cell.kind == Cell::kGruLate) {
    const Dim width = inputs.weight.dim(0);
    inputs.extra = reshape(narrow(hidden_bias, 0, 2 * width, width), {1, width});
    hidden_bias = pad(narrow(hidden_bias, 0, 0, 2 * width), 0, 0, width);
  }
  inputs.projected = matmul(rows, parameter(0, 0), false, true) + (parameter(1, 0) + hidden_bias);
}

Results rnn(const Op& op) {
  const Value x = op.input("x");
  const Values states = op.inputs("pre_state");
  const Values parameters = op.inputs("weight_list");
  Cell cell = rnn_cell(op);
  const bool has_cells = cell.kind == Cell::kLstm;
  const int64_t layers = op.integer("num_layers", 1);
  const int64_t directions = op.flag("is_bidirec") ? 2 : 1;
  require(x.rank() == 3, "the input {} is not [steps,batch,features]", x);
  require(states.size() >= (has_cells ? 2 : 1), "an initial state is missing");
  require(layers >= 1 && std::ssize(parameters) == checked_multiply(layers, 4 * directions),
          "{} weights and biases do not make {} layers in {} directions", parameters.size(), layers,
          directions);

  const Dim batch = x.dim(1);
  RecurrentInputs inputs{.starts = iota(batch), .row_step = batch};
  inputs.lengths = op.has_input("sequence_length") ? flatten(op.input("sequence_length"))
                                                   : full({batch}, x.dim(0), DType::kInt64);
  Value rows = flatten(x, 0, 1);
  Values last_hidden;
  Values last_cells;
  for (int64_t layer = 0; layer < layers; ++layer) {
    Values sides;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t place = layer * directions + direction;
      cell.reverse = direction == 1;
      apply_parameters(parameters, place, rows, cell, inputs);
      inputs.hidden = pick(states[0], 0, place);
      if (has_cells) inputs.cell = pick(states[1], 0, place);
      const RecurrentOutputs outputs = recurrent(inputs, cell);
      sides.push_back(outputs.hidden);
      last_hidden.push_back(outputs.last_hidden);
      last_cells.push_back(outputs.last_cell);
    }
    rows = concat(sides, 1);
  }
  Values last_states{stack(last_hidden, 0)};
  if (has_cells) last_states.push_back(stack(last_cells, 0));
  return {reshape(rows, {x.dim(0), batch, rows.dim(1)}), Value(), last_states};
}

}  // namespace

Cell::Activation activation_of(const Op& op, std::string_view name, Cell::Activation fallback) {
  if (!op.has(name)) return fallback;
  if (op.text(name).empty()) return Cell::kIdentity;
  return static_cast<Cell::Activation>(op.choice(name, {"identity", "sigmoid", "tanh", "relu"}));
}

Value activate(Cell::Activation activation, const Value& x) {
  if (activation == Cell::kSigmoid) return sigmoid(x);
  if (activation == Cell::kTanh) return tanh(x);
  return activation == Cell::kRelu ? relu(x) : x;
}

Value add_bias(const Op& op, const Value& x, std::string_view name) {
  if (!op.has_input(name)) return x;
  const Value bias = flatten(op.input(name));
  require(bias.size() == x.dim(-1), "the bias {} does not fit the rows of {}", bias, x);
  return x + bias;
}

Cell lstm_cell(const Op& op) {
  return {.kind = Cell::kLstm,
          .gate = activation_of(op, "gate_activation", Cell::kSigmoid),
          .candidate = activation_of(op, "candidate_activation", Cell::kTanh),
          .cell = activation_of(op, "cell_activation", Cell::kTanh),
          .reverse = op.flag("is_reverse")};
}

LstmBias lstm_bias(const Op& op, Dim width) {
  const Value bias = flatten(op.input("bias"));
  const bool peepholes = op.flag("use_peepholes", true);
  const Dim needed = (peepholes ? 7 : 4) * width;
  require(bias.size() == needed, "the bias has {} values, but a state of {} {} peepholes needs {}",
          bias.size(), width, peepholes ? "with" : "without", needed);
  return {narrow(bias, 0, 0, 4 * width),
          peepholes ? reshape(narrow(bias, 0, 4 * width, 3 * width), {3, width}) : Value()};
}

Results lod_lstm(const Op& op, std::string_view sequences, const Value& projected, const Value& peepholes) {
  RecurrentInputs inputs = lod_inputs(op, sequences, projected);
  inputs.extra = peepholes;
  const RecurrentOutputs outputs = recurrent(inputs, lstm_cell(op));
  return {with_lod(outputs.hidden, op.lod(sequences)), with_lod(outputs.cell, op.lod(sequences))};
}

Operand lod_gru(const Op& op, std::string_view sequences, const Value& projected) {
  RecurrentInputs inputs = lod_inputs(op, sequences, projected);
  const GruWeight weight = gru_weight(inputs.weight);
  inputs.weight = concat({weight.gates, weight.candidate}, 1);
  const Cell cell{.kind = Cell::kGru,
                  .gate = activation_of(op, "gate_activation", Cell::kSigmoid),
                  .candidate = activation_of(op, "activation", Cell::kTanh),
                  .update_keeps_old = op.flag("origin_mode"),
                  .reverse = op.flag("is_reverse")};
  return with_lod(recurrent(inputs, cell).hidden, op.lod(sequences));
}

void add_recurrent_operators(OperatorTable& table) {
  table.add("lstm", "input h0 c0 weight bias -> hidden cell", lstm);
  table.add("gru", "input h0 weight bias -> batch_gate batch_reset_hidden_prev batch_hidden hidden", gru);
  table.add("gru_unit", "input hidden_prev weight bias -> gate reset_hidden_prev hidden", gru_unit);
  table.add("lstm_unit>", "x c_prev -> c h", lstm_unit);
  table.add("rnn", "x|Input pre_state weight_list sequence_length -> out dropout_state state", rnn);
}

}  // namespace oarlock
