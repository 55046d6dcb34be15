// What several families of shape and matrix operators share.
#pragma once

#include "operators/math/common.h"

namespace oarlock {

using math::scalar_as_declared;

Dims leading_dims(const Value& x, int64_t count);  // A negative count leaves out that many at the end.
Dims trailing_dims(const Value& x, int64_t first);
Dims joined(Dims first, const Dims& second);

// Adds leading axes of extent 1.
Value with_rank(const Value& x, int rank);

// Replaces the axis by several.
Value unflatten(const Value& x, int64_t axis, const Dims& extents);

// The result with the LoD of the input x, in every run in which they have as many rows.
Operand with_lod_of_x(const Op& op, const Value& result);

// Broadcasts as the right side of an assignment does: it may have spare leading axes of extent 1.
Value broadcast_assigned(Value x, const Dims& shape);

// The numbers that the operation lists in an attribute, under any of the names that Paddle has used.
Value listed_values(const Op& op, const Dims& shape, DType dtype);

// The indices as int64. One outside [0, extent) is an Error in the run, which calls it `noun`.
Value checked_indices(const Value& indices, Dim extent, std::string noun = "index");

// The coordinates of the elements that are not zero, as int64 [count, rank].
Tensor nonzero_coordinates(const Tensor& x);

// [rows, columns]: 0 on the main diagonal, positive above it and negative below.
Value diagonal_numbers(Dim rows, Dim columns);

// Replaces the two axes by a last one that runs along their diagonal of that number.
Value diagonal(const Value& x, int64_t offset, int64_t row_axis, int64_t column_axis);

}  // namespace oarlock
