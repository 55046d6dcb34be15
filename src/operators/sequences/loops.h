// The inner loops of the sequence operators' host functions, for float and double. They are apart so that
// only they are compiled for speed. Matrices are row-major, with one column for each element of the result.
#pragma once

#include <span>

#include "graph/value.h"

namespace oarlock {

// Calls `visitor(T{})` with float or double: the type of a value that passed `real`.
template <class Visitor>
decltype(auto) visit_real(DType dtype, Visitor&& visitor) {
  return dtype == DType::kFloat64 ? visitor(double{}) : visitor(float{});
}

// x, which must be float32 or float64.
const Value& real(const Value& x);

// total[j] += the sum over i of vector[i] * matrix[i][j]
template <class T>
void add_product(std::span<const T> vector, const T* matrix, std::span<T> total);

// best[j] = the maximum over i of vector[i] + matrix[i][j]. The vector is not empty.
template <class T>
void max_plus_product(std::span<const T> vector, const T* matrix, std::span<T> best);

// result[j] = the sum, or the maximum, over i of matrix[i][j]. There is at least one row.
template <class T>
void reduce_rows(const T* matrix, int64_t rows, bool largest, std::span<T> result);

}  // namespace oarlock
