// The sequence operators that Paddle's optimiser makes of several.
#include "operators/sequences/layers.h"
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

Value project(const Op& op) { return matmul(to_matrix(op.input("x"), 1), op.input("weight_x")); }

Results fusion_lstm(const Op& op) {
  const LstmBias bias = lstm_bias(op, op.input("weight").dim(0));
  return lod_lstm(op, "x", project(op) + bias.gates, bias.peepholes);
}

Results fusion_gru(const Op& op) {
  return {Value(), Value(), Value(), Value(), lod_gru(op, "x", add_bias(op, project(op)))};
}

// The table holds the projected embeddings, with the gates' bias already added.
Results fused_embedding_fc_lstm(const Op& op) {
  const Value peepholes =
      op.flag("use_peepholes", true) ? lstm_bias(op, op.input("weight").dim(0)).peepholes : Value();
  return lod_lstm(op, "ids", embed(op, op.input("embeddings"), column_of_ids(op)), peepholes);
}

Operand fused_embedding_seq_pool(const Op& op) {
  op.choice("combiner", {"sum"});
  const Value rows = to_matrix(embed(op, op.input("w"), op.input("ids")), 1);
  return with_lod(pool_sequences(rows, op.offsets("ids"), Pooling::kSum), {});
}

Value fusion_seqconv_eltadd_relu(const Op& op) { return relu(add_bias(op, convolve_sequences(op))); }

// The first input has sequences, and each of the others one row for each sequence.
Value fusion_seqexpand_concat_fc(const Op& op) {
  const Values inputs = op.inputs("x");
  require(inputs.size() >= 2, "there must be at least two inputs, not {}", inputs.size());
  const Value offsets = offsets_of(op.operands("x")[0], "x");
  const Value shared = concat({inputs.begin() + 1, inputs.end()}, 1);
  require(shared.dim(0) == sequence_count(offsets), "{} does not have a row for each of {} sequences", shared,
          sequence_count(offsets));
  const Values weights = split(op.input("fc_weight"), 0, {inputs[0].dim(1), shared.dim(1)});
  const Value total = add_bias(op, matmul(inputs[0], weights[0]), "fc_bias") +
                      gather(matmul(shared, weights[1]), owners_of_rows(offsets, inputs[0].dim(0)));
  return activate(activation_of(op, "fc_activation", Cell::kIdentity), total);
}

Operand pool_and_concat(const Op& op, bool has_clicks) {
  if (op.integer("axis", 1) != 1) unsupported("the pooled rows can only be joined along axis 1");
  if (has_clicks && !op.flag("use_cvm", true)) unsupported("use_cvm must be true, as in Paddle");
  const Pooling pooling = op.has("pooltype") ? pooling_of(op) : Pooling::kSum;
  const Values offsets = offsets_of_each(op, "x");
  Values parts = op.inputs("x");
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = pool_sequences(parts[i], offsets[i], pooling);
    if (has_clicks) parts[i] = click_features(parts[i]);
  }
  return with_lod(concat(parts, 1), {iota(offsets[0].size())});
}

}  // namespace

void add_fused_sequences_operators(OperatorTable& table) {
  table.add("fusion_lstm", "x weight_x weight|WeightH bias h0 c0 -> hidden cell", fusion_lstm);
  table.add("fusion_gru",
            "x h0 weight_x weight|WeightH bias -> reordered_h0 xx batched_input batched_out hidden",
            fusion_gru);
  table.add("fused_embedding_fc_lstm", "ids embeddings weight|WeightH bias h0 c0 -> hidden cell",
            fused_embedding_fc_lstm);
  table.add("fused_embedding_seq_pool>", "w ids -> out", fused_embedding_seq_pool);
  table.add("fusion_seqconv_eltadd_relu", "x filter bias -> out", fusion_seqconv_eltadd_relu);
  table.add("fusion_seqexpand_concat_fc", "x fc_weight fc_bias -> out", fusion_seqexpand_concat_fc);
  table.add("fusion_seqpool_concat", "x -> out", [](const Op& op) { return pool_and_concat(op, false); });
  table.add("fusion_seqpool_cvm_concat", "x -> out", [](const Op& op) { return pool_and_concat(op, true); });
}

}  // namespace oarlock
