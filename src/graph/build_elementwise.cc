// The builder's sources and elementwise arithmetic.
#include <array>
#include <numeric>

#include "graph/builder.h"
#include "graph/node.h"

namespace oarlock {
namespace {

bool accepts(ScalarOp op, DType dtype) {
#define OARLOCK_TYPES(name, operands, types) std::string_view(types),
  constexpr std::array kTypes{OARLOCK_SCALAR_OPS(OARLOCK_TYPES)};
#undef OARLOCK_TYPES
  const char kind = is_complex(dtype) ? 'C' : is_float(dtype) ? 'F' : is_integer(dtype) ? 'I' : 'B';
  return kTypes[static_cast<size_t>(op)].find(kind) != std::string_view::npos;
}

// The type in which `op` works on these operands.
DType operand_type(ScalarOp op, std::span<const Term> operands) {
  std::optional<DType> common;
  for (const Term& operand : operands) {
    if (const Value* value = operand.value())
      common = promote(common.value_or(value->dtype()), value->dtype());
  }
  const DType dtype = !common || is_half(*common) ? DType::kFloat32 : *common;
  if (accepts(op, dtype)) return dtype;
  if (dtype < DType::kFloat16 && accepts(op, DType::kFloat32)) return DType::kFloat32;
  unsupported("{} is not defined for {}", op, dtype);
}

DType result_type(ScalarOp op, DType operands) {
  if (op == ScalarOp::kEqual || op == ScalarOp::kLess || op == ScalarOp::kLessEqual) return DType::kBool;
  if (op == ScalarOp::kComplex) return promote(operands, DType::kComplex64);
  if (is_complex(operands) && (op == ScalarOp::kAbs || op == ScalarOp::kReal || op == ScalarOp::kImag)) {
    return operands == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  }
  return operands;
}

Value unary(ScalarOp op, const Value& x) { return map(op, {x}); }

}  // namespace

Value Term::as(DType dtype) const {
  if (const Value* given = value()) return cast(*given, dtype);
  if (const auto* number = std::get_if<double>(&content_)) {
    return constant(Tensor::of<double>({*number}, {}).converted(dtype));
  }
  const Dim dim = std::get<Dim>(content_);
  if (dim.constant()) return constant(Tensor::of<int64_t>({dim.hint()}, {}).converted(dtype));
  return cast(make_value(core::FromDims{{dim}}, {}, {DType::kInt64, {}}), dtype);
}

Value constant(Tensor tensor) { return constant(std::make_shared<const Weight>(std::move(tensor))); }

Value constant(WeightPtr weight) {
  TensorType type{weight->dtype(), to_dims(weight->shape())};
  return make_value(core::Constant{std::move(weight)}, {}, std::move(type));
}

Value scalar(const Term& number, DType dtype) { return reshape(number.as(dtype), {}); }

Value full(const Dims& shape, const Term& number, DType dtype) {
  return broadcast_to(scalar(number, dtype), shape);
}

Value zeros(const Dims& shape, DType dtype) { return full(shape, 0, dtype); }

Value from_dims(const Dims& dims, DType dtype) {
  if (all_constant(dims)) return constant(Tensor::of(hints(dims)).converted(dtype));
  return cast(make_value(core::FromDims{dims}, {}, {DType::kInt64, {std::ssize(dims)}}), dtype);
}

Value iota(Dim count, DType dtype) {
  const auto fill = [](std::span<const Tensor>, std::span<const Tensor> outputs) {
    const std::span<int64_t> elements = outputs[0].elements<int64_t>();
    std::iota(elements.begin(), elements.end(), int64_t{0});
  };
  return cast(host("iota", {}, TensorType{DType::kInt64, {count}}, fill), dtype);
}

Value iota_along(int rank, int64_t axis, Dim count, DType dtype) {
  return place_at(iota(count, dtype), axis, rank);
}

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  if (low == DType::kFloat64 && high == DType::kComplex64) return DType::kComplex128;
  return high;
}

Dims broadcast_shape(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& extent = result[result.size() - shorter.size() + i];
    const Dim other = shorter[i];
    // Equality is tried before an unknown extent is asked whether it is 1, since it holds for more runs.
    if (other.is(1) || (!extent.is(1) && extent == other)) continue;
    if (extent == 1) {
      extent = other;
    } else {
      require(other == 1, "the shapes {} and {} do not broadcast", a, b);
    }
  }
  return result;
}

Value map(ScalarOp op, std::initializer_list<Term> operands) {
  const size_t conditions = op == ScalarOp::kSelect ? 1 : 0;
  const DType dtype = operand_type(op, std::span(operands).subspan(conditions));
  Values inputs;
  Dims shape;
  for (const Term& operand : operands) {
    inputs.push_back(operand.as(inputs.size() < conditions ? DType::kBool : dtype));
    shape = broadcast_shape(shape, inputs.back().shape());
  }
  const auto rank = static_cast<int>(shape.size());
  for (Value& input : inputs) {
    if (input.rank() != 0) input = place_at(input, rank - input.rank(), rank);
  }
  return make_value(core::Map{op}, std::move(inputs), {result_type(op, dtype), std::move(shape)});
}

Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : make_value(core::Map{ScalarOp::kCast}, {x}, {dtype, x.shape()});
}

Value widen(const Value& x) { return is_half(x.dtype()) ? cast(x, DType::kFloat32) : x; }

Value operator-(const Value& x) { return unary(ScalarOp::kNegate, x); }
Value operator~(const Value& x) { return unary(ScalarOp::kNot, x); }

Value equal(const Term& a, const Term& b) { return map(ScalarOp::kEqual, {a, b}); }
Value not_equal(const Term& a, const Term& b) { return ~equal(a, b); }
Value minimum(const Term& a, const Term& b) { return map(ScalarOp::kMin, {a, b}); }
Value maximum(const Term& a, const Term& b) { return map(ScalarOp::kMax, {a, b}); }
Value pow(const Value& x, const Term& exponent) { return map(ScalarOp::kPow, {x, exponent}); }

Value where(const Value& condition, const Term& a, const Term& b) {
  return map(ScalarOp::kSelect, {condition, a, b});
}

Value clamp(const Value& x, const Term& low, const Term& high) { return minimum(maximum(x, low), high); }

Value abs(const Value& x) { return unary(ScalarOp::kAbs, x); }
Value floor(const Value& x) { return is_integer(x.dtype()) ? x : unary(ScalarOp::kFloor, x); }
Value ceil(const Value& x) { return is_integer(x.dtype()) ? x : unary(ScalarOp::kCeil, x); }
Value sqrt(const Value& x) { return unary(ScalarOp::kSqrt, x); }
Value exp(const Value& x) { return unary(ScalarOp::kExp, x); }
Value log(const Value& x) { return unary(ScalarOp::kLog, x); }
Value log1p(const Value& x) { return unary(ScalarOp::kLog1p, x); }
Value tanh(const Value& x) { return unary(ScalarOp::kTanh, x); }
Value sigmoid(const Value& x) { return unary(ScalarOp::kSigmoid, x); }
Value relu(const Value& x) { return maximum(x, 0); }
Value square(const Value& x) { return x * x; }
Value is_nan(const Value& x) { return not_equal(x, x); }

Values host(std::string name, Values inputs, std::vector<TensorType> outputs, HostFunction function) {
  for (const TensorType& type : outputs) {
    for (const Dim extent : type.shape)
      require(extent >= 0, "the result would have the shape {}", type.shape);
  }
  return make_values(core::Host{std::move(name), std::move(function)}, std::move(inputs), std::move(outputs));
}

Value host(std::string name, Values inputs, TensorType output, HostFunction function) {
  return host(std::move(name), std::move(inputs), std::vector{std::move(output)}, std::move(function))
      .front();
}

}  // namespace oarlock
