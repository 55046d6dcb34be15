#include "operators/sequences/loops.h"

namespace oarlock {

const Value& real(const Value& x) {
  if (x.dtype() != DType::kFloat32 && x.dtype() != DType::kFloat64) {
    unsupported("{} is neither float32 nor float64; cast it first", x);
  }
  return x;
}

template <class T>
void add_product(std::span<const T> vector, const T* matrix, std::span<T> total) {
  for (const T factor : vector) {
    for (size_t j = 0; j < total.size(); ++j) total[j] += factor * matrix[j];
    matrix += total.size();
  }
}

template <class T>
void max_plus_product(std::span<const T> vector, const T* matrix, std::span<T> best) {
  for (size_t j = 0; j < best.size(); ++j) best[j] = vector[0] + matrix[j];
  for (const T term : vector.subspan(1)) {
    matrix += best.size();
    for (size_t j = 0; j < best.size(); ++j) best[j] = std::max(best[j], term + matrix[j]);
  }
}

template <class T>
void reduce_rows(const T* matrix, int64_t rows, bool largest, std::span<T> result) {
  std::copy_n(matrix, result.size(), result.begin());
  for (int64_t i = 1; i < rows; ++i) {
    matrix += result.size();
    for (size_t j = 0; j < result.size(); ++j) {
      result[j] = largest ? std::max(result[j], matrix[j]) : result[j] + matrix[j];
    }
  }
}

template void add_product(std::span<const float>, const float*, std::span<float>);
template void add_product(std::span<const double>, const double*, std::span<double>);
template void max_plus_product(std::span<const float>, const float*, std::span<float>);
template void max_plus_product(std::span<const double>, const double*, std::span<double>);
template void reduce_rows(const float*, int64_t, bool, std::span<float>);
template void reduce_rows(const double*, int64_t, bool, std::span<double>);

}  // namespace oarlock
