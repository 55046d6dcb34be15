// The parts of a transformer that Paddle's optimiser makes into single operators.
#include "operators/fused/epilogue.h"
#include "operators/sequences/layers.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// Over the axes from `first_axis` on, with the inputs `scale` and `shift`.
Value normalized(const Op& op, const Value& x, int64_t first_axis) {
  const auto parameter = [&](std::string_view name) {
    return op.has_input(name) ? flatten(op.input(name)) : Value();
  };
  return reshape(layer_norm(flatten(x, first_axis, -1), parameter("scale"), parameter("shift"),
                            op.number("epsilon", 1e-5)),
                 x.shape());
}

// Paddle's kernel takes the last axis, whatever begin_norm_axis says.
Value skip_layernorm(const Op& op) { return normalized(op, op.input("x") + op.input("y"), -1); }

Value fused_fc_elementwise_layernorm(const Op& op) {
  const Value product = fully_connected(op, op.input("w"), op.integer("x_num_col_dims", 1));
  return normalized(op, named_activation(op.text("activation_type"), product) + op.input("y"),
                    op.integer("begin_norm_axis", 1));
}

// Without a gain or a shift, nothing is normalised.
Results fused_bias_residual_layernorm(const Op& op) {
  if (op.number("quant_scale", -1) > 0)
    unsupported("its result cannot be quantised; quant_scale must not be positive");
  Value total = add_bias(op, op.input("x"));
  if (op.has_input("residual")) total = total + op.input("residual") * op.number("residual_alpha", 1);
  const bool normalizes = op.has_input("scale") || op.has_input("shift");
  return {normalizes ? normalized(op, total, op.integer("begin_norm_axis")) : total, total};
}

// Ids are [batch,steps], or [batch,steps,1].
Value fused_embedding_eltwise_layernorm(const Op& op) {
  const Values ids = op.inputs("ids");
  const Values tables = op.inputs("embs");
  require(!ids.empty() && ids.size() == tables.size(), "there are {} inputs of ids and {} tables", ids.size(),
          tables.size());
  Value total;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Value rows = embed(op, tables[i], ids[i].rank() == 3 ? squeeze(ids[i], 2) : ids[i]);
    total = total ? total + rows : rows;
  }
  return normalized(op, total, -1);
}

// From queries, keys and values packed as [batch,steps,3,heads,size] to [batch,steps,heads,size].
Value attend(const Op& op, const Value& packed, const Value& mask) {
  require(packed.rank() == 5 && packed.dim(2) == 3, "{} is not [batch,steps,3,heads,size]", packed);
  const auto part = [&](int64_t which) { return swap_axes(pick(packed, 2, which), 1, 2); };
  const Value scores = matmul(part(0), part(1), false, true) * op.number("alpha", 1);
  return swap_axes(matmul(softmax(mask ? scores + mask : scores, -1), part(2)), 1, 2);
}

Value self_dp_attention(const Op& op) { return attend(op, op.input("x"), Value()); }

Value multihead_matmul(const Op& op) {
  if (op.flag("transpose_q") || !op.flag("transpose_k", true) || op.flag("transpose_v")) {
    unsupported("only the keys can be transposed, and they must be");
  }
  const int64_t heads = op.integer("head_number", 1);
  require(heads >= 1, "head_number={} is not positive", heads);
  const Value all = fully_connected(op, to_matrix(op.input("w"), 1), 2);
  const Value packed = reshape(all, {all.dim(0), all.dim(1), 3, heads, all.dim(2) / 3 / heads});
  return flatten(attend(op, packed, op.optional_input("bias_qk")), 2, 3);
}

Value fused_softmax_mask(const Op& op) { return softmax(op.input("x") + op.input("mask"), -1); }

// Each position sees itself and those before it.
Value fused_softmax_mask_upper_triangle(const Op& op) {
  const Value x = op.input("x");
  const Value seen = iota(x.dim(-1)) <= iota_along(2, 0, x.dim(-2));
  return where(seen, softmax(where(seen, x, std::numeric_limits<float>::lowest()), -1), 0);
}

}  // namespace

void add_fused_transformer_operators(OperatorTable& table) {
  table.add("skip_layernorm", "x y scale shift|Bias -> out", skip_layernorm);
  table.add("fused_fc_elementwise_layernorm", "input|X w y bias|Bias0 scale shift|Bias1 -> out",
            fused_fc_elementwise_layernorm);
  table.add("fused_embedding_eltwise_layernorm", "ids embs shift|Bias scale -> out",
            fused_embedding_eltwise_layernorm);
  table.add("fused_bias_residual_layernorm",
            "x bias residual scale|norm_weight shift|norm_bias -> out residual_out",
            fused_bias_residual_layernorm);
  table.add("self_dp_attention", "x -> out", self_dp_attention);
  table.add("multihead_matmul", "input w bias bias_qk -> out", multihead_matmul);
  table.add("fused_softmax_mask", "x mask -> out", fused_softmax_mask);
  table.add("fused_softmax_mask_upper_triangle", "x -> out", fused_softmax_mask_upper_triangle);
}

}  // namespace oarlock
