// The factorizations that work by reflections and rotations.
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "operators/linalg/matrix_stack.h"

// These make room ahead of time by destroying a member and constructing it again, so that a failed allocation
// frees it twice. Everything that they size is also sized where it is used.
#define OARLOCK_SKIP_ALLOCATION(Scalar, Preconditioner, Case)               \
  template <>                                                               \
  void Eigen::internal::qr_preconditioner_impl<                             \
      Eigen::MatrixX<Scalar>, Eigen::Preconditioner, Eigen::internal::Case, \
      true>::allocate(const Eigen::JacobiSVD<Eigen::MatrixX<Scalar>, Eigen::Preconditioner>&) {}
#if !EIGEN_VERSION_AT_LEAST(3, 4, 90)
OARLOCK_SKIP_ALLOCATION(double, ColPivHouseholderQRPreconditioner, PreconditionIfMoreRowsThanCols)
OARLOCK_SKIP_ALLOCATION(double, ColPivHouseholderQRPreconditioner, PreconditionIfMoreColsThanRows)
OARLOCK_SKIP_ALLOCATION(std::complex<double>, HouseholderQRPreconditioner, PreconditionIfMoreRowsThanCols)
OARLOCK_SKIP_ALLOCATION(std::complex<double>, HouseholderQRPreconditioner, PreconditionIfMoreColsThanRows)
#endif
#undef OARLOCK_SKIP_ALLOCATION

namespace oarlock::factorizations {
namespace {

// Divide and conquer is much the faster on large matrices, but too slow to compile a second time.
template <class T>
using SvdSolver = std::conditional_t<std::is_same_v<T, double>, Eigen::BDCSVD<Matrix<T>>,
                                     Eigen::JacobiSVD<Matrix<T>, Eigen::HouseholderQRPreconditioner>>;

}  // namespace

void qr(Tensors inputs, Tensors outputs) {
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    const Eigen::HouseholderQR<Matrix<T>> factors(a);
    auto r = matrix_at<T>(outputs.back(), index);
    r = factors.matrixQR().topRows(r.rows()).template triangularView<Eigen::Upper>();
    if (outputs.size() == 1) return;
    Matrix<T> q = Matrix<T>::Identity(a.rows(), r.rows());
    q.applyOnTheLeft(factors.householderQ());
    matrix_at<T>(outputs[0], index) = q;
  });
}

void hermitian_eigen(Tensors inputs, Tensors outputs) {
  const bool vectors = outputs.size() > 1;
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    const Eigen::SelfAdjointEigenSolver<Matrix<T>> solver(
        a, vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    require(solver.info() == Eigen::Success, "the eigenvalues of matrix {} do not converge; is it finite?",
            index);
    vector_at<double>(outputs[0], index) = solver.eigenvalues();
    if (vectors) matrix_at<T>(outputs[1], index) = solver.eigenvectors();
  });
}

void svd(Tensors inputs, Tensors outputs) {
  const bool vectors = outputs.size() > 1;
  const bool full = vectors && outputs[1].dim(-1) != outputs[2].dim(-2);
  const int wanted =
      full ? Eigen::ComputeFullU | Eigen::ComputeFullV : Eigen::ComputeThinU | Eigen::ComputeThinV;
  for_each_matrix(inputs[0], [&]<class T>(const Matrix<T>& a, int64_t index) {
    const SvdSolver<T> factors(a, vectors ? wanted : 0);
    require(factors.info() == Eigen::Success,
            "the singular values of matrix {} do not converge; is it finite?", index);
    vector_at<double>(outputs[0], index) = factors.singularValues();
    if (!vectors) return;
    matrix_at<T>(outputs[1], index) = factors.matrixU();
    matrix_at<T>(outputs[2], index) = factors.matrixV().adjoint();
  });
}

}  // namespace oarlock::factorizations
