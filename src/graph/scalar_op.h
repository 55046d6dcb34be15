// The functions that a Map applies to each element.
#pragma once

#include <cstdint>
#include <string>

namespace oarlock {

// name, operand count, the types it takes (Bool, Integer, Float, Complex)
#define OARLOCK_SCALAR_OPS(X)                                                                         \
  X(Cast, 1, "BIFC")                                                                                  \
  X(Negate, 1, "IFC")                                                                                 \
  X(Abs, 1, "IFC")                                                                                    \
  X(Floor, 1, "F")                                                                                    \
  X(Ceil, 1, "F")                                                                                     \
  X(Trunc, 1, "F")                                                                                    \
  X(RoundEven, 1, "F")                                                                                \
  X(RoundAway, 1, "F")                                                                                \
  X(Sqrt, 1, "FC")                                                                                    \
  X(Exp, 1, "FC")                                                                                     \
  X(Expm1, 1, "F")                                                                                    \
  X(Log, 1, "FC")                                                                                     \
  X(Log1p, 1, "F")                                                                                    \
  X(Sin, 1, "FC")                                                                                     \
  X(Cos, 1, "FC")                                                                                     \
  X(Tan, 1, "FC")                                                                                     \
  X(Asin, 1, "FC")                                                                                    \
  X(Acos, 1, "FC")                                                                                    \
  X(Atan, 1, "FC")                                                                                    \
  X(Sinh, 1, "FC")                                                                                    \
  X(Cosh, 1, "FC")                                                                                    \
  X(Tanh, 1, "FC")                                                                                    \
  X(Asinh, 1, "FC")                                                                                   \
  X(Acosh, 1, "FC")                                                                                   \
  X(Atanh, 1, "FC")                                                                                   \
  X(Erf, 1, "F")                                                                                      \
  X(Sigmoid, 1, "F")                                                                                  \
  X(HardSwish, 1, "F") /* x * clamp(x / 6 + 1/2, 0, 1) */                                             \
  X(Gelu, 1, "F")      /* x * (1 + erf(x / sqrt 2)) / 2 */                                            \
  X(Not, 1, "BI")      /* Logical on bool and bitwise on integers, as are And, Or and Xor. */         \
  X(Real, 1, "C")                                                                                     \
  X(Imag, 1, "C")                                                                                     \
  X(Add, 2, "BIFC")                                                                                   \
  X(Subtract, 2, "BIFC")                                                                              \
  X(Multiply, 2, "BIFC")                                                                              \
  X(Divide, 2, "BIFC") /* Integers truncate. Dividing one by zero is an Error, as in the next two. */ \
  X(FloorDivide, 2, "IF")                                                                             \
  X(Remainder, 2, "IF") /* Has the divisor's sign. */                                                 \
  X(Min, 2, "BIF")      /* NaN wins, as in Max. */                                                    \
  X(Max, 2, "BIF")                                                                                    \
  X(Pow, 2, "IFC")                                                                                    \
  X(Atan2, 2, "F")                                                                                    \
  X(CopySign, 2, "F")                                                                                 \
  X(Leaky, 2, "F") /* x < 0 ? x * slope : x */                                                        \
  X(Equal, 2, "BIFC")                                                                                 \
  X(Less, 2, "BIF")                                                                                   \
  X(LessEqual, 2, "BIF")                                                                              \
  X(And, 2, "BI")                                                                                     \
  X(Or, 2, "BI")                                                                                      \
  X(Xor, 2, "BI")                                                                                     \
  X(ShiftLeft, 2, "I")  /* In 64 bits; a count outside [0, 63] shifts everything out. */              \
  X(ShiftRight, 2, "I") /* Arithmetic. */                                                             \
  X(Complex, 2, "F")                                                                                  \
  X(Select, 3, "BIFC") /* condition ? a : b */

enum class ScalarOp : uint8_t {
#define OARLOCK_ENUMERATOR(name, operands, types) k##name,
  OARLOCK_SCALAR_OPS(OARLOCK_ENUMERATOR)
#undef OARLOCK_ENUMERATOR
};

std::string to_text(ScalarOp op);

}  // namespace oarlock
