// The factorizations that work by elimination, and the linear systems that they solve.
#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "operators/linalg/matrix_stack.h"

namespace oarlock::factorizations {

// Eigen binds a reference to the first element even of an empty right-hand side.
void solve(Tensors inputs, Tensors outputs) {
  if (outputs[0].size() == 0) return;
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    const Eigen::PartialPivLU<Matrix<T>> factors(a);
    require((factors.matrixLU().diagonal().array() != T(0)).all(), "matrix {} of the input is singular",
            index);
    const Matrix<T> x = factors.solve(Matrix<T>(matrix_at<T>(inputs[1], index)));
    matrix_at<T>(outputs[0], index) = x;
  });
}

void solve_triangular(Tensors inputs, Tensors outputs, bool upper) {
  if (outputs[0].size() == 0) return;
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    Matrix<T> x = matrix_at<T>(inputs[1], index);
    if (upper) {
      a.template triangularView<Eigen::Upper>().solveInPlace(x);
    } else {
      a.template triangularView<Eigen::Lower>().solveInPlace(x);
    }
    matrix_at<T>(outputs[0], index) = x;
  });
}

void determinant_factors(Tensors inputs, Tensors outputs) {
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    const Eigen::PartialPivLU<Matrix<T>> factors(a);
    auto pivots = vector_at<T>(outputs[0], index);
    pivots = factors.matrixLU().diagonal();
    pivots(0) *= static_cast<double>(factors.permutationP().determinant());
  });
}

void cholesky(Tensors inputs, Tensors outputs) {
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    const Eigen::LLT<Matrix<T>> factors(a);
    require(factors.info() == Eigen::Success, "matrix {} of the input is not positive definite", index);
    matrix_at<T>(outputs[0], index) = factors.matrixL();
  });
}

// Eigen's own takes only square matrices, and does not tell its row exchanges.
void lu(Tensors inputs, Tensors outputs) {
  for_each_matrix(inputs[0], [&]<class T>(Matrix<T> a, int64_t index) {
    auto exchanges = vector_at<int32_t>(outputs[1], index);
    int32_t& first_zero = outputs[2].data<int32_t>()[index];
    for (Eigen::Index k = 0; k < exchanges.size(); ++k) {
      // LAPACK's measure of a complex pivot.
      const auto size = [&](Eigen::Index row) {
        return std::abs(std::real(a(row, k))) + std::abs(std::imag(a(row, k)));
      };
      Eigen::Index pivot = k;
      for (Eigen::Index row = k + 1; row < a.rows(); ++row) {
        if (size(row) > size(pivot)) pivot = row;
      }
      exchanges(k) = static_cast<int32_t>(pivot + 1);
      if (size(pivot) == 0) {
        if (first_zero == 0) first_zero = static_cast<int32_t>(k + 1);
        continue;
      }
      a.row(k).swap(a.row(pivot));
      auto multipliers = a.col(k).tail(a.rows() - k - 1);
      multipliers /= T(a(k, k));
      for (Eigen::Index column = k + 1; column < a.cols(); ++column) {
        a.col(column).tail(multipliers.size()) -= multipliers * a(k, column);
      }
    }
    matrix_at<T>(outputs[0], index) = a;
  });
}

}  // namespace oarlock::factorizations
