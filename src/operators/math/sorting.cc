// Operators that pick elements by their order.
#include <algorithm>
#include <cmath>

#include "operators/shapes/common.h"

namespace oarlock {
namespace {

Value arg_extreme(const Op& op, bool largest) {
  const Value x = op.input("x");
  const bool keep_dims = op.flag("keepdims");
  Value index;
  if (op.flag("flatten") || x.rank() == 0) {
    index = reshape(arg_reduce(flatten(x), 0, largest), Dims(keep_dims ? x.rank() : 0, 1));
  } else {
    index = arg_reduce(x, op.integer("axis", 0), largest, keep_dims);
  }
  return math::scalar_as_declared(op, cast(index, op.dtype("dtype").value_or(DType::kInt64)));
}

// The results of an operator that was given at_least_1d(x).
Results with_rank_of(const Value& x, const Sorted& sorted) {
  if (x.rank() > 0) return {sorted.values, sorted.indices};
  return {reshape(sorted.values, {}), reshape(sorted.indices, {})};
}

Results largest_k(const Op& op) {
  const Value x = op.input("x");
  return with_rank_of(
      x, top_k(math::at_least_1d(x), op.integer("axis", -1), op.dim("k", 1), op.flag("largest", true)));
}

Results argsort(const Op& op) {
  const Value x = math::at_least_1d(op.input("x"));
  const int64_t axis = op.integer("axis", -1);
  return with_rank_of(op.input("x"), top_k(x, axis, x.dim(axis), op.flag("descending")));
}

Results kth_value(const Op& op) {
  const Value x = math::at_least_1d(op.input("x"));
  const int64_t axis = op.integer("axis", -1);
  const int64_t k = op.integer("k", 1);
  require(k >= 1, "k = {}, but the smallest element is number 1", k);
  const Sorted smallest = top_k(x, axis, k, false);
  const auto last = [&](const Value& all) {
    return op.flag("keepdim") ? narrow(all, axis, k - 1, 1) : pick(all, axis, k - 1);
  };
  return with_rank_of(op.input("x"), {last(smallest.values), last(smallest.indices)});
}

// A tensor as a matrix, with a row for each result of reducing some axes.
struct Lines {
  Value matrix;
  Dims result_shape;

  // The element of each row at a position.
  Value at(const Value& positions) const {
    const Value starts = iota(matrix.dim(0)) * matrix.dim(1);
    return reshape(gather(flatten(matrix), starts + positions), result_shape);
  }
};

// No axes means all of them.
Lines lines_along(const Value& x, const Axes& axes, bool keep_dims) {
  if (x.rank() == 0) return {reshape(x, {1, 1}), {}};
  const Axes reduced = axes.empty() ? all_axes(x) : axes;
  Axes order;
  for (const int64_t axis : all_axes(x)) {
    if (std::ranges::none_of(reduced, [&](int64_t each) { return x.axis(each) == axis; }))
      order.push_back(axis);
  }
  const int64_t kept = std::ssize(order);
  for (const int64_t axis : reduced) order.push_back(x.axis(axis));
  return {to_matrix(transpose(x, order), kept), sum(x, reduced, keep_dims).shape()};
}

template <class T>
using Line = std::vector<std::pair<T, int64_t>>;

// [rows, count]: what `choose(line, positions)` writes for each row, given as elements with their positions.
template <class Choose>
Value choose_in_rows(std::string name, const Value& matrix, int64_t count, Choose choose) {
  require(matrix.dim(1) > 0, "there are no elements to choose from");
  const auto run = [=](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    math::visit_ordered(inputs[0], [&]<class T>(const std::vector<T>& values) {
      const int64_t width = inputs[0].dim(1);
      Line<T> line;
      for (int64_t row = 0; row < inputs[0].dim(0); ++row) {
        line.resize(width);
        for (int64_t i = 0; i < width; ++i) line[i] = {values[row * width + i], i};
        choose(line, outputs[0].data<int64_t>() + row * count);
      }
    });
  };
  return host(std::move(name), {matrix}, TensorType{DType::kInt64, {matrix.dim(0), count}}, run);
}

// Of equally frequent elements, the smallest.
Results mode(const Op& op) {
  const auto choose = [](auto& line, int64_t* position) {
    std::sort(line.begin(), line.end(),
              [](const auto& a, const auto& b) { return math::sorts_before(a.first, b.first); });
    size_t longest = 0;
    for (size_t start = 0, end = 1; end <= line.size(); ++end) {
      if (end < line.size() && line[end].first == line[start].first) continue;
      if (end - start > longest) *position = line[end - 1].second;
      longest = std::max(longest, end - start);
      start = end;
    }
  };
  const Lines lines = lines_along(op.input("x"), {op.integer("axis", -1)}, op.flag("keepdim"));
  const Value positions = flatten(choose_in_rows("mode", lines.matrix, 1, choose));
  return {lines.at(positions), reshape(positions, lines.result_shape)};
}

// Writes the positions of the lower and the upper middle element. A NaN is either skipped or the answer, and
// a line that holds nothing else gives -1.
template <class T>
void find_middle(Line<T>& line, bool skip_nan, int64_t* positions) {
  const auto holds_nan = [](const auto& entry) { return std::isnan(entry.first); };
  if (const auto nan = std::ranges::find_if(line, holds_nan); nan != line.end()) {
    std::fill_n(positions, 2, skip_nan ? -1 : nan->second);
    std::erase_if(line, holds_nan);
    if (!skip_nan || line.empty()) return;
  }
  const auto upper = line.begin() + line.size() / 2;
  std::nth_element(line.begin(), upper, line.end());
  positions[0] = (line.size() % 2 == 1 ? upper : std::max_element(line.begin(), upper))->second;
  positions[1] = upper->second;
}

Results median(const Op& op, bool skip_nan) {
  const Value x = op.input("x");
  Lines lines = lines_along(x, op.integers("axis", {}), op.flag("keepdim", true));
  if (lines.matrix.dim(1) == 0) lines.matrix = full({lines.matrix.dim(0), 1}, NAN, x.dtype());
  const Value middle = choose_in_rows("median", lines.matrix, 2, [skip_nan](auto& line, int64_t* positions) {
    find_middle(line, skip_nan, positions);
  });
  const Value lower = lines.at(relu(pick(middle, 1, 0)));
  if (op.choice("mode", {"avg", "min"}) == 1) return {lower, reshape(pick(middle, 1, 0), lines.result_shape)};
  const Value upper = lines.at(relu(pick(middle, 1, 1)));
  return {where(equal(lower, upper), lower, (lower + upper) / 2),
          reshape(middle, joined(lines.result_shape, {2}))};
}

Value search_sorted(const Op& op) {
  const Value sequence = math::at_least_1d(op.input("sorted_sequence"));
  const Value wanted = op.input("values");
  require(sequence.rank() == 1 || leading_dims(sequence, -1) == leading_dims(math::at_least_1d(wanted), -1),
          "the sequences {} and the values {} may differ only in their last axis", sequence, wanted);
  const auto search = [right = op.flag("right")](std::span<const Tensor> inputs,
                                                 std::span<const Tensor> outputs) {
    math::visit_ordered(inputs[0], [&]<class T>(const std::vector<T>& sorted) {
      const std::vector<T> values = inputs[1].to_vector<T>();
      const int64_t length = inputs[0].dim(-1);
      const int64_t per_sequence = inputs[0].rank() == 1 ? inputs[1].size() : inputs[1].dim(-1);
      auto* places = outputs[0].data<int64_t>();
      // Unlike std::partition_point, this has no unpredictable branch, and no step waits for the one before
      // it.
      constexpr int64_t kAtOnce = 256;
      for (int64_t start = 0, end = 0; length > 0 && start < std::ssize(values); start = end) {
        end = std::min(start + kAtOnce, (start / per_sequence + 1) * per_sequence);
        const T* first = sorted.data() + start / per_sequence * length;
        for (int64_t left = length, step = 0; left > 0; left -= step) {
          step = std::max<int64_t>(left / 2, 1);
          for (int64_t i = start; i < end; ++i) {
            const T element = first[places[i] + step - 1];
            places[i] += step * int64_t{right ? !(values[i] < element) : !(values[i] <= element)};
          }
        }
      }
    });
  };
  const DType common = promote(sequence.dtype(), wanted.dtype());
  const Value places = host("searchsorted", {cast(sequence, common), cast(wanted, common)},
                            TensorType{DType::kInt64, wanted.shape()}, search);
  return op.flag("out_int32") ? cast(places, DType::kInt32) : places;
}

}  // namespace

void add_sorting_operators(OperatorTable& table) {
  table.add("arg_max>argmax", "x axis -> out", [](const Op& op) { return arg_extreme(op, true); });
  table.add("arg_min>argmin", "x axis -> out", [](const Op& op) { return arg_extreme(op, false); });
  table.add("top_k,top_k_v2>topk", "x k -> out indices", largest_k);
  table.add("argsort", "x -> out indices", argsort);
  table.add("kthvalue", "x -> out indices", kth_value);
  table.add("mode", "x -> out indices", mode);
  table.add(">median", "x -> out medians", [](const Op& op) { return median(op, false); });
  table.add("nanmedian", "x -> out medians|MedianIndex", [](const Op& op) { return median(op, true); });
  table.add("searchsorted", "sorted_sequence values -> out", search_sorted);
}

}  // namespace oarlock
