// Operators that join tensors or take one apart.
#include <algorithm>
#include <numeric>

#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// The tensors of "x", which is a list or a tensor array.
std::vector<Operand> parts_of(const Op& op) {
  std::vector<Operand> parts = op.operands("x");
  if (parts.size() == 1 && parts[0].array) {
    const std::shared_ptr<TensorArray> array = parts[0].array;
    parts.assign(array->begin(), array->end());
  }
  require(!parts.empty(), "there is no tensor to join");
  return parts;
}

Values values_of(const std::vector<Operand>& parts) {
  Values values;
  for (const Operand& part : parts) values.push_back(widen(part.value));
  return values;
}

// The sequences of every part in turn, or no LoD unless all have the same number of levels.
Values appended_lod(const std::vector<Operand>& parts) {
  const auto depth = [](const Operand& part) { return part.lod ? part.lod->size() : 0; };
  if (std::ranges::any_of(parts, [&](const Operand& part) { return depth(part) != depth(parts[0]); }))
    return {};
  Values lod;
  for (size_t level = 0; level < depth(parts[0]); ++level) {
    Value end = zeros({1}, DType::kInt64);
    Values pieces{end};
    for (const Operand& part : parts) {
      const Value& offsets = (*part.lod)[level];
      pieces.push_back(narrow(offsets, 0, 1, offsets.dim(0) - 1) + end);
      end = end + pick(offsets, 0, -1);
    }
    lod.push_back(concat(pieces, 0));
  }
  return lod;
}

Operand concat_operator(const Op& op) {
  const std::vector<Operand> parts = parts_of(op);
  Values values = values_of(parts);
  // An empty vector stands for "nothing yet" beside tensors of any rank.
  const int rank = std::ranges::max(values, {}, &Value::rank).rank();
  std::erase_if(values, [&](const Value& value) { return value.rank() < rank && value.size() == 0; });
  const int axis = normalize_axis(op.integer("axis", 0), rank);
  const Value result = concat(values, axis);
  return axis == 0 ? with_lod(result, appended_lod(parts)) : result;
}

Value stack_operator(const Op& op) { return stack(values_of(parts_of(op)), op.integer("axis", 0)); }

// One section may be -1, for the rest.
Values split_operator(const Op& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", 0);
  if (const int64_t parts = op.integer("num", 0); parts > 0) {
    require(parts == op.output_count("out"), "num={}, but there are {} outputs", parts,
            op.output_count("out"));
    return split_evenly(x, axis, parts);
  }
  Dims sections = op.dims("sections");
  const auto rest = std::ranges::find(sections, Dim(-1));
  if (rest != sections.end()) *rest = x.dim(axis) - std::accumulate(sections.begin(), sections.end(), Dim(1));
  return split(x, axis, sections);
}

Values unstack(const Op& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", 0);
  const int64_t count = op.output_count("out");
  require(x.dim(axis) == count, "axis {} of {} does not have one element for each of {} outputs", axis, x,
          count);
  Values layers;
  for (int64_t i = 0; i < count; ++i) layers.push_back(pick(x, axis, i));
  return layers;
}

// The same columns of each matrix.
Values partial_columns(const Op& op) {
  Values parts = values_of(parts_of(op));
  const Dims shape = parts[0].shape();
  const int64_t start = op.integer("start_index", 0);
  const int64_t length = op.integer("length", -1);
  for (Value& part : parts) {
    require(part.rank() == 2 && part.shape() == shape, "{} must be a matrix with the first input's shape, {}",
            part, shape);
    const Dim first = start < 0 ? shape[1] + start : start;
    part = narrow(part, 1, first, length < 0 ? shape[1] - first : length);
  }
  return parts;
}

Value partial_sum(const Op& op) {
  const Values parts = partial_columns(op);
  return std::accumulate(parts.begin() + 1, parts.end(), parts[0]);
}

// Row i comes from the input that ids[i] names.
Value multiplex(const Op& op) {
  const Values candidates = op.inputs("x");
  const Value all = stack(candidates, 0);
  const Value ids = flatten(checked_indices(op.input("ids"), std::ssize(candidates)));
  const Dim rows = all.dim(1);
  require(ids.size() <= rows, "{} ids are more than the rows of {}", ids.size(), candidates[0]);
  return gather(flatten(all, 0, 1), ids * rows + iota(ids.size()));
}

}  // namespace

void add_joining_operators(OperatorTable& table) {
  table.add("concat", "x axis|AxisTensor -> out", concat_operator);
  table.add("stack", "x -> out|Y", stack_operator);
  table.add("split", "x sections|SectionsTensorList axis|AxisTensor -> out", split_operator);
  table.add(">split_with_num", "x axis -> out", split_operator);
  table.add("unstack,unbind", "x -> out|Y", unstack);
  table.add("partial_concat", "x -> out", [](const Op& op) { return concat(partial_columns(op), 1); });
  table.add("partial_sum", "x -> out", partial_sum);
  table.add("multiplex", "x ids -> out", multiplex);
}

}  // namespace oarlock
