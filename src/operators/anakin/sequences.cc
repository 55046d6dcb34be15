// Anakin's operators on sequences, which are [rows, width, 1, 1] with one level of offsets.
#include "operators/anakin/layer.h"

namespace oarlock {
namespace anakin {
namespace {

Operand sequence_rows(const Op& op) { return with_lod(to_matrix(op.input("x"), 1), {op.offsets("x")}); }

Operand embedding(const Op& op) {
  const Value table = reshape(op.input("weight_1"), {op.dim("word_num"), op.dim("emb_dim")});
  const Value ids = cast(flatten(op.input("x")), DType::kInt64);
  const Value is_padding = equal(ids, op.integer("padding_idx", -1));
  const Value rows = where(unsqueeze(is_padding, 1), 0, gather(table, where(is_padding, 0, ids)));
  return with_lod(with_rank(rows), op.lod("x"));
}

Value sequence_pool(const Op& op) {
  const Operand pooled = call_fluid({.type = "sequence_pool",
                                     .inputs = {{"X", op.operand("x")}},
                                     .attributes = {{"pooltype", texts(op, "pooltype")}}})[0];
  return pooled.value;
}

Value sequence_conv(const Op& op) {
  if (op.flag("padding_trainable")) unsupported("padding_trainable must be false");
  const Operand x = sequence_rows(op);
  const Value filter = reshape(op.input("weight_1"), {op.dim("context_length") * x.value.dim(1).pin(), -1});
  const Operand y =
      call_fluid({.type = "sequence_conv",
                  .inputs = {{"X", x}, {"Filter", filter}},
                  .attributes = {{"contextLength", integer_attribute(op.integer("context_length"))},
                                 {"contextStart", integer_attribute(op.integer("context_start"))},
                                 {"contextStride", integer_attribute(op.integer("context_stride", 1))}}})[0];
  return with_rank(add_bias(op, y.value));
}

Value crf_decoding(const Op& op) {
  const Operand scores = sequence_rows(op);
  const Value transitions = reshape(op.input("weight_1"), {-1, scores.value.dim(1).pin()});
  const Operand path = call_fluid({.type = "crf_decoding",
                                   .inputs = {{"Emission", scores}, {"Transition", transitions}},
                                   .outputs = {"ViterbiPath"}})[0];
  return with_rank(cast(path.value, DType::kFloat32));
}

Cell::Activation activation_of(const Op& op, std::string_view name) {
  constexpr std::array kActivations{Cell::kSigmoid, Cell::kTanh, Cell::kRelu, Cell::kIdentity};
  const int choice = op.choice(name, {"sigmoid", "tanh", "relu", "identity", "sigmoid_fluid", "tanh_fluid",
                                      "relu_fluid", "identity_fluid"});
  return kActivations[choice % kActivations.size()];
}

// Puts the equal blocks of the last axis in that order.
Value reorder_gates(const Value& x, const Axes& order) {
  const Values blocks = split_evenly(x, -1, std::ssize(order));
  Values reordered;
  for (const int64_t block : order) reordered.push_back(blocks[block]);
  return concat(reordered, -1);
}

// Each sequence starts from a state of zeros.
Value run_sequences(const Op& op, RecurrentInputs inputs, Cell cell) {
  const Value offsets = op.offsets("x");
  inputs.starts = slice(offsets, 0, 0, -1);
  inputs.lengths = slice(offsets, 0, 1, offsets.dim(0)) - inputs.starts;
  cell.reverse = op.flag("is_reverse");
  return with_rank(recurrent(inputs, cell).hidden);
}

// weight_1 is [D + H, 4H], with the gates input, forget, candidate, output. weight_2 is their biases, and
// then any peepholes.
Value lstm(const Op& op) {
  if (op.integer("num_layers", 1) != 1 || op.integer("num_direction", 1) != 1) {
    unsupported("num_layers and num_direction must be 1");
  }
  op.choice("input_activation", {"null"});
  const bool has_peepholes = op.flag("use_peepholes");
  const Value x = to_matrix(op.input("x"), 1);
  const Value vectors = reshape(op.input("weight_2"), {has_peepholes ? 7 : 4, -1});
  const Dim width = x.dim(1).pin(), hidden = vectors.dim(1);

  const Axes order{2, 0, 1, 3};
  const Value weight = reorder_gates(reshape(op.input("weight_1"), {width + hidden, hidden * 4}), order);
  const Value bias = reorder_gates(flatten(narrow(vectors, 0, 0, 4)), order);
  return run_sequences(op,
                       {.projected = matmul(x, narrow(weight, 0, 0, width)) + bias,
                        .weight = narrow(weight, 0, width, hidden),
                        .extra = has_peepholes ? narrow(vectors, 0, 4, 3) : Value()},
                       {.kind = Cell::kLstm,
                        .gate = activation_of(op, "gate_activation"),
                        .candidate = activation_of(op, "candidate_activation"),
                        .cell = activation_of(op, "cell_activation")});
}

// weight_1 is three matrices end to end: the input's [D, 3H], with the gates candidate, reset, update; the
// state's [H, H] for the candidate; and its [H, 2H] for the other two.
Value gru(const Op& op) {
  op.choice("gru_formula", {"gru_origin"});
  const Value x = to_matrix(op.input("x"), 1);
  const Value bias = weight_vector(op, "weight_2");
  const Dim width = x.dim(1).pin(), hidden = bias.size() / 3;
  const Values parts =
      split(weight_vector(op, "weight_1"), 0, {width * hidden * 3, hidden * hidden, hidden * hidden * 2});
  const Value input_weight = reshape(parts[0], {width, hidden * 3});
  const Value state_weight =
      concat({reshape(parts[1], {hidden, hidden}), reshape(parts[2], {hidden, hidden * 2})}, 1);

  const Axes order{2, 1, 0};
  return run_sequences(
      op,
      {.projected = matmul(x, reorder_gates(input_weight, order)) + reorder_gates(bias, order),
       .weight = reorder_gates(state_weight, order)},
      {.kind = Cell::kGru,
       .gate = activation_of(op, "gate_activation"),
       .candidate = activation_of(op, "activation")});
}

}  // namespace
}  // namespace anakin

void add_anakin_sequence_operators(OperatorTable& table) {
  using namespace anakin;
  table.add("anakin:Embedding", kSignature, embedding);
  table.add("anakin:SequencePool", kSignature, sequence_pool);
  table.add("anakin:SequenceConv", kSignature, sequence_conv);
  table.add("anakin:CrfDecoding", kSignature, crf_decoding);
  table.add("anakin:LSTM,Lstm", kSignature, lstm);
  table.add("anakin:Gru", kSignature, gru);
}

}  // namespace oarlock
