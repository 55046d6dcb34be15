#include "operators/math/common.h"

namespace oarlock::math {
namespace {

// `part` with its axes beginning at `axis` of a tensor of that rank, or nothing if they do not fit. Fluid
// lets trailing axes of one element stick out.
Value placed(Value part, int64_t axis, int rank) {
  if (axis < 0 || axis > rank) return {};
  while (axis + part.rank() > rank) {
    if (part.dim(-1) != 1) return {};
    part = squeeze(part, -1);
  }
  return part.rank() == 0 ? part : place_at(part, axis, rank);
}

}  // namespace

bool written_before(const Op& op, int64_t version) { return op.version() != 0 && op.version() < version; }

Value scalar_as_declared(const Op& op, const Value& result, std::string_view output) {
  if (result.rank() != 0) return result;
  const Variable* declared = op.declared_output(output);
  const bool declared_1d = declared != nullptr && declared->shape && !declared->shape->empty();
  return declared_1d && !op.is_pir() ? reshape(result, {1}) : result;
}

Pair aligned_inputs(const Op& op) {
  Pair pair{op.input("x"), op.input("y")};
  const int64_t axis = op.integer("axis", -1);
  const bool same_rank = pair.x.rank() == pair.y.rank();
  if (axis == -1 || (same_rank && (axis == 0 || pair.x.shape() == pair.y.shape()))) return pair;
  Value& shorter = pair.x.rank() < pair.y.rank() ? pair.x : pair.y;
  const Value moved = placed(shorter, axis, std::max(pair.x.rank(), pair.y.rank()));
  require(moved || same_rank, "{} and {} cannot be lined up at axis={}", pair.x, pair.y, axis);
  if (moved) shorter = moved;
  return pair;
}

void add_unary(OperatorTable& table, std::string_view names, std::function<Value(const Value&)> function) {
  table.add(names, "x -> out",
            [function = std::move(function)](const Op& op) { return function(op.input("x")); });
}

void add_binary(OperatorTable& table, std::string_view names,
                std::function<Value(const Value&, const Value&)> function) {
  table.add(names, "x|X1 y|X2 -> out", [function = std::move(function)](const Op& op) {
    if (!op.text("activation_type").empty())
      unsupported("activation_type is set; export the model without oneDNN's passes");
    const auto [x, y] = aligned_inputs(op);
    return function(x, y);
  });
}

Value as_float(const Value& x) { return cast(x, promote(x.dtype(), DType::kFloat32)); }

Value truth(const Value& x) { return x.dtype() == DType::kBool ? x : not_equal(x, 0); }

Value is_infinite(const Value& x) {
  if (!is_complex(x.dtype())) return equal(abs(as_float(x)), kInfinity);
  return is_infinite(map(ScalarOp::kReal, {x})) | is_infinite(map(ScalarOp::kImag, {x}));
}

Value is_finite(const Value& x) { return abs(as_float(x)) < kInfinity; }

Value softplus(const Value& x) { return relu(x) + log1p(exp(-abs(x))); }

Value sum_all(const Value& x) { return sum(x, all_axes(x)); }

Value at_least_1d(const Value& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

DType index_type(const Op& op) {
  const DType dtype = op.dtype("dtype").value_or(DType::kInt64);
  require(dtype == DType::kInt32 || dtype == DType::kInt64, "dtype must be int32 or int64, not {}", dtype);
  return dtype;
}

void require_same_shape(const Value& a, const Value& b) {
  require(a.shape() == b.shape(), "{} and {} must have the same shape", a, b);
}

}  // namespace oarlock::math
