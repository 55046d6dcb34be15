// Operators that put elements or rows into groups: by equality, by bin, by segment or along a graph's edges.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "operators/math/common.h"

namespace oarlock {
namespace {

// ---- Equal elements

enum class Grouping : uint8_t { kSorted, kFirstSeen, kConsecutive };

struct Groups {
  std::vector<int64_t> firsts, counts;  // For each group.
  std::vector<int64_t> group_of;        // For each row.
};

// The same groups in another order.
Groups rearranged(Groups groups, const std::vector<int64_t>& order) {
  Groups result{{}, {}, std::move(groups.group_of)};
  std::vector<int64_t> places(order.size());
  for (const int64_t group : order) {
    places[group] = std::ssize(result.firsts);
    result.firsts.push_back(groups.firsts[group]);
    result.counts.push_back(groups.counts[group]);
  }
  for (int64_t& group : result.group_of) group = places[group];
  return result;
}

template <class T>
Groups group_rows(const std::vector<T>& values, int64_t rows, int64_t width, Grouping grouping) {
  const auto row = [&](int64_t i) { return std::span(values.data() + i * width, width); };
  const auto equal = [&](int64_t a, int64_t b) { return std::ranges::equal(row(a), row(b)); };
  const auto hash = [&](int64_t i) {
    size_t mixed = 0;
    for (const T value : row(i)) mixed = mixed * 0x9e3779b97f4a7c15 + std::hash<T>()(value);
    return mixed;
  };
  std::unordered_map<int64_t, int64_t, decltype(hash), decltype(equal)> seen(0, hash, equal);
  Groups groups;
  for (int64_t i = 0; i < rows; ++i) {
    int64_t group = std::ssize(groups.firsts);
    if (grouping == Grouping::kConsecutive) {
      if (i > 0 && equal(i - 1, i)) --group;
    } else if (equal(i, i)) {  // A row with a NaN is a group of its own.
      group = seen.try_emplace(i, group).first->second;
    }
    if (group == std::ssize(groups.firsts)) {
      groups.firsts.push_back(i);
      groups.counts.push_back(0);
    }
    ++groups.counts[group];
    groups.group_of.push_back(group);
  }
  if (grouping != Grouping::kSorted) return groups;
  std::vector<int64_t> order(groups.firsts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(row(groups.firsts[a]), row(groups.firsts[b]),
                                                [](T x, T y) { return math::sorts_before(x, y); });
  });
  return rearranged(std::move(groups), order);
}

struct Unique {
  Value values, firsts, inverse, counts;
};

// Of the slices along the attribute `axis`, or of all elements if it is empty.
Unique find_unique(const Op& op, Grouping grouping) {
  const Axes axes = grouping == Grouping::kFirstSeen ? Axes() : op.integers("axis", {});
  require(axes.size() <= 1, "axis={} lists more than one axis", axes);
  const Value x = axes.empty() ? flatten(op.input("x")) : math::at_least_1d(op.input("x"));
  const int64_t axis = axes.empty() ? 0 : axes.front();
  require(x.size() > 0 || x.dim(axis) == 0, "the slices of {} along axis {} are empty", x, axis);
  const Tensor rows = tensor_of(to_matrix(swap_axes(x, 0, axis), 1));
  const Groups groups = math::visit_ordered(
      rows, [&](const auto& values) { return group_rows(values, rows.dim(0), rows.dim(1), grouping); });
  const auto indices = [&](const std::vector<int64_t>& list) {
    return constant(Tensor::of(list).converted(math::index_type(op)));
  };
  const Value firsts = indices(groups.firsts);
  return {gather(x, firsts, axis), firsts, indices(groups.group_of), indices(groups.counts)};
}

Results unique(const Op& op) {
  const bool sorted = op.is_pir() || op.flag("is_sorted");
  const Unique found = find_unique(op, sorted ? Grouping::kSorted : Grouping::kFirstSeen);
  return {found.values, found.firsts, found.inverse, found.counts};
}

Results unique_consecutive(const Op& op) {
  const Unique found = find_unique(op, Grouping::kConsecutive);
  return {found.values, found.inverse, found.counts};
}

// ---- Bins

Value add_into_bins(Dim bins, const Value& indices, const Value& weights) {
  return scatter(zeros({bins}, weights.dtype()), flatten(indices), flatten(weights), Combine::kSum);
}

// One more than the largest id.
Dim id_limit(const Value& ids) {
  require(is_integer(ids.dtype()), "the ids must be integers, not {}", ids);
  if (ids.size() == 0) return 0;
  return std::max<int64_t>(
      0, checked_add(tensor_of(reduce(ids, Combine::kMax, all_axes(ids))).item<int64_t>(), 1));
}

Value bincount(const Op& op) {
  const Value x = op.input("x");
  const Dim bins = max(id_limit(x), op.dim("minlength", 0));
  if (!op.has_input("weights")) return add_into_bins(bins, x, scalar(1, DType::kInt64));
  const Value weights = op.input("weights");
  math::require_same_shape(x, weights);
  return add_into_bins(bins, x, is_float(weights.dtype()) ? weights : cast(weights, DType::kFloat64));
}

// Equal bounds stand for those of the data, and if those are equal too, for one more on each side.
Value histogram(const Op& op) {
  const Value input = flatten(op.input("x"));
  const Value x = is_float(input.dtype()) ? input : cast(input, DType::kInt64);
  const int64_t bins = op.integer("bins", 100);
  const double given_low = op.number("min", 0);
  const double given_high = op.number("max", 0);
  require(bins >= 1, "bins={}, but there must be at least one", bins);
  require(given_low <= given_high, "min={} is above max={}", given_low, given_high);
  const bool given = given_low != given_high;
  Value low = given ? scalar(given_low, x.dtype()) : reduce(x, Combine::kMin, {0});
  Value high = given ? scalar(given_high, x.dtype()) : reduce(x, Combine::kMax, {0});
  const Value margin = cast(equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;

  const Value bin = clamp(cast((x - low) * bins / (high - low), DType::kInt64), 0, bins - 1);
  const Value weight =
      op.has_input("weight") ? cast(flatten(op.input("weight")), DType::kFloat32) : scalar(1, DType::kInt64);
  Value counts = add_into_bins(bins, bin, where((x >= low) & (x <= high), weight, 0));
  if (!op.flag("density")) return counts;
  return math::as_float(counts) * bins / cast(high - low, DType::kFloat32) / math::sum_all(counts);
}

// ---- Rows

// Combines the rows that have the same id, as the attribute says, and counts them. A group without rows is
// zero.
Results pool_rows(const Op& op, std::string_view attribute, const Value& rows, const Value& ids, Dim groups) {
  constexpr std::array kCombines{Combine::kSum, Combine::kMean, Combine::kMax, Combine::kMin};
  const Combine combine = kCombines[op.choice(attribute, {"SUM", "MEAN", "MAX", "MIN"})];
  require(ids.size() == rows.dim(0), "there are {} ids for the rows of {}", ids.size(), rows);
  const Value targets = flatten(ids);
  const Value counts = add_into_bins(groups, targets, scalar(1, DType::kInt32));
  Dims shape = rows.shape();
  shape[0] = groups;
  const Value empty = zeros(shape, rows.dtype());
  if (combine == Combine::kMax || combine == Combine::kMin) {
    return {scatter(scatter(empty, targets, rows, Combine::kReplace), targets, rows, combine), counts};
  }
  const Value sums = scatter(empty, targets, rows, Combine::kSum);
  return {combine == Combine::kSum ? sums : sums / place_at(maximum(counts, 1), 0, sums.rank()), counts};
}

Result segment_pool(const Op& op) {
  const Value ids = op.input("segment_ids");
  return pool_rows(op, "pooltype", op.input("x"), ids, id_limit(ids)).outputs.front();
}

Value rows_at(const Op& op, std::string_view features, std::string_view nodes) {
  return gather(op.input(features), flatten(op.input(nodes)));
}

// Both have a row for each edge, and the axes after the first broadcast.
Value message(const Op& op, Value a, Value b) {
  require(a.dim(0) == b.dim(0), "{} and {} must both have a row for each edge", a, b);
  while (a.rank() < b.rank()) a = unsqueeze(a, 1);
  while (b.rank() < a.rank()) b = unsqueeze(b, 1);
  return op.choice("message_op", {"ADD", "MUL"}) == 0 ? a + b : a * b;
}

Results receive(const Op& op, const Value& messages) {
  const Dim given = op.dim("out_size", 0);
  return pool_rows(op, "reduce_op", messages, op.input("dst_index"),
                   given > 0 ? given : op.input("x").dim(0));
}

}  // namespace

void add_grouping_operators(OperatorTable& table) {
  table.add("unique,unique_with_counts>unique", "x -> out indices inverse|Index counts|Count", unique,
            Evaluation::kEager);
  table.add("unique_consecutive", "x -> out index counts", unique_consecutive, Evaluation::kEager);
  table.add("bincount", "x weights minlength -> out", bincount, Evaluation::kEager);
  table.add("histogram", "x weight -> out", histogram);
  table.add("segment_pool", "x segment_ids -> out", segment_pool, Evaluation::kEager);
  table.add("graph_send_recv>send_u_recv",
            "x src_index dst_index out_size ; reduce_op|pool_type -> out dst_count",
            [](const Op& op) { return receive(op, rows_at(op, "x", "src_index")); });
  table.add(
      "graph_send_ue_recv>send_ue_recv", "x y src_index dst_index out_size -> out dst_count",
      [](const Op& op) { return receive(op, message(op, rows_at(op, "x", "src_index"), op.input("y"))); });
  table.add("graph_send_uv>send_uv", "x y src_index dst_index -> out", [](const Op& op) {
    return message(op, rows_at(op, "x", "src_index"), rows_at(op, "y", "dst_index"));
  });
}

}  // namespace oarlock
