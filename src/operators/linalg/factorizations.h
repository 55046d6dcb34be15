// Host functions on stacks of matrices. Eigen is slow to compile, so only their few files include it.
//
// The first input, A, is [..., m, n], and k is min(m, n). It is float64 or complex128, as are the other
// tensors unless a type is given, and all have the same leading axes. The caller has checked every shape.
#pragma once

#include "base/tensor.h"

namespace oarlock::factorizations {

using Tensors = std::span<const Tensor>;

// A [n, n], B [n, r] -> X [n, r] with AX = B. A singular A is an Error.
void solve(Tensors inputs, Tensors outputs);

// Likewise, reading only one triangle of A. A zero on the diagonal gives infinities.
void solve_triangular(Tensors inputs, Tensors outputs, bool upper);

// A [n, n] -> [n] numbers whose product is the determinant.
void determinant_factors(Tensors inputs, Tensors outputs);

// A [n, n] -> the lower triangular L with L Lᴴ = A, reading A's lower triangle.
void cholesky(Tensors inputs, Tensors outputs);

// A -> L and U in one matrix, int32 [k] row exchanges, and the int32 place of the first zero pivot, or 0. As
// in LAPACK, rows count from 1.
void lu(Tensors inputs, Tensors outputs);

// A -> Q [m, c], R [c, n], where c is k or m, or R alone.
void qr(Tensors inputs, Tensors outputs);

// A [n, n] -> float64 [n] rising eigenvalues, and perhaps [n, n] eigenvectors, reading A's lower triangle.
void hermitian_eigen(Tensors inputs, Tensors outputs);

// A -> float64 [k] falling singular values, and perhaps U [m, k] and Vᴴ [k, n], or U [m, m] and Vᴴ [n, n].
void svd(Tensors inputs, Tensors outputs);

}  // namespace oarlock::factorizations
