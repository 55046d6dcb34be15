// Comparisons, tests of floats, and logic on truth values and on bits.
#include <charconv>

#include "operators/math/common.h"

namespace oarlock {
namespace {

using math::truth;

Value all_of(const Value& x) { return reduce(x, Combine::kMin, all_axes(x)); }
Value any_of(const Value& x) { return reduce(x, Combine::kMax, all_axes(x)); }

// Paddle takes floats that are very near to be equal.
Value equal_elements(const Op& op, const Value& x, const Value& y) {
  if (!is_float(x.dtype())) return equal(x, y);
  return equal(x, y) | (abs(x - y) < (op.is_pir() ? 1e-15 : 1e-8));
}

Value equal_inputs(const Op& op) {
  const auto [x, y] = math::aligned_inputs(op);
  return equal_elements(op, x, y);
}

Value equal_all(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  const Value same = x.shape() == y.shape() ? all_of(equal_elements(op, x, y)) : scalar(0, DType::kBool);
  return math::scalar_as_declared(op, same);
}

// 2.x writes a tolerance as text.
Value tolerance(const Op& op, std::string_view name, DType dtype) {
  const Attribute* attribute = op.attribute(name);
  if (op.has_input(name) || attribute == nullptr ||
      !std::holds_alternative<std::vector<std::string>>(*attribute)) {
    return op.scalar(name, dtype);
  }
  const std::string text = op.text(name);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && *end == '\0', "{}=\"{}\" is not a number", name, text);
  return scalar(number, dtype);
}

Value is_close(const Op& op) {
  const auto comparable = [](const Value& x) {
    return x.dtype() < DType::kFloat16 ? cast(x, DType::kFloat64) : x;
  };
  const Value x = comparable(op.input("x"));
  const Value y = comparable(op.input("y"));
  const Value size = abs(y);
  const Value bound = tolerance(op, "atol", size.dtype()) + tolerance(op, "rtol", size.dtype()) * size;
  const Value close = equal(x, y) | (abs(x - y) - bound <= 1e-15);
  return op.flag("equal_nan") ? close | (is_nan(x) & is_nan(y)) : close;
}

Value shift_right(const Op& op) {
  const Value x = op.input("x");
  const Value count = op.input("y");
  Value shifted = map(ScalarOp::kShiftRight, {x, count});
  if (op.flag("is_arithmetic", true) || x.dtype() == DType::kUInt8) return shifted;
  // Clears the copies of the sign bit.
  const int64_t bits = size_of(x.dtype()) * 8;
  const Value kept = shifted & ~map(ScalarOp::kShiftLeft, {-1, bits - count});
  return where((count < 0) | (count >= bits), 0, kept);
}

// The first versions of isfinite, isinf and isnan give one answer for the whole tensor.
void add_whole_test(OperatorTable& table, std::string_view names, Value (*test)(const Value&),
                    Value (*combine)(const Value&)) {
  math::add_unary(table, names, [=](const Value& x) { return reshape(combine(test(x)), {1}); });
}

void add_logic(OperatorTable& table) {
  math::add_unary(table, "logical_not", [](const Value& x) { return ~truth(x); });
  math::add_binary(table, "logical_and", [](const Value& x, const Value& y) { return truth(x) & truth(y); });
  math::add_binary(table, "logical_or", [](const Value& x, const Value& y) { return truth(x) | truth(y); });
  math::add_binary(table, "logical_xor", [](const Value& x, const Value& y) { return truth(x) ^ truth(y); });
  math::add_unary(table, "bitwise_not", [](const Value& x) { return ~x; });
  math::add_binary(table, "bitwise_and", [](const Value& x, const Value& y) { return x & y; });
  math::add_binary(table, "bitwise_or", [](const Value& x, const Value& y) { return x | y; });
  math::add_binary(table, "bitwise_xor", [](const Value& x, const Value& y) { return x ^ y; });
  math::add_binary(table, "bitwise_left_shift", [](const Value& x, const Value& y) {
    return map(ScalarOp::kShiftLeft, {x, y});
  });
  table.add("bitwise_right_shift", "x y -> out", shift_right);
}

}  // namespace

void add_comparison_operators(OperatorTable& table) {
  math::add_binary(table, "less_than", [](const Value& x, const Value& y) { return x < y; });
  math::add_binary(table, "less_equal", [](const Value& x, const Value& y) { return x <= y; });
  math::add_binary(table, "greater_than", [](const Value& x, const Value& y) { return x > y; });
  math::add_binary(table, "greater_equal", [](const Value& x, const Value& y) { return x >= y; });
  table.add("equal", "x y -> out", equal_inputs);
  table.add("not_equal", "x y -> out", [](const Op& op) { return ~equal_inputs(op); });
  table.add("equal_all", "x y -> out", equal_all);
  table.add("isclose", "x|Input y|Other rtol atol -> out", is_close);
  table.add("allclose", "x|Input y|Other rtol atol -> out",
            [](const Op& op) { return math::scalar_as_declared(op, all_of(is_close(op))); });

  math::add_unary(table, "isfinite_v2>isfinite", math::is_finite);
  math::add_unary(table, "isinf_v2>isinf", math::is_infinite);
  math::add_unary(table, "isnan_v2>isnan", is_nan);
  add_whole_test(table, "isfinite>", math::is_finite, all_of);
  add_whole_test(table, "isinf>", math::is_infinite, any_of);
  add_whole_test(table, "isnan>", is_nan, any_of);
  add_logic(table);
}

}  // namespace oarlock
