// From ids and positions to features.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "operators/sequences/layers.h"
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// A table of halves stays as it is stored: only the rows that are read become float32.
Value stored_table(const Op& op) {
  const Value table = op.operand("weight").value;
  return table ? table : op.input("weight");
}

Operand lookup_table(const Op& op) {
  return with_lod(embed(op, stored_table(op), column_of_ids(op)), op.lod("ids"));
}

Value embedding(const Op& op) { return embed(op, stored_table(op), op.input("ids")); }

Value cvm(const Op& op) {
  const Value x = op.input("x");
  return op.flag("use_cvm", true) ? click_features(x) : narrow(x, 1, 2, x.dim(1) - 2);
}

// A node's row of the tree is: item (0 unless it is a leaf), layer, parent, children. Node 0 is no node.
Results tdm_child(const Op& op) {
  constexpr int64_t kFirstChild = 3;
  const Value nodes = op.input("x");
  const Value tree = op.input("tree_info");
  require(tree.rank() == 2, "the tree {} is not a matrix", tree);
  const Value listed = narrow(gather(tree, nodes), -1, kFirstChild, op.integer("child_nums", 1));
  const Value fertile = not_equal(unsqueeze(nodes, -1), 0) & not_equal(narrow(listed, -1, 0, 1), 0);
  const Value children = where(fertile, listed, 0);
  const Value leaves = fertile & not_equal(gather(pick(tree, 1, 0), children), 0);
  const DType dtype = op.dtype("dtype").value_or(DType::kInt32);
  return {cast(children, dtype), cast(leaves, dtype)};
}

// XXH64 of each row's bytes, with the seeds 0 to num_hash - 1.
Value hash(const Op& op) {
  const Value x = op.input("x");
  const int64_t seeds = op.integer("num_hash", 1);
  const int64_t modulus = op.integer("mod_by", 100000);
  require(x.rank() == 2 && is_integer(x.dtype()), "the input {} is not a matrix of integers", x);
  require(seeds >= 1 && modulus >= 1, "num_hash={} and mod_by={} must be positive", seeds, modulus);
  const auto hash_rows = [=](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const int64_t row_size = inputs[0].dim(1) * size_of(inputs[0].dtype());
    const std::span<int64_t> hashes = outputs[0].elements<int64_t>();
    for (int64_t i = 0; i < std::ssize(hashes); ++i) {
      hashes[i] = static_cast<int64_t>(XXH64(inputs[0].bytes() + i / seeds * row_size, row_size, i % seeds) %
                                       modulus);
    }
  };
  return cast(host("hash", {x}, TensorType{DType::kInt64, {x.dim(0), seeds, 1}}, hash_rows), x.dtype());
}

// The sines, then the cosines, of each position over wavelengths that grow from 1 to 10000.
Value add_position_encoding(const Op& op) {
  constexpr double kLongestWave = 10000;
  const Value x = op.input("x");
  const bool padded = op.lod("x").empty();
  require(x.rank() == (padded ? 3 : 2) && x.dim(-1) % 2 == 0,
          "the input {} must be [batch,steps,size], or [rows,size] with a LoD, and its size even", x);
  Value positions = iota(x.dim(-2));
  if (!padded) {
    const Value offsets = op.offsets("x");
    positions = positions - gather(offsets, owners_of_rows(offsets, x.dim(0)));
  }
  const int64_t half = (x.dim(-1) / 2).pin();
  const Value longest = scalar(kLongestWave, DType::kFloat64);
  const Value waves =
      half > 1 ? pow(longest, iota(half, DType::kFloat64) / (half - 1)) : broadcast_to(longest, {half});
  const Value angles = unsqueeze(cast(positions, DType::kFloat64), 1) / waves;
  const Value encoding = concat({map(ScalarOp::kSin, {angles}), map(ScalarOp::kCos, {angles})}, 1);
  return x * op.number("alpha", 1) + cast(encoding * op.number("beta", 1), x.dtype());
}

}  // namespace

Value embed(const Op& op, const Value& table, const Value& ids) {
  require(table.rank() == 2, "the table {} is not a matrix", table);
  const int64_t padding = op.integer("padding_idx", -1);
  if (padding == -1) return widen(gather(table, ids));
  const Value is_padding = equal(ids, padding);
  const bool has_row = padding >= 0 && padding < table.dim(0);
  return where(unsqueeze(is_padding, -1), 0, widen(gather(table, has_row ? ids : where(is_padding, 0, ids))));
}

Value column_of_ids(const Op& op) {
  const Value ids = op.input("ids");
  require(ids.rank() >= 1 && ids.dim(-1) == 1, "the ids {} must end in an axis of 1, as in [N,1]", ids);
  return squeeze(ids, -1);
}

Value click_features(const Value& x) {
  require(x.rank() == 2 && x.dim(1) >= 2, "the rows of {} do not begin with shows and clicks", x);
  const Values columns = split(x, 1, {1, 1, x.dim(1) - 2});
  const Value shows = log(columns[0] + 1);
  return concat({shows, log(columns[1] + 1) - shows, columns[2]}, 1);
}

void add_embedding_operators(OperatorTable& table) {
  table.add("lookup_table", "weight|W ids -> out", lookup_table);
  table.add("lookup_table_v2>embedding,sparse_weight_embedding", "ids weight|W -> out", embedding);
  table.add("cvm", "x -> out|Y", cvm);
  table.add("tdm_child", "x tree_info -> child leaf_mask", tdm_child);
  table.add("hash", "x -> out", hash);
  table.add("add_position_encoding", "x -> out", add_position_encoding);
}

}  // namespace oarlock
