// What Fluid's DynamicRNN and IfElse use to take batches of sequences apart and put them together again.
//
// A rank table lists the sequences of one LoD level, longest first, so that those still running at any step
// are the first ones. Here it is an int64 tensor of (sequence, length) rows, with the levels above as its
// LoD.
#include <numeric>

#include "base/blocks.h"
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

class RankTable {
 public:
  explicit RankTable(const Op& op) : table_(op.lod_tensor("rank_table")) {
    require(table_.tensor.rank() == 2 && table_.tensor.dim(1) == 2, "{} is not a rank table", table_.tensor);
    rows_ = table_.tensor.data<int64_t>();
    for (int64_t rank = 0; rank < size(); ++rank) {
      const bool sorted = length(rank) >= 0 && (rank == 0 || length(rank) <= length(rank - 1));
      require(sorted && sequence(rank) >= 0 && sequence(rank) < size(), "row {} of the rank table is wrong",
              rank);
    }
  }

  int64_t size() const { return table_.tensor.dim(0); }
  int64_t sequence(int64_t rank) const { return rows_[2 * rank]; }
  int64_t length(int64_t rank) const { return rows_[2 * rank + 1]; }
  int64_t longest() const { return size() == 0 ? 0 : length(0); }
  const Lod& outer_levels() const { return table_.lod; }

  int64_t running_at(int64_t step) const {
    int64_t count = 0;
    while (count < size() && length(count) > step) ++count;
    return count;
  }

 private:
  LodTensor table_;
  const int64_t* rows_;
};

LodTensor lod_rank_table(const Op& op) {
  Lod lod = sequences_of(op, "x").lod;
  const int64_t level = op.integer("level", 0);
  require(level >= 0 && level < std::ssize(lod), "a LoD of {} levels has no level {}", lod.size(), level);
  const Shape offsets = lod[level];
  const auto length = [&](int64_t sequence) { return offsets[sequence + 1] - offsets[sequence]; };
  Shape order(offsets.size() - 1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), length);
  Shape rows;
  for (const int64_t sequence : order) rows.insert(rows.end(), {sequence, length(sequence)});
  lod.resize(level);
  return {Tensor::of(rows, {std::ssize(order), 2}), lod};
}

Tensor max_sequence_len(const Op& op) { return Tensor::of<int64_t>({RankTable(op).longest()}); }

// Entry t holds item t of each sequence that has one.
Operand lod_tensor_to_array(const Op& op) {
  const LodTensor x = sequences_of(op, "x");
  const RankTable table(op);
  const size_t level = table.outer_levels().size();
  require(level < x.lod.size() && item_count(x, level) == table.size(),
          "the LoD {} does not have the {} sequences of the rank table", x.lod, table.size());
  // An entry takes memory even if its rows are empty, and then nothing else bounds their number.
  constexpr int64_t kBytesAroundEntry = 256;
  require_room(table.longest(), kBytesAroundEntry);
  auto steps = std::make_shared<TensorArray>();
  for (int64_t step = 0; step < table.longest(); ++step) {
    Splicer items(x.tensor, x.lod.size() - level - 1);
    for (int64_t rank = 0, running = table.running_at(step); rank < running; ++rank) {
      const int64_t item = x.lod[level][table.sequence(rank)] + step;
      require(item < x.lod[level][table.sequence(rank) + 1],
              "sequence {} is shorter than the {} of the rank table", table.sequence(rank),
              table.length(rank));
      items.append(x, level + 1, item, item + 1);
    }
    steps->push_back(items.finish());
  }
  return steps;
}

LodTensor array_to_lod_tensor(const Op& op) {
  const auto steps = op.array("x");
  const RankTable table(op);
  require(!steps->empty() && std::ssize(*steps) >= table.longest(),
          "an array of {} steps cannot fill sequences of {}", steps->size(), table.longest());
  Shape ranks(table.size());
  for (int64_t rank = 0; rank < table.size(); ++rank) ranks[table.sequence(rank)] = rank;
  Splicer items(steps->front().tensor, steps->front().lod.size());
  Lod levels = table.outer_levels();
  Shape& offsets = levels.emplace_back(1, 0);
  for (const int64_t rank : ranks) {
    for (int64_t step = 0; step < table.length(rank); ++step) items.append((*steps)[step], 0, rank, rank + 1);
    offsets.push_back(offsets.back() + table.length(rank));
  }
  LodTensor result = items.finish();
  result.lod.insert(result.lod.begin(), levels.begin(), levels.end());
  return result;
}

// The state of the sequences that are still running at step i.
LodTensor shrink_rnn_memory(const Op& op) {
  LodTensor x = op.lod_tensor("x");
  const int64_t running = RankTable(op).running_at(op.tensor("i").item<int64_t>());
  if (item_count(x, 0) < running) x.lod.clear();
  if (item_count(x, 0) == running) return x;
  Splicer items(x.tensor, x.lod.size());
  items.append(x, 0, 0, running);
  return items.finish();
}

LodTensor reorder_lod_tensor_by_rank(const Op& op) {
  const LodTensor x = op.lod_tensor("x");
  const RankTable table(op);
  Splicer items(x.tensor, x.lod.size());
  for (int64_t rank = 0; rank < table.size(); ++rank)
    items.append(x, 0, table.sequence(rank), table.sequence(rank) + 1);
  return items.finish();
}

Shape mask_of(const Op& op) { return op.tensor("mask").converted(DType::kBool).to_vector<int64_t>(); }

size_t level_of(const Op& op, const Lod& lod) {
  const int64_t level = op.integer("level", 0);
  require(level >= 0 && level <= std::ssize(lod), "a LoD of {} levels has no level {}", lod.size(), level);
  return level;
}

Results split_lod_tensor(const Op& op) {
  const LodTensor x = op.lod_tensor("x");
  const Shape mask = mask_of(op);
  const size_t level = level_of(op, x.lod);
  std::vector<Splicer> sides(2, Splicer(x.tensor, x.lod.size() - level));
  for (int64_t i = 0; i < std::ssize(mask); ++i) sides[mask[i]].append(x, level, i, i + 1);
  return {sides[1].finish(), sides[0].finish()};
}

// A side that the mask never chooses may have no value, since its branch did not run.
LodTensor merge_lod_tensor(const Op& op) {
  const std::array sides{lod_tensor_of(op.operand("in_false")), lod_tensor_of(op.operand("in_true"))};
  const Shape mask = mask_of(op);
  const LodTensor& model = sides[mask.empty() ? 0 : mask[0]];
  require(model.tensor.defined(), "neither branch has given a value");
  Splicer items(model.tensor, model.lod.size());
  std::array<int64_t, 2> taken{};
  for (const int64_t side : mask) {
    const int64_t item = taken[side]++;
    items.append(sides[side], 0, item, item + 1);
  }
  LodTensor result = items.finish();
  Lod outer_levels = lod_tensor_of(op.operand("x")).lod;
  outer_levels.resize(level_of(op, outer_levels));
  result.lod.insert(result.lod.begin(), outer_levels.begin(), outer_levels.end());
  return result;
}

}  // namespace

void add_rank_table_operators(OperatorTable& table) {
  constexpr Evaluation kEager = Evaluation::kEager;
  table.add("lod_rank_table>", "x -> out", lod_rank_table, kEager);
  table.add("max_sequence_len>", "-> out", max_sequence_len, kEager);
  table.add("lod_tensor_to_array>", "x rank_table -> out", lod_tensor_to_array, kEager);
  table.add("array_to_lod_tensor>", "x rank_table -> out", array_to_lod_tensor, kEager);
  table.add("shrink_rnn_memory>", "x i rank_table -> out", shrink_rnn_memory, kEager);
  table.add("reorder_lod_tensor_by_rank>", "x rank_table -> out", reorder_lod_tensor_by_rank, kEager);
  table.add("split_lod_tensor>", "x mask -> out_true out_false", split_lod_tensor, kEager);
  table.add("merge_lod_tensor,merge_lod_tensor_infer>", "x mask in_true in_false -> out", merge_lod_tensor,
            kEager);
}

}  // namespace oarlock
