// The reference loops, one for each core operator.
#pragma once

#include <complex>

#include "graph/node.h"

namespace oarlock::reference {

struct Call {
  const Extents& extents;
  std::span<const Tensor> inputs, outputs;
};

void compute(const core::Map& op, const Call& call);

void compute(const core::Reduce& op, const Call& call);
void compute(const core::ArgReduce& op, const Call& call);
void compute(const core::Scan& op, const Call& call);
void compute(const core::TopK& op, const Call& call);
void compute(const core::Scatter& op, const Call& call);

void compute(const core::Strided& op, const Call& call);
void compute(const core::Update& op, const Call& call);
void compute(const core::Concat& op, const Call& call);
void compute(const core::Gather& op, const Call& call);

void compute(const core::MatMul& op, const Call& call);
void compute(const core::Softmax& op, const Call& call);
void compute(const core::Norm& op, const Call& call);
void compute(const core::Recurrent& op, const Call& call);

void compute(const core::Conv& op, const Call& call);
void compute(const core::ConvTranspose& op, const Call& call);
void compute(const core::Pool& op, const Call& call);
void compute(const core::Resize& op, const Call& call);

using Complex = std::complex<double>;

// Arithmetic is done in the widest type of each kind, and rounded once. Calls `visitor(T{})` with that type.
template <class Visitor>
void visit_wide(DType dtype, const Visitor& visitor) {
  if (is_complex(dtype)) return visitor(Complex{});
  if (is_float(dtype)) return visitor(double{});
  return visitor(int64_t{});
}

template <class T>
void store(const std::vector<T>& values, const Tensor& target) {
  convert_elements(values.data(), kDTypeOf<T>, target.bytes(), target.dtype(), target.size());
}

// Integers wrap on overflow, and NaN wins a maximum or a minimum.
template <class T>
T combined(Combine combine, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (combine == Combine::kReplace) return b;
  if (combine == Combine::kProduct)
    return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  if constexpr (!std::is_same_v<T, Complex>) {
    if (combine == Combine::kMax) return a != a || a > b ? a : b;
    if (combine == Combine::kMin) return a != a || a < b ? a : b;
  }
  return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
}

void check_indices(std::span<const int64_t> indices, int64_t extent);

}  // namespace oarlock::reference
