// Recurrence as ONNX's LSTM, GRU or RNN. The sequences' rows are gathered into a padded batch and scattered
// back. They are projected already, so the input weight only puts the gates in ONNX's order.
#include "backends/onnx/writer.h"

namespace oarlock::onnx {
namespace {

using core::Recurrent;

std::string activation_name(Cell::Activation activation) {
  if (activation == Cell::kIdentity)
    unsupported("a recurrent layer without an activation has no form in ONNX");
  return activation == Cell::kSigmoid ? "Sigmoid" : activation == Cell::kTanh ? "Tanh" : "Relu";
}

// [gates * D, gates * D]
Tensor gate_arrangement(const Cell& cell, int64_t width) {
  const Shape sources = cell.kind == Cell::kLstm ? Shape{1, 3, 2, 0} : plain_order(cell.gates());
  // ONNX's update gate keeps the old state, and 1 - sigmoid(x) = sigmoid(-x).
  const bool negates_update = cell.gates() == 3 && !cell.update_keeps_old;
  if (negates_update && cell.gate != Cell::kSigmoid)
    unsupported("this GRU's update gate has no form in ONNX");
  const int64_t size = cell.gates() * width;
  Tensor matrix = Tensor::zeros(DType::kFloat32, {size, size});
  for (int64_t row = 0; row < size; ++row) {
    const int64_t column = sources[row / width] * width + row % width;
    matrix.data<float>()[row * size + column] = negates_update && row < width ? -1 : 1;
  }
  return matrix;
}

// [steps, S]: the row of each step of each sequence, or `spare` past its end.
Wire rows_of_steps(Writer& w, const Recurrent& op, const Wire& lengths, Dim spare) {
  const Wire longest = w.add("ReduceMax", {lengths}, {{"keepdims", 0}});
  const Wire count = w.add("Max", {longest, w.extent(1)});
  const Wire steps = w.unsqueeze(w.add("Range", {w.extent(0), count, w.extent(1)}), {1});
  const Wire turns = op.cell.reverse ? w.add("Sub", {w.add("Sub", {lengths, w.extent(1)}), steps}) : steps;
  const Wire offsets = w.add("Mul", {turns, w.extent(op.row_step)});
  const Wire rows = w.add("Add", {w.read(w.input(Recurrent::kStarts)), offsets});
  return w.where(w.compare("Less", steps, lengths), rows, w.extent(spare));
}

// `operands` are the inputs that the three operators share. Gives all hidden states, then the last states.
Wires add_layer(Writer& w, const Cell& cell, int64_t width, Wires operands) {
  constexpr size_t kBias = 3;
  const DType dtype = operands[0].dtype;
  const Wire extra = w.read(w.input(Recurrent::kExtra));
  Attributes attributes{{"hidden_size", width}, {"activations", Names{activation_name(cell.candidate)}}};
  if (cell.kind == Cell::kSimple) return w.add_many({dtype, dtype}, "RNN", operands, attributes);
  auto& activations = std::get<Names>(attributes["activations"]);
  activations.insert(activations.begin(), activation_name(cell.gate));
  if (cell.kind == Cell::kLstm) {
    activations.push_back(activation_name(cell.cell));
    operands.push_back(w.unsqueeze(w.read(w.input(Recurrent::kCell)), {0}));
    operands.push_back(w.reshape(w.gather(extra, w.integers({0, 2, 1}), 0), {1, 3 * width}));
    return w.add_many({dtype, dtype, dtype}, "LSTM", operands, attributes);
  }
  if (cell.kind == Cell::kGruLate) {
    attributes["linear_before_reset"] = 1;
    operands[kBias] = w.pad(extra, {0, 5 * width}, {0, 0}, w.number(0, dtype));
  }
  return w.add_many({dtype, dtype}, "GRU", operands, attributes);
}

}  // namespace

void write(const Recurrent& op, Writer& w) {
  w.refuse_for_tensorrt(true, "sequences whose lengths are data");
  const Value& weight = w.input(Recurrent::kWeight);
  if (!w.known(weight.dim(0))) unsupported("a recurrent layer of free width has no form in ONNX");
  const int64_t width = weight.dim(0).hint();
  const Dim row_count = w.input(Recurrent::kProjected).dim(0);
  const Wire zero = w.number(0, weight.dtype());
  const Wire lengths = w.read(w.input(Recurrent::kLengths));
  const Wire rows = rows_of_steps(w, op, lengths, row_count);
  const Wire arrangement = w.cast(w.constant(gate_arrangement(op.cell, width)), weight.dtype());
  const Wire recurrent = w.add("MatMul", {arrangement, w.read(weight, weight.dtype(), {1, 0})});
  const Wires states =
      add_layer(w, op.cell, width,
                {w.gather(w.pad(w.read(w.input(Recurrent::kProjected)), {0, 0}, {1, 0}, zero), rows, 0),
                 w.unsqueeze(arrangement, {0}), w.unsqueeze(recurrent, {0}), Wire(),
                 w.cast(lengths, DType::kInt32), w.unsqueeze(w.read(w.input(Recurrent::kHidden)), {0})});

  const Wire blank = w.add("Expand", {zero, w.extents({row_count + 1, width})});
  const Wire all = w.add("ScatterND", {blank, w.unsqueeze(rows, {2}), w.squeeze(states[0], {1})});
  w.define(w.slice(all, 0, 0, row_count), Recurrent::kAllHidden);
  const Wire is_empty = w.unsqueeze(w.compare("Equal", lengths, w.extent(0)), {1});
  const auto last_state = [&](const Wire& state, Recurrent::Inputs initial) {
    return w.where(is_empty, w.read(w.input(initial)), w.squeeze(state, {0}));
  };
  w.define(last_state(states[1], Recurrent::kHidden), Recurrent::kLastHidden);
  if (op.cell.kind == Cell::kLstm) w.define(last_state(states[2], Recurrent::kCell), Recurrent::kLastCell);
}

}  // namespace oarlock::onnx
