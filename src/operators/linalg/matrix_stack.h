// Moving one matrix of a stack between a tensor and Eigen.
#pragma once

#include <Eigen/Core>

#include "operators/linalg/factorizations.h"

namespace oarlock::factorizations {

// The only matrix types in use, since each further one would compile Eigen's algorithms again.
template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
auto matrix_at(const Tensor& stack, int64_t index) {
  using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<RowMajor>(stack.data<T>() + index * stack.dim(-2) * stack.dim(-1), stack.dim(-2),
                              stack.dim(-1));
}

template <class T>
auto vector_at(const Tensor& stack, int64_t index) {
  return Eigen::Map<Eigen::Vector<T, Eigen::Dynamic>>(stack.data<T>() + index * stack.dim(-1), stack.dim(-1));
}

// Calls `body(matrix, index)` with a copy of each matrix. Empty ones leave the outputs zero.
template <class Body>
void for_each_matrix(const Tensor& stack, const Body& body) {
  if (stack.size() == 0) return;
  for (int64_t index = 0; index < stack.size() / (stack.dim(-2) * stack.dim(-1)); ++index) {
    if (is_complex(stack.dtype())) {
      body(Matrix<std::complex<double>>(matrix_at<std::complex<double>>(stack, index)), index);
    } else {
      body(Matrix<double>(matrix_at<double>(stack, index)), index);
    }
  }
}

}  // namespace oarlock::factorizations
