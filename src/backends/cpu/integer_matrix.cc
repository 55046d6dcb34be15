#include "backends/cpu/integer_matrix.h"

#include <numeric>

namespace oarlock::cpu {
namespace {

// Between the weight and its words, which are [columns, taps, words].
struct WordLayout {
  WordLayout(const IntegerKernels& kernels, const Shape& shape)
      : columns(shape[0]),
        channels(shape[1]),
        taps(element_count(std::span(shape).subspan(2))),
        in_word(kernels.values_per_word),
        words(ceil_div(channels, in_word)) {}

  // Calls `visit(byte of the weight, its part of a word)`.
  template <class Visit>
  void for_each(int8_t* bytes, const Tensor& all_words, const Visit& visit) const {
    const auto walk = [&, count = channels, step = taps, line = words * in_word](auto* parts) {
      for (int64_t column = 0; column < columns; ++column, bytes += count * step) {
        for (int64_t tap = 0; tap < step; ++tap, parts += line) {
          for (int64_t i = 0; i < count; ++i) visit(bytes[i * step + tap], parts[i]);
        }
      }
    };
    in_word == 4 ? walk(reinterpret_cast<int8_t*>(all_words.bytes()))
                 : walk(reinterpret_cast<int16_t*>(all_words.bytes()));
  }

  int64_t columns, channels, taps, in_word, words;
};

}  // namespace

std::shared_ptr<const PackedMatrices> packed_integers(const Kernels& kernels, const Weight& weight,
                                                      int64_t groups) {
  return weight.form<PackedMatrices>(format("{} words {}", kernels.name, groups), [&] {
    const WordLayout layout(kernels.integers, weight.shape());
    const int64_t depth = layout.taps * layout.words;
    const MatrixLayout matrix{layout.columns / groups, depth, depth, 1};
    const Tensor bytes = weight.tensor();
    Tensor words = Tensor::zeros(DType::kFloat32, {layout.columns, depth});
    layout.for_each(bytes.data<int8_t>(), words, [](int8_t byte, auto& part) { part = byte; });
    PackedMatrices packed(kernels, std::move(words), matrix, groups,
                          Panels(kernels.integers.product, kernels.lanes, depth, matrix.columns));

    // sum((a + offset) w) = sum(a w) + offset sum(w)
    packed.initial_sums.resize(layout.columns + kMaxLanes);
    const int64_t count = layout.channels * layout.taps;
    for (int64_t column = 0; kernels.integers.input_offset != 0 && column < layout.columns; ++column) {
      const int8_t* first = bytes.data<int8_t>() + column * count;
      packed.initial_sums[column] = -kernels.integers.input_offset * std::accumulate(first, first + count, 0);
    }
    weight.recover_from([packed, matrix, layout, shape = weight.shape()] {
      Tensor plain(DType::kInt8, shape);
      layout.for_each(plain.data<int8_t>(), packed.unpacked(matrix),
                      [](int8_t& byte, auto part) { byte = static_cast<int8_t>(part); });
      return plain;
    });
    return packed;
  });
}

}  // namespace oarlock::cpu
