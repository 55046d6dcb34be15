// Operators that make complex numbers and take them apart.
#include "operators/linalg/complex.h"

#include <numbers>

#include "operators/math/common.h"

namespace oarlock {
namespace {

Value make_complex(const Value& real, const Value& imaginary) {
  return map(ScalarOp::kComplex, {real, imaginary});
}

Value angle(const Value& x) {
  if (is_complex(x.dtype())) return map(ScalarOp::kAtan2, {imaginary_part(x), real_part(x)});
  const Value number = math::as_float(x);
  return where(is_nan(number), number, cast(number < 0, number.dtype()) * std::numbers::pi);
}

Value as_complex(const Value& x) {
  require(x.dim(-1) == 2, "the last axis of {} must hold a real and an imaginary part", x);
  return make_complex(pick(x, -1, 0), pick(x, -1, 1));
}

Value as_real(const Value& x) { return stack({real_part(x), imaginary_part(x)}, -1); }

}  // namespace

Value real_part(const Value& x) { return is_complex(x.dtype()) ? map(ScalarOp::kReal, {x}) : x; }

Value imaginary_part(const Value& x) {
  return is_complex(x.dtype()) ? map(ScalarOp::kImag, {x}) : zeros(x.shape(), x.dtype());
}

Value conjugate(const Value& x) {
  return is_complex(x.dtype()) ? make_complex(real_part(x), -imaginary_part(x)) : x;
}

DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

void add_complex_operators(OperatorTable& table) {
  math::add_unary(table, "real", real_part);
  math::add_unary(table, "imag", imaginary_part);
  math::add_unary(table, "conj", conjugate);
  math::add_unary(table, "angle", angle);
  math::add_unary(table, "as_complex", as_complex);
  math::add_unary(table, "as_real", as_real);
  math::add_binary(table, "complex", make_complex);
}

}  // namespace oarlock
