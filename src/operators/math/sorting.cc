// Operators that pick elements by their order.
#include "operators/math/common.h"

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

}  // namespace

void add_sorting_operators(OperatorTable& table) {
  table.add("arg_max>argmax", "x axis -> out", [](const Op& op) { return arg_extreme(op, true); });
  table.add("arg_min>argmin", "x axis -> out", [](const Op& op) { return arg_extreme(op, false); });
  table.add("top_k,top_k_v2>topk", "x k -> out indices", largest_k);
  table.add("argsort", "x -> out indices", argsort);
}

}  // namespace oarlock
