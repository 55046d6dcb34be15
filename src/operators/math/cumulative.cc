// Running sums, products and extremes along an axis.
#include <cmath>

#include "operators/math/common.h"

namespace oarlock {
namespace {

using InclusiveScan = Value (*)(const Value& x, int64_t axis);

// Applies the attributes `flatten`, `reverse` and `exclusive`. An exclusive scan begins with `neutral`.
Value cumulate(const Op& op, InclusiveScan inclusive_scan, double neutral) {
  const Value input = op.flag("flatten") ? flatten(op.input("x")) : op.input("x");
  Value x = math::at_least_1d(input);
  const int64_t axis = op.flag("flatten") ? 0 : op.integer("axis", -1);
  const auto turned = [&](const Value& value) { return op.flag("reverse") ? flip(value, axis) : value; };
  x = turned(x);
  if (op.flag("exclusive")) x = narrow(pad(x, axis, 1, 0, neutral), axis, 0, x.dim(axis));
  return reshape(turned(inclusive_scan(x, axis)), input.shape());
}

template <Combine combine>
Value scan_by(const Value& x, int64_t axis) {
  return scan(x, combine, axis);
}

double log_add_exp(double a, double b) {
  if (a == b && std::isinf(a)) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

Value scan_log_sum_exp(const Value& x, int64_t axis) {
  const auto run = [axis = x.axis(axis)](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const AxisSplit split = split_at_axis(inputs[0].shape(), axis);
    const int64_t slab = split.extent * split.inner;
    outputs[0].assign(inputs[0]);
    auto* values = outputs[0].data<double>();
    for (int64_t start = 0; start < outputs[0].size(); start += slab) {
      for (int64_t i = start + split.inner; i < start + slab; ++i) {
        values[i] = log_add_exp(values[i - split.inner], values[i]);
      }
    }
  };
  return cast(host("logcumsumexp", {x}, TensorType{DType::kFloat64, x.shape()}, run), x.dtype());
}

Value log_cumulative_sum_exp(const Op& op) {
  const bool wide = op.input("x").dtype() == DType::kFloat64;
  const double lowest = wide ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  return cumulate(op, scan_log_sum_exp, lowest);
}

// The extreme so far, and the last place where it stood.
Results running_extreme(const Op& op, Combine combine) {
  const Dims shape = op.input("x").shape();
  const Value x = math::at_least_1d(op.input("x"));
  const int axis = x.axis(op.integer("axis", -1));
  const Value extremes = scan(x, combine, axis);
  const Value places = iota_along(x.rank(), axis, x.dim(axis), math::index_type(op));
  const Value leaders = where(equal(x, extremes) | is_nan(x), places, 0);
  return {reshape(extremes, shape), reshape(scan(leaders, Combine::kMax, axis), shape)};
}

}  // namespace

void add_cumulative_operators(OperatorTable& table) {
  table.add("cumsum", "x axis -> out", [](const Op& op) { return cumulate(op, scan_by<Combine::kSum>, 0); });
  table.add("cumprod", "x axis|dim -> out",
            [](const Op& op) { return cumulate(op, scan_by<Combine::kProduct>, 1); });
  table.add("logcumsumexp", "x -> out", log_cumulative_sum_exp);
  table.add("cummax", "x -> out indices", [](const Op& op) { return running_extreme(op, Combine::kMax); });
  table.add("cummin", "x -> out indices", [](const Op& op) { return running_extreme(op, Combine::kMin); });
}

}  // namespace oarlock
