// The parts of numbers that may be real or complex.
#pragma once

#include "graph/builder.h"

namespace oarlock {

Value real_part(const Value& x);
Value imaginary_part(const Value& x);
Value conjugate(const Value& x);

// The type of a complex type's parts. Any other type is its own.
DType real_type(DType dtype);

}  // namespace oarlock
