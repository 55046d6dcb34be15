#include "backends/cpu/word_matrix.h"

#include <numeric>

namespace oarlock::cpu {
namespace {

// Between the weight and its words, which are [columns, taps, words].
struct WordLayout {
  WordLayout(const WordKernels& kernels, const Shape& shape)
      : columns(shape[0]),
        channels(shape[1]),
        taps(element_count(std::span(shape).subspan(2))),
        in_word(kernels.values_per_word),
        words(ceil_div(channels, in_word)) {}

  // Calls `visit(element of the weight, its part of a word)`, with both as integers.
  template <class Visit>
  void for_each(const Tensor& weight, const Tensor& all_words, const Visit& visit) const {
    const auto walk = [&]<class Element, class Part>(Element, Part) {
      auto* elements = reinterpret_cast<Element*>(weight.bytes());
      auto* parts = reinterpret_cast<Part*>(all_words.bytes());
      const WordLayout local = *this;  // Stores of bytes cannot alias a copy.
      for (int64_t column = 0; column < local.columns; ++column, elements += local.channels * local.taps) {
        for (int64_t tap = 0; tap < local.taps; ++tap, parts += local.words * local.in_word) {
          for (int64_t i = 0; i < local.channels; ++i) visit(elements[i * local.taps + tap], parts[i]);
        }
      }
    };
    if (weight.dtype() == DType::kBFloat16) return walk(int16_t{}, int16_t{});
    in_word == 4 ? walk(int8_t{}, int8_t{}) : walk(int8_t{}, int16_t{});
  }

  int64_t columns, channels, taps, in_word, words;
};

// sum((a + offset) w) = sum(a w) + offset sum(w)
std::vector<int32_t> offset_corrections(const Tensor& weight, int offset) {
  std::vector<int32_t> corrections(weight.dim(0) + kMaxLanes);
  const int64_t count = weight.size() / weight.dim(0);
  for (int64_t column = 0; offset != 0 && column < weight.dim(0); ++column) {
    const int8_t* first = weight.data<int8_t>() + column * count;
    corrections[column] = -offset * std::accumulate(first, first + count, 0);
  }
  return corrections;
}

}  // namespace

std::shared_ptr<const PackedMatrices> packed_words(const Kernels& kernels, const WordKernels& words,
                                                   const Weight& weight, int64_t groups) {
  return weight.form<PackedMatrices>(format("{} {} {}", kernels.name, words.name, groups), [&] {
    const WordLayout layout(words, weight.shape());
    const int64_t depth = layout.taps * layout.words;
    const MatrixLayout matrix{layout.columns / groups, depth, depth, 1};
    const Tensor plain = weight.tensor();
    Tensor all_words = Tensor::zeros(DType::kFloat32, {layout.columns, depth});
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant to extend.
    layout.for_each(plain, all_words, [](auto element, auto& part) { part = element; });
    PackedMatrices packed(kernels, std::move(all_words), matrix, groups,
                          Panels(words.product, kernels.lanes, depth, matrix.columns));
    if (plain.dtype() == DType::kInt8) packed.initial_sums = offset_corrections(plain, words.input_offset);
    weight.recover_from([packed, matrix, layout, dtype = weight.dtype(), shape = weight.shape()] {
      Tensor recovered(dtype, shape);
      layout.for_each(recovered, packed.unpacked(matrix), []<class Element>(Element& element, auto part) {
        element = static_cast<Element>(part);
      });
      return recovered;
    });
    return packed;
  });
}

}  // namespace oarlock::cpu
