// What the families of arithmetic, reduction and loss operators share.
#pragma once

#include <limits>

#include "operators/table.h"

namespace oarlock::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Whether the file says that a Paddle older than `version` wrote it. See Op::version.
bool written_before(const Op& op, int64_t version);

// A result of rank 0 as the model expects it: before 2.5 it had the shape [1]. Others stay as they are.
Value scalar_as_declared(const Op& op, const Value& result, std::string_view output = "out");

// The inputs x and y, lined up as the legacy attribute `axis` says.
struct Pair {
  Value x, y;
};
Pair aligned_inputs(const Op& op);

// Adds "x -> out" and "x y -> out".
void add_unary(OperatorTable& table, std::string_view names, std::function<Value(const Value&)> function);
void add_binary(OperatorTable& table, std::string_view names,
                std::function<Value(const Value&, const Value&)> function);

// float32 for integers and bool.
Value as_float(const Value& x);

// Whether each element is not zero.
Value truth(const Value& x);

Value is_infinite(const Value& x);
Value is_finite(const Value& x);

// log(1 + exp(x)), without overflow.
Value softplus(const Value& x);

Value sum_all(const Value& x);

// A tensor of rank 0 has, for Paddle, an axis 0 or -1 of one element.
Value at_least_1d(const Value& x);

// int32 or int64, from the attribute `dtype`.
DType index_type(const Op& op);

// Whether a sorts before b, with NaN last.
template <class T>
bool sorts_before(T a, T b) {
  return a < b || (a == a && b != b);
}

// Calls `visitor` with the elements as a vector of double or of int64, which keeps their order.
template <class Visitor>
auto visit_ordered(const Tensor& tensor, const Visitor& visitor) {
  if (is_complex(tensor.dtype())) unsupported("{} numbers have no order", tensor.dtype());
  return is_float(tensor.dtype()) ? visitor(tensor.to_vector<double>())
                                  : visitor(tensor.to_vector<int64_t>());
}

void require_same_shape(const Value& a, const Value& b);

}  // namespace oarlock::math
