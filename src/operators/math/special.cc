// Elementwise functions that the core lacks, from the standard library and Eigen.
#include "operators/math/special.h"

#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "operators/math/common.h"

namespace oarlock {

double math::normal_quantile(double probability) { return Eigen::numext::ndtri(probability); }

namespace {

namespace special = Eigen::numext;

// `function` of each element, taken as a T.
template <class T, class Function>
Value each_as(std::string name, const Value& x, Function function) {
  if (is_complex(x.dtype())) unsupported("{} is not defined for {}", name, x.dtype());
  const auto run = [function](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    std::ranges::transform(inputs[0].elements<T>(), outputs[0].data<T>(), function);
  };
  return host(std::move(name), {cast(x, kDTypeOf<T>)}, TensorType{kDTypeOf<T>, x.shape()}, run);
}

// `function` of each pair of elements, taken as T, after broadcasting.
template <class T>
Value each_pair_as(std::string name, const Value& x, const Value& y, T (*function)(T, T)) {
  const TensorType type{kDTypeOf<T>, broadcast_shape(x.shape(), y.shape())};
  const auto spread = [&](const Value& value) { return broadcast_to(cast(value, type.dtype), type.shape); };
  const auto run = [function](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    std::ranges::transform(inputs[0].elements<T>(), inputs[1].elements<T>(), outputs[0].data<T>(), function);
  };
  return host(std::move(name), {spread(x), spread(y)}, type, run);
}

// `function` is generic, and works in the tensor's own precision.
template <class Function>
Value each(std::string name, const Value& x, Function function) {
  return x.dtype() == DType::kFloat64 ? each_as<double>(std::move(name), x, function)
                                      : each_as<float>(std::move(name), x, function);
}

template <class Function>
void add_function(OperatorTable& table, std::string_view names, Function function) {
  math::add_unary(table, names, [=](const Value& x) { return each(std::string(names), x, function); });
}

// A quotient of logarithms would not be exact at the powers of the base.
template <class Function>
void add_logarithm(OperatorTable& table, std::string_view name, double base, Function function) {
  math::add_unary(table, name, [=](const Value& x) {
    return is_complex(x.dtype()) ? log(x) / std::log(base) : each(std::string(name), x, function);
  });
}

double digamma(double x) { return x == 0 ? -math::kInfinity : special::digamma(x); }

double inverse_erf(double x) { return math::normal_quantile((x + 1) / 2) / std::numbers::sqrt2; }

Value polygamma(const Op& op) {
  // The series takes a step for each unit below zero.
  static constexpr double kLowest = -1000;
  const double order = op.number("n");
  require(order >= 0 && order <= INT32_MAX, "the order n={} is not from 0 to {}", order, INT32_MAX);
  return each("polygamma", op.input("x"), [order](double x) {
    if (x < kLowest) unsupported("{} is below {}, the lowest argument of polygamma", x, kLowest);
    return special::polygamma(order, x);
  });
}

// The regularised upper incomplete gamma function.
Value upper_gamma(const Value& a, const Value& x) {
  const auto function = [](double shape, double from) {
    return shape == 0 ? 1 : special::igammac(shape, from);
  };
  return cast(each_pair_as<double>("gammaincc", a, x, function), math::as_float(a).dtype());
}

Value next_after(const Value& x, const Value& y) {
  return promote(x.dtype(), y.dtype()) == DType::kFloat32
             ? each_pair_as<float>("nextafter", x, y, std::nextafter)
             : each_pair_as<double>("nextafter", x, y, std::nextafter);
}

// For integers Paddle works in float32 and gives float64.
Value arc_tangent(const Value& y, const Value& x) {
  if (is_float(y.dtype())) return map(ScalarOp::kAtan2, {y, x});
  return cast(each_pair_as<float>("atan2", y, x, std::atan2), DType::kFloat64);
}

}  // namespace

void add_special_operators(OperatorTable& table) {
  add_logarithm(table, "log2", 2, [](auto x) { return std::log2(x); });
  add_logarithm(table, "log10", 10, [](auto x) { return std::log10(x); });
  add_function(table, "lgamma,gammaln", [](auto x) { return special::lgamma(x); });
  add_function(table, "digamma", digamma);
  add_function(table, "erfinv", inverse_erf);
  add_function(table, "i0", [](auto x) { return special::bessel_i0(x); });
  add_function(table, "i0e", [](auto x) { return special::bessel_i0e(x); });
  add_function(table, "i1", [](auto x) { return special::bessel_i1(x); });
  add_function(table, "i1e", [](auto x) { return special::bessel_i1e(x); });
  table.add("polygamma", "x -> out", polygamma);
  math::add_binary(table, "gammaincc", upper_gamma);
  math::add_binary(table, "nextafter", next_after);
  math::add_binary(table, "atan2", arc_tangent);
}

}  // namespace oarlock
