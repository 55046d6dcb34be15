// What the integer products share. See WordKernels.
#pragma once

#include "backends/cpu/kernels/tile_product.h"

namespace oarlock::cpu::OARLOCK_ISA {

template <class PartOfWord, uint8_t kInputOffset>
struct IntegerArithmetic : Floats<1> {
  using Part = PartOfWord;
  static constexpr uint8_t kOffset = kInputOffset;
  static constexpr bool kIntegers = true;
};

template <class Arithmetic>
static void make_words(const void* values, int64_t rows, int64_t count, float* words) {
  const auto* x = static_cast<const int8_t*>(values);
  using Part = typename Arithmetic::Part;
  constexpr int64_t kInWord = sizeof(float) / sizeof(Part);
  const auto convert = [](auto parts, const int8_t* from, Part* to) OARLOCK_LAMBDA {
    const auto bytes = hn::LoadU(hn::Rebind<int8_t, decltype(parts)>(), from);
    if constexpr (sizeof(Part) == 1) {
      hn::StoreU(hn::Xor(bytes, hn::Set(parts, static_cast<Part>(Arithmetic::kOffset))), parts, to);
    } else {
      hn::StoreU(hn::PromoteTo(parts, bytes), parts, to);
    }
  };
  const int8_t* end = x + rows * count;
  if (count % kInWord == 0) {
    count *= rows;
    rows = 1;
  }
  auto* to = reinterpret_cast<Part*>(words);
  int64_t row = 0;
  for (; count < kInWord && row + kInWord < rows; ++row, x += count, to += kInWord)
    convert(hn::FixedTag<Part, kInWord>(), x, to);
  for (; row < rows; ++row, x += count) {
    int64_t i = 0;
    for (; i + kLanes * kInWord <= count; i += kLanes * kInWord)
      convert(hn::ScalableTag<Part>(), x + i, to + i);
    for (; i < count; i += kInWord) {
      if (HWY_LIKELY(x + i + kInWord <= end)) {
        convert(hn::FixedTag<Part, kInWord>(), x + i, to + i);
        continue;
      }
      int8_t last[kInWord] = {};
      for (int64_t j = 0; j < kInWord && x + i + j < end; ++j) last[j] = x[i + j];
      convert(hn::FixedTag<Part, kInWord>(), last, to + i);
    }
    to += i;
  }
}

template <class Arithmetic>
OARLOCK_INLINE WordKernels integer_kernels(const char* name) {
  return {name, product_kernel<Arithmetic>(), sizeof(float) / sizeof(typename Arithmetic::Part),
          Arithmetic::kOffset, make_words<Arithmetic>};
}

}  // namespace oarlock::cpu::OARLOCK_ISA
