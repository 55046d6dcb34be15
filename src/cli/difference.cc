#include "cli/difference.h"

#include <cmath>

namespace oarlock {
namespace {

// A complex number counts as its two parts.
Tensor as_doubles(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor.converted(DType::kFloat64);
  return {DType::kFloat64, {2 * tensor.size()}, tensor.converted(DType::kComplex128).buffer()};
}

}  // namespace

void Difference::add(const LodTensor& actual, const LodTensor& expected) {
  is_comparable_ = is_comparable_ && actual.tensor.dtype() == expected.tensor.dtype() &&
                   actual.tensor.shape() == expected.tensor.shape() && actual.lod == expected.lod;
  if (!is_comparable_) return;
  const Tensor left = as_doubles(actual.tensor);
  const Tensor right = as_doubles(expected.tensor);
  const double* a = left.data<double>();
  const double* b = right.data<double>();
  double squares = 0, expected_squares = 0;
  for (int64_t i = 0; i < left.size(); ++i) {
    if (std::isfinite(b[i])) {
      largest_expected_ = std::max(largest_expected_, std::abs(b[i]));
      expected_squares += b[i] * b[i];
    }
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double gap = std::isfinite(a[i] - b[i]) ? std::abs(a[i] - b[i]) : INFINITY;
    squares += gap * gap;
    if (gap <= largest_) continue;
    largest_ = gap;
    worst_ = {is_complex(actual.tensor.dtype()) ? i / 2 : i, a[i], b[i]};
  }
  norms_ += std::sqrt(squares);
  expected_norms_ += std::sqrt(expected_squares);
}

double Difference::ratio(double difference, double expected) const {
  if (!is_comparable_) return NAN;
  return difference == 0 ? 0 : expected == 0 ? INFINITY : difference / expected;
}

}  // namespace oarlock
