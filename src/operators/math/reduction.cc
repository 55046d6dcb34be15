// Reductions along axes, and norms.
#include <cmath>

#include "operators/math/common.h"

namespace oarlock {
namespace {

// The axes to reduce, and whether they stay.
struct Reduction {
  Axes axes;
  bool keep_dims = false;

  Value operator()(const Value& x, Combine combine) const { return reduce(x, combine, axes, keep_dims); }
};

Reduction reduction_of(const Op& op, const Value& x) {
  const bool whole = op.flag("reduce_all") || x.rank() == 0;
  const Axes listed = whole ? Axes() : op.integers("axis", {0});
  return {listed.empty() ? all_axes(x) : listed, op.flag("keepdim")};
}

using Reducer = Value (*)(const Op& op, const Value& x, const Reduction& reduction);

void add_reduction(OperatorTable& table, std::string_view names, Reducer reducer) {
  table.add(names, "x axis|dim ; reduce_all|asvector dtype|out_dtype -> out", [reducer](const Op& op) {
    const Value x = op.input("x");
    return math::scalar_as_declared(op, reducer(op, x, reduction_of(op, x)));
  });
}

Value in_result_type(const Op& op, const Value& x) {
  return widen(cast(x, op.dtype("dtype").value_or(x.dtype())));
}

template <Combine combine>
Value combine_numbers(const Op& op, const Value& x, const Reduction& reduction) {
  return reduction(in_result_type(op, x), combine);
}

template <Combine combine>
Value combine_truths(const Op& /*op*/, const Value& x, const Reduction& reduction) {
  return reduction(math::truth(x), combine);
}

// A mean of truth values is true unless it is zero.
Value average(const Op& op, const Value& x, const Reduction& reduction) {
  return reduction(in_result_type(op, x), x.dtype() == DType::kBool ? Combine::kMax : Combine::kMean);
}

// Which integers widen to int64 differs between versions, and the file records it.
Value add_up(const Op& op, const Value& x, const Reduction& reduction) {
  const Variable* declared = op.declared_output("out");
  const bool declared_wide = declared != nullptr && declared->dtype == DType::kInt64;
  const bool widens = x.dtype() == DType::kBool || (is_integer(x.dtype()) && declared_wide);
  return reduction(in_result_type(op, widens ? cast(x, DType::kInt64) : x), Combine::kSum);
}

Value log_sum_exp(const Op& /*op*/, const Value& x, const Reduction& reduction) {
  const Value largest = reduce(x, Combine::kMax, reduction.axes, true);
  const Value shift = where(math::is_finite(largest), largest, 0);
  const Value total = reduction(exp(x - shift), Combine::kSum);
  return log(total) + reshape(shift, total.shape());
}

Value norm(const Value& x, double order, const Reduction& reduction) {
  const Value size = abs(x);
  if (std::isinf(order)) return reduction(size, order > 0 ? Combine::kMax : Combine::kMin);
  if (order == 0) return reduction(cast(math::truth(x), size.dtype()), Combine::kSum);
  if (order == 1) return reduction(size, Combine::kSum);
  if (order == 2) return sqrt(reduction(square(is_complex(x.dtype()) ? size : x), Combine::kSum));
  return pow(reduction(pow(size, order), Combine::kSum), 1 / order);
}

Value whole_norm(const Value& x, double order) { return norm(x, order, {all_axes(x)}); }

Value p_norm(const Op& op, const Value& x, const Reduction& reduction) {
  return norm(x, op.number("porder", 2), reduction);
}

Value frobenius_norm(const Op& /*op*/, const Value& x, const Reduction& reduction) {
  return norm(x, 2, reduction);
}

Value variance(const Op& /*op*/, const Value& x, const Reduction& reduction) {
  return reduction(square(x - mean(x, reduction.axes, true)), Combine::kMean);
}

Value mean_all(const Op& op) {
  const Value x = op.input("x");
  return math::scalar_as_declared(op, mean(x, all_axes(x)));
}

Value distance(const Op& op) {
  return math::scalar_as_declared(op, whole_norm(op.input("x") - op.input("y"), op.number("p", 2)));
}

Value l1_norm(const Op& op) { return math::scalar_as_declared(op, whole_norm(op.input("x"), 1)); }

Value squared_l2_norm(const Value& x) { return reshape(math::sum_all(square(x)), {1}); }

// x scaled down wherever its norm exceeds the attribute max_norm.
Value limit_norm(const Op& op, const Value& x, const Value& size) {
  const double limit = op.number("max_norm");
  return x * where(size > limit, limit / size, 1);
}

Value clip_by_norm(const Op& op) {
  const Value x = op.input("x");
  return limit_norm(op, x, whole_norm(x, 2));
}

Value renorm(const Op& op) {
  const Value x = op.input("x");
  Axes others = all_axes(x);
  others.erase(others.begin() + x.axis(op.integer("axis")));
  return limit_norm(op, x, norm(x, op.number("p"), {others, true}));
}

// Undoes the broadcasting of `target` to x.
Value reduce_as(const Op& op) {
  const Value x = op.input("x");
  const Dims shape = op.input("target").shape();
  require(broadcast_shape(x.shape(), shape) == x.shape(), "{} cannot be summed to the shape {}", x, shape);
  const int64_t leading = x.rank() - std::ssize(shape);
  Axes axes;
  for (const int64_t axis : all_axes(x)) {
    if (axis < leading || shape[axis - leading] != x.dim(axis)) axes.push_back(axis);
  }
  return reshape(add_up(op, x, {axes}), shape);
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  add_reduction(table, "reduce_sum>sum", add_up);
  add_reduction(table, "reduce_mean>mean", average);
  add_reduction(table, "reduce_prod>prod", combine_numbers<Combine::kProduct>);
  add_reduction(table, "reduce_max,reduce_amax>max,amax", combine_numbers<Combine::kMax>);
  add_reduction(table, "reduce_min,reduce_amin>min,amin", combine_numbers<Combine::kMin>);
  add_reduction(table, "reduce_any>any", combine_truths<Combine::kMax>);
  add_reduction(table, "reduce_all>all", combine_truths<Combine::kMin>);
  add_reduction(table, "logsumexp", log_sum_exp);
  add_reduction(table, "p_norm", p_norm);
  add_reduction(table, "frobenius_norm", frobenius_norm);
  add_reduction(table, ">variance", variance);
  table.add("mean>mean_all", "x -> out", mean_all);
  table.add("reduce_as", "x target -> out", reduce_as);
  table.add("dist", "x y -> out", distance);
  table.add("l1_norm", "x -> out", l1_norm);
  math::add_unary(table, "squared_l2_norm", squared_l2_norm);
  table.add("clip_by_norm", "x -> out", clip_by_norm);
  table.add("renorm", "x -> out", renorm);
}

}  // namespace oarlock
