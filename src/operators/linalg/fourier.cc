#include "operators/linalg/fourier.h"

#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace oarlock {
namespace {

using Signal = std::vector<std::complex<double>>;

// Eigen spends time in proportion to each prime factor of the length.
bool has_large_factor(int64_t length) {
  constexpr int64_t kLargestCheapFactor = 31;
  for (int64_t factor = 2; factor <= kLargestCheapFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// The forward transform of one length above 1. A length with a large factor goes by Bluestein's identity,
// jk = (j² + k² - (k - j)²) / 2, which makes it a convolution that can be padded to a power of two.
class Transform {
 public:
  explicit Transform(int64_t length) {
    if (!has_large_factor(length)) return;
    Signal kernel(std::bit_ceil(static_cast<size_t>(2 * length - 1)));
    for (int64_t k = 0; k < length; ++k) {
      const double turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * turns));
      kernel[k] = kernel[(kernel.size() - k) % kernel.size()] = std::conj(chirp_.back());
    }
    engine_.fwd(kernel_spectrum_, kernel);
  }

  void run(const Signal& signal, Signal& spectrum) {
    if (chirp_.empty()) return engine_.fwd(spectrum, signal);
    padded_.assign(kernel_spectrum_.size(), 0);
    for (size_t k = 0; k < chirp_.size(); ++k) padded_[k] = signal[k] * chirp_[k];
    engine_.fwd(product_, padded_);
    for (size_t k = 0; k < product_.size(); ++k) product_[k] *= kernel_spectrum_[k];
    engine_.inv(padded_, product_);
    for (size_t k = 0; k < chirp_.size(); ++k) spectrum[k] = padded_[k] * chirp_[k];
  }

  // Eigen does half the work on a real signal.
  void run(const std::vector<double>& signal, Signal& spectrum) {
    if (chirp_.empty()) return engine_.fwd(spectrum, signal);
    run(Signal(signal.begin(), signal.end()), spectrum);
  }

 private:
  Eigen::FFT<double> engine_;
  Signal chirp_, kernel_spectrum_, padded_, product_;
};

}  // namespace

void fourier_transform(const Tensor& input, const Tensor& output, bool forward) {
  // Eigen counts in int, and padding can make a length four times larger.
  constexpr int64_t kMaxLength = int64_t{1} << 28;
  const int64_t length = input.dim(-1);
  if (input.size() == 0 || length == 1) return output.assign(input);
  require(length <= kMaxLength, "a Fourier transform of {} points is past the limit of {}", length,
          kMaxLength);

  Transform transform(length);
  Signal spectrum(length);
  const auto transform_rows = [&]<class T>(std::vector<T> signal) {
    for (int64_t start = 0; start < input.size(); start += length) {
      convert_elements(input.bytes() + start * size_of(input.dtype()), input.dtype(), signal.data(),
                       kDTypeOf<T>, length);
      transform.run(signal, spectrum);
      // The backward transform is the forward one at the negated frequencies.
      if (!forward) std::reverse(spectrum.begin() + 1, spectrum.end());
      convert_elements(spectrum.data(), DType::kComplex128, output.bytes() + start * size_of(output.dtype()),
                       output.dtype(), length);
    }
  };
  is_complex(input.dtype()) ? transform_rows(Signal(length)) : transform_rows(std::vector<double>(length));
}

}  // namespace oarlock
