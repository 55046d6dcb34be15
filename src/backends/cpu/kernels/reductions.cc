// Sums, extremes, softmax and normalisation, along rows or down columns.
#include "backends/cpu/kernels/vector_math.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

// Long sums are taken in blocks, so that rounding grows with the number of blocks and not of elements.
constexpr int64_t kBlockRows = 64;

template <Reduction kReduction>
OARLOCK_INLINE Vec combine(Vec a, Vec b) {
  return kReduction == Reduction::kSum   ? a + b
         : kReduction == Reduction::kMax ? maximum(a, b)
                                         : minimum(a, b);
}

template <Reduction kReduction>
OARLOCK_INLINE Vec neutral() {
  return kReduction == Reduction::kSum   ? zero()
         : kReduction == Reduction::kMax ? hn::Neg(hn::Inf(Tag()))
                                         : hn::Inf(Tag());
}

// Reduces `term(offset)` at `count` offsets `stride` apart.
template <Reduction kReduction, class Term>
OARLOCK_INLINE Vec reduce_terms(int64_t count, int64_t stride, const Term& term) {
  Vec even = neutral<kReduction>();
  Vec odd = even;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    even = combine<kReduction>(even, combine<kReduction>(term(i * stride), term((i + 1) * stride)));
    odd = combine<kReduction>(odd, combine<kReduction>(term((i + 2) * stride), term((i + 3) * stride)));
  }
  for (; i < count; ++i) even = combine<kReduction>(even, term(i * stride));
  return combine<kReduction>(even, odd);
}

// Reduces `function(vector)` over a row, into every lane. `function` also sees the offset and the lanes in
// use.
template <Reduction kReduction, class Function>
OARLOCK_INLINE Vec reduce_row(const float* x, int64_t count, const Function& function) {
  Vec total = neutral<kReduction>();
  const int64_t vectors = count / kLanes;
  for (int64_t first = 0; first < vectors; first += kBlockRows) {
    const auto term = [&](int64_t offset) __attribute__((always_inline)) {
      return function(load(x + first * kLanes + offset), first * kLanes + offset, kLanes);
    };
    total = combine<kReduction>(total,
                                reduce_terms<kReduction>(lesser(kBlockRows, vectors - first), kLanes, term));
  }
  if (const int64_t lanes = count % kLanes; lanes > 0) {
    const Vec last = function(load(x + count - lanes, lanes), count - lanes, lanes);
    total = combine<kReduction>(total, hn::IfThenElse(hn::FirstN(Tag(), lanes), last, neutral<kReduction>()));
  }
  if (kReduction == Reduction::kSum) return hn::SumOfLanes(Tag(), total);
  if (!hn::AllFalse(Tag(), hn::IsNaN(total))) return hn::NaN(Tag());
  return kReduction == Reduction::kMax ? hn::MaxOfLanes(Tag(), total) : hn::MinOfLanes(Tag(), total);
}

template <Reduction kReduction>
OARLOCK_INLINE Vec reduce_row(const float* x, int64_t count) {
  return reduce_row<kReduction>(x, count, [](Vec v, int64_t, int64_t) { return v; });
}

template <Reduction kReduction>
void reduce_columns_as(const float* x, int64_t stride, int64_t rows, int64_t columns, float scale,
                       float* out) {
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    const int64_t count = lesser(kBlockRows, rows - first);
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t lanes = columns - column;
      const float* top = x + first * stride + column;
      Vec total =
          reduce_terms<kReduction>(count, stride, [&](int64_t offset) { return load(top + offset, lanes); });
      if (first > 0) total = combine<kReduction>(total, load(out + column, lanes));
      store(first + count == rows ? total * splat(scale) : total, out + column, lanes);
    }
  }
}

OARLOCK_INLINE Vec squared(Vec x) { return x * x; }

void square_columns(const float* x, int64_t stride, int64_t rows, int64_t columns, float scale, float* out) {
  constexpr int64_t kAtOnce = 256;
  for (int64_t first = 0; first < columns; first += kAtOnce) {
    const int64_t count = lesser(kAtOnce, columns - first);
    Vec totals[kAtOnce / kLanes];
    for (int64_t j = 0; j < count; j += kLanes) totals[j / kLanes] = zero();
    for (int64_t row = 0; row < rows; row += kBlockRows) {
      for (int64_t j = 0; j < count; j += kLanes) {
        const float* top = x + row * stride + first + j;
        const Vec centre = load(out + first + j, count - j);
        totals[j / kLanes] += reduce_terms<Reduction::kSum>(
            lesser(kBlockRows, rows - row), stride,
            [&](int64_t offset) { return squared(load(top + offset, count - j) - centre); });
      }
    }
    for (int64_t j = 0; j < count; j += kLanes)
      store(totals[j / kLanes] * splat(scale), out + first + j, count - j);
  }
}

OARLOCK_INLINE Vec square_row(const float* x, int64_t count, Vec centre) {
  return reduce_row<Reduction::kSum>(x, count, [&](Vec v, int64_t, int64_t) { return squared(v - centre); });
}

void reduce_columns(Reduction reduction, const float* x, int64_t stride, int64_t rows, int64_t columns,
                    float scale, float* out) {
  const auto function = reduction == Reduction::kSquares ? square_columns
                        : reduction == Reduction::kSum   ? reduce_columns_as<Reduction::kSum>
                        : reduction == Reduction::kMax   ? reduce_columns_as<Reduction::kMax>
                                                         : reduce_columns_as<Reduction::kMin>;
  function(x, stride, rows, columns, scale, out);
}

void reduce_rows(Reduction reduction, const float* x, int64_t rows, int64_t columns, float scale,
                 float* out) {
  for (int64_t row = 0; row < rows; ++row, x += columns) {
    out[row] = scale * hn::GetLane(reduction == Reduction::kSquares ? square_row(x, columns, splat(out[row]))
                                   : reduction == Reduction::kSum   ? reduce_row<Reduction::kSum>(x, columns)
                                   : reduction == Reduction::kMax   ? reduce_row<Reduction::kMax>(x, columns)
                                                                  : reduce_row<Reduction::kMin>(x, columns));
  }
}

OARLOCK_INLINE Vec shifted_exp(Vec x, Vec largest, float lowest) {
  return exp_in_range(at_least(x - largest, splat(lowest)));
}

void softmax_rows(const float* x, int64_t rows, int64_t columns, float lowest, float* out) {
  for (int64_t row = 0; row < rows; ++row, x += columns, out += columns) {
    const Vec largest = reduce_row<Reduction::kMax>(x, columns);
    const Vec total = reduce_row<Reduction::kSum>(
        x, columns, [&](Vec v, int64_t offset, int64_t lanes) __attribute__((always_inline)) {
          const Vec e = shifted_exp(v, largest, lowest);
          store(e, out + offset, lanes);
          return e;
        });
    const Vec scale = splat(1) / total;
    for (int64_t i = 0; i < columns; i += kLanes)
      store(load(out + i, columns - i) * scale, out + i, columns - i);
  }
}

// For one vector of columns. Returns the factors.
OARLOCK_INLINE Vec exp_down(const float* x, int64_t stride, int64_t rows, int64_t lanes, float lowest,
                            float* out) {
  const Vec largest =
      reduce_terms<Reduction::kMax>(rows, stride, [&](int64_t offset) { return load(x + offset, lanes); });
  return splat(1) / reduce_terms<Reduction::kSum>(rows, stride, [&](int64_t offset) OARLOCK_LAMBDA {
           const Vec e = shifted_exp(load(x + offset, lanes), largest, lowest);
           store(e, out + offset, lanes);
           return e;
         });
}

void exp_columns(float* x, int64_t rows, int64_t columns, float lowest, float* factors) {
  for (int64_t column = 0; column < columns; column += kLanes)
    store(exp_down(x + column, columns, rows, kLanes, lowest, x + column), factors + column);
}

void softmax_columns(const float* x, int64_t stride, int64_t rows, int64_t columns, float lowest,
                     float* out) {
  for (int64_t column = 0; column < columns; column += kLanes, x += kLanes, out += kLanes) {
    const int64_t lanes = columns - column;
    const Vec scale = exp_down(x, stride, rows, lanes, lowest, out);
    for (int64_t row = 0; row < rows; ++row)
      store(load(out + row * stride, lanes) * scale, out + row * stride, lanes);
  }
}

void norm_rows(const float* x, int64_t rows, int64_t columns, const float* gain, const float* bias,
               float epsilon, float* out) {
  const Vec count = splat(static_cast<float>(columns));
  for (int64_t row = 0; row < rows; ++row, x += columns, out += columns) {
    const Vec mean = reduce_row<Reduction::kSum>(x, columns) / count;
    const Vec scale = splat(1) / hn::Sqrt(square_row(x, columns, mean) / count + splat(epsilon));
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t lanes = columns - i;
      store(hn::MulAdd((load(x + i, lanes) - mean) * scale, load(gain + i, lanes), load(bias + i, lanes)),
            out + i, lanes);
    }
  }
}

}  // namespace

void add_reductions(Kernels& kernels) {
  kernels.reduce_columns = reduce_columns;
  kernels.reduce_rows = reduce_rows;
  kernels.softmax_rows = softmax_rows;
  kernels.softmax_columns = softmax_columns;
  kernels.exp_columns = exp_columns;
  kernels.norm_rows = norm_rows;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
