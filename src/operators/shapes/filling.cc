// Operators that make a tensor from a few numbers: constants and ranges.
#include <charconv>
#include <cmath>

#include "graph/node.h"
#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

DType dtype_or_float(const Op& op) { return op.dtype("dtype").value_or(DType::kFloat32); }

template <class T>
std::optional<T> parsed(std::string_view text) {
  T number{};
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

// The attribute `value` is only a float32, so `str_value` wins over it.
Value filled(const Op& op, const Dims& shape, DType dtype) {
  const std::string text = op.text("str_value");
  if (text.empty() || op.has_input("value")) return full(shape, op.scalar("value", dtype, 0), dtype);
  if (const std::optional<int64_t> whole = parsed<int64_t>(text)) return full(shape, *whole, dtype);
  const std::optional<double> number = parsed<double>(text);
  require(number.has_value(), "str_value=\"{}\" is not a number", text);
  return full(shape, *number, dtype);
}

Value full_operator(const Op& op) { return filled(op, op.dims("shape"), dtype_or_float(op)); }

Value full_like(const Op& op) {
  const Value x = op.input("x");
  return filled(op, x.shape(), op.dtype("dtype").value_or(x.dtype()));
}

// Before 2.5 there was an attribute for each kind of number.
Value fill_any(const Op& op) {
  if (op.has("value")) return full_like(op);
  const Value x = op.input("x");
  return full(x.shape(), op.number(is_float(x.dtype()) ? "value_float" : "value_int", 0), x.dtype());
}

// The batch size of an input with a LoD is its number of sequences.
Operand full_batch_size_like(const Op& op) {
  Dims shape = op.dims("shape");
  const int64_t source = op.integer("input_dim_idx", 0);
  const Values lod = op.lod("input");
  shape[normalize_axis(op.integer("output_dim_idx", 0), std::ssize(shape))] =
      source == 0 && !lod.empty() ? lod.back().size() - 1 : op.input("input").dim(source);
  return with_lod(filled(op, shape, dtype_or_float(op)), {});
}

Value assign_value(const Op& op) { return listed_values(op, op.dims("shape"), dtype_or_float(op)); }

Value full_int_array(const Op& op) {
  return from_dims(op.dims("value"), op.dtype("dtype").value_or(DType::kInt64));
}

DType range_type(const Op& op) { return op.dtype("dtype").value_or(op.input("start").dtype()); }

// An argument of a range is first rounded to the result's type.
Value range_argument(const Op& op, std::string_view name) {
  return cast(op.scalar(name, range_type(op)), DType::kFloat64);
}

// The number, if it is whole in every run. Models cast an extent to a float to count up to it.
std::optional<Dim> whole_number(const Value& number) {
  if (is_integer(number.dtype())) return dims_of(number)[0];
  if (number.is_constant()) {
    const auto value = tensor_of(number).item<double>();
    const bool whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
    return whole ? std::optional<Dim>(static_cast<int64_t>(value)) : std::nullopt;
  }
  const auto* map = number.node().as<core::Map>();
  const bool converted = map != nullptr && map->op == ScalarOp::kCast;
  if (!converted || !is_integer(number.node().inputs[0].dtype())) return std::nullopt;
  return dims_of(number.node().inputs[0])[0];
}

// range_v2 includes its end.
Value arange(const Op& op) {
  const bool inclusive = op.type() == "range_v2";
  const DType dtype = range_type(op);
  const Value start = range_argument(op, "start");
  const Value end = range_argument(op, "end");
  const Value step = range_argument(op, "step");

  const std::optional<Dim> first = whole_number(op.input("start"));
  const std::optional<Dim> limit = whole_number(op.input("end"));
  const std::optional<Dim> stride = whole_number(op.input("step"));
  if (first && limit && stride) {
    require(*stride != 0, "the step must not be 0");
    const Dim count = inclusive ? (*limit - *first) / *stride + 1 : -((*first - *limit) / *stride);
    Value positions = iota(max(count, 0));
    if (!stride->is(1)) positions = positions * *stride;
    return cast(first->is(0) ? positions : positions + *first, dtype);
  }

  // In float32, 0.3 is three steps of 0.1. In float64 those two numbers would make it a little more.
  const DType precision = dtype == DType::kFloat32 ? dtype : DType::kFloat64;
  const auto steps = tensor_of(cast(end - start, precision) / cast(step, precision)).item<double>();
  require(std::abs(steps) < 0x1p53, "a step of {} does not lead from {} to {}", op.number("step"),
          op.number("start"), op.number("end"));
  const auto count = static_cast<int64_t>(inclusive ? std::floor(steps) + 1 : std::ceil(steps));
  return cast(start + iota(max(count, 0), DType::kFloat64) * step, dtype);
}

// Each half is measured from its own end, so that both ends are exact.
Value evenly_spaced(const Op& op) {
  const Value start = range_argument(op, "start");
  const Value stop = range_argument(op, "stop");
  const Dim count = op.dim("num");
  require(count >= 0, "num = {} must not be negative", count);
  const Value step = (stop - start) / max(count - 1, 1);
  const Value i = iota(count, DType::kFloat64);
  return where(i < max(count / 2, 1), start + step * i, stop - step * (count - 1 - i));
}

Value linspace(const Op& op) { return cast(evenly_spaced(op), range_type(op)); }

Value logspace(const Op& op) {
  return cast(pow(range_argument(op, "base"), evenly_spaced(op)), range_type(op));
}

// The first version replaces a trailing axis of 1, and the second adds an axis.
Value one_hot(const Op& op) {
  Value ids = op.input("x");
  const Dim depth = op.dim("depth");
  require(depth > 0, "the depth {} must be positive", depth);
  if (!op.is_pir() && op.type() == "one_hot") ids = squeeze(ids, -1);
  const auto mark = [lenient = op.flag("allow_out_of_range")](std::span<const Tensor> inputs,
                                                              std::span<const Tensor> outputs) {
    const int64_t width = outputs[0].dim(-1);
    auto* row = outputs[0].data<float>();
    for (const int64_t id : inputs[0].elements<int64_t>()) {
      const bool inside = id >= 0 && id < width;
      require(inside || lenient, "the index {} is out of range for an axis of {}", id, width);
      if (inside) row[id] = 1;
      row += width;
    }
  };
  require(is_integer(ids.dtype()), "indices must be integers, not {}", ids.dtype());
  const TensorType marks{DType::kFloat32, joined(ids.shape(), {depth})};
  return cast(host("one_hot", {cast(ids, DType::kInt64)}, marks, mark), dtype_or_float(op));
}

}  // namespace

void add_filling_operators(OperatorTable& table) {
  table.add("fill_constant>full", "; shape|ShapeTensor|ShapeTensorList value|ValueTensor -> out",
            full_operator);
  table.add(">full_with_tensor", "value shape -> out", full_operator);
  table.add("empty", "shape|ShapeTensor|ShapeTensorList -> out", full_operator);
  table.add("fill_any_like,fill_zeros_like,fill_zeros_like2>full_like,empty_like", "x value -> out",
            full_like);
  table.add("fill_any>fill", "x value -> out", fill_any);
  table.add("fill_constant_batch_size_like>full_batch_size_like", "input -> out", full_batch_size_like);
  table.add("assign_value,fill>assign_value", "; values|value -> out", assign_value);
  table.add(">full_int_array", "-> out", full_int_array);
  table.add("range>arange,range_v2", "start end step -> out", arange);
  table.add("linspace", "start stop num -> out", linspace);
  table.add("logspace", "start stop num base -> out", logspace);
  table.add("one_hot,one_hot_v2>one_hot", "x depth|depth_tensor -> out", one_hot);
}

}  // namespace oarlock
