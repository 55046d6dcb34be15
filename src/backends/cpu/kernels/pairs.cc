// Products that trade a third of their multiplications for additions, for processors whose additions have
// pipes of their own. See Balance in kernels.h. Zen 5 reaches 1.45 times the peak of its multipliers so.
#include "backends/cpu/kernels/tile_product.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
namespace oarlock::cpu::OARLOCK_ISA {
namespace {

struct Pairs : Floats<1> {
  static constexpr bool kPairs = true;
};

OARLOCK_INLINE Vec magnitude(const float* from) { return hn::Abs(load(from)); }

// The power of two that is nearest to `size`, and one over it. Both are normal numbers.
struct PowerOfTwo {
  explicit PowerOfTwo(Vec size) {
    const auto exponent = hn::BitCast(Words(), clamp(size * splat(1.4142135f), 0x1p-120f, 0x1p120f)) &
                          hn::Set(Words(), 0x7f800000);
    power = hn::BitCast(Tag(), exponent);
    inverse = hn::BitCast(Tag(), hn::Set(Words(), 0x7f000000) - exponent);
  }

  Vec power, inverse;
};

// One vector of a packed matrix's columns.
struct ColumnVector {
  ColumnVector(const WeightBalance& b, int64_t column) : depth(b.depth) {
    const int64_t panel = column / b.panel_width * b.panel_width;
    stride = lesser(b.panel_width, whole_vectors(b.columns) - panel);
    first = b.packed + panel * b.depth + (column - panel);
  }

  // The mean magnitude of each column, after row k is multiplied by `factor(k)`.
  template <class Factor>
  Vec mean(const Factor& factor) const {
    Vec sums[4] = {zero(), zero(), zero(), zero()};
    for (int64_t k = 0; k < depth; k += 4) {
      OARLOCK_UNROLL for (int i = 0; i < 4; ++i) {
        if (k + i < depth) sums[i] = hn::MulAdd(magnitude(first + (k + i) * stride), factor(k + i), sums[i]);
      }
    }
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) / splat(static_cast<float>(depth));
  }

  float* first;
  int64_t stride, depth;
};

// Leaves what each row is to be multiplied by in `b.scratch`, and says how many rows are all zeros. Negative
// if a weight is too large or not a number.
int64_t balance_depth(const WeightBalance& b) {
  for (int64_t k = 0; k < b.depth; ++k) store(zero(), b.scratch + k * kLanes);
  for (int64_t column = 0; column < b.columns; column += kLanes) {
    const ColumnVector weights(b, column);
    const Vec mean = weights.mean([](int64_t) { return splat(1); });
    if (!hn::AllTrue(Tag(), hn::Lt(mean, splat(0x1p60f)))) return -1;
    const Vec scale = PowerOfTwo(mean).inverse;
    for (int64_t k = 0; k < b.depth; ++k) {
      float* sums = b.scratch + k * kLanes;
      store(hn::MulAdd(magnitude(weights.first + k * weights.stride), scale, load(sums)), sums);
    }
  }
  int64_t empty_rows = 0;
  for (int64_t k = 0; k < b.depth; ++k) {
    const float sum = sum_of_lanes(load(b.scratch + k * kLanes));
    const PowerOfTwo size(splat(sum / static_cast<float>(b.columns)));
    // Inputs or weights of one sign would make the terms that are taken away grow with the depth, and not
    // with its root. So rows are negated by a pattern that has no period.
    const float sign = (static_cast<uint64_t>(k * k) * 0x9e3779b97f4a7c15 >> 63) == 0 ? 1.f : -1.f;
    b.depth_factors[k] = sign * hn::GetLane(size.power);
    b.scratch[k] = sign * hn::GetLane(size.inverse);
    empty_rows += sum == 0 ? 1 : 0;
  }
  return empty_rows;
}

bool balance_weights(const WeightBalance& b) {
  const int64_t empty_rows = balance_depth(b);
  if (empty_rows < 0) return false;
  const int64_t most_gaps = empty_rows + (b.depth - empty_rows) / 4;
  int64_t sparse_columns = 0;
  for (int64_t column = 0; column < b.columns; column += kLanes) {
    const ColumnVector weights(b, column);
    const Vec mean = weights.mean([&](int64_t k) { return hn::Abs(splat(b.scratch[k])); });
    // The root of the mean square, were they normally distributed.
    const PowerOfTwo size(mean * splat(1.25f));
    Vec gaps = zero();
    const auto scaled = [&](int64_t k) OARLOCK_LAMBDA {
      float* place = weights.first + k * weights.stride;
      const Vec weight = load(place) * splat(b.scratch[k]) * size.inverse;
      store(weight, place);
      gaps += hn::IfThenElseZero(hn::Lt(hn::Abs(weight), splat(0x1p-8f)), splat(1));
      return weight;
    };
    Vec term = zero();
    int64_t k = 0;
    for (; k + kPairedDepth <= b.depth; k += kPairedDepth) {
      scaled(k);
      term = hn::NegMulAdd(scaled(k + 1), scaled(k + 2), term);
    }
    for (; k < b.depth; ++k) scaled(k);
    const auto is_empty = hn::Eq(mean, zero());
    store(term, b.column_terms + column);
    store(hn::IfThenZeroElse(is_empty, size.power), b.column_factors + column);
    sparse_columns +=
        hn::CountTrue(Tag(), hn::AndNot(is_empty, hn::Gt(gaps, splat(static_cast<float>(most_gaps)))));
  }
  // Training leaves a few channels dead, and those are sparse.
  return sparse_columns <= b.columns / 8;
}

// The sums of a row's squares and of its pairs' negated products, both still spread over the lanes.
OARLOCK_INLINE void measure_row(const float* x, const float* factors, int64_t depth, Vec& all_squares,
                                Vec& all_terms) {
  // The lanes that hold the second of a pair, in each of three vectors.
  constexpr __mmask16 kSeconds[kPairedDepth] = {0x4924, 0x2492, 0x9249};
  Vec squares[kPairedDepth] = {zero(), zero(), zero()};
  Vec terms[kPairedDepth] = {zero(), zero(), zero()};
  Vec previous = zero();
  const auto add = [&](int64_t k, int64_t lanes, int i) OARLOCK_LAMBDA {
    const Vec v = load(x + k, lanes) * load(factors + k);
    const __m512i firsts =
        _mm512_maskz_alignr_epi32(0xFFFF, _mm512_castps_si512(v.raw), _mm512_castps_si512(previous.raw), 15);
    terms[i].raw = _mm512_mask3_fnmadd_ps(_mm512_castsi512_ps(firsts), v.raw, terms[i].raw, kSeconds[i]);
    squares[i] = hn::MulAdd(v, v, squares[i]);
    previous = v;
  };
  int64_t k = 0;
  for (; k + kPairedDepth * kLanes <= depth; k += kPairedDepth * kLanes) {
    OARLOCK_UNROLL for (int i = 0; i < kPairedDepth; ++i) add(k + i * kLanes, kLanes, i);
  }
  OARLOCK_UNROLL for (int i = 0; i < kPairedDepth; ++i, k += kLanes) {
    if (k < depth) add(k, depth - k, i);
  }
  all_squares = squares[0] + squares[1] + squares[2];
  all_terms = terms[0] + terms[1] + terms[2];
}

bool is_zeros(const float* x, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    if (!hn::AllTrue(Tag(), hn::Eq(load(x + i), zero()))) return false;
  }
  return true;
}

// As many rows as a vector has lanes, of which `count` exist. They may lie in `out` itself. One whose squares
// leave the range of a float is not scaled.
bool balance_group(const float* const (&rows)[kLanes], int64_t count, int64_t depth,
                   const float* depth_factors, float* out, int64_t stride, float* terms, float* factors) {
  Vec row_squares[kLanes];
  Vec row_terms[kLanes];
  for (int64_t i = 0; i < count; ++i)
    measure_row(rows[i], depth_factors, depth, row_squares[i], row_terms[i]);
  for (int64_t i = count; i < kLanes; ++i) row_squares[i] = row_terms[i] = splat(1);
  const Vec mean_square = unfolded<kLanes>(row_squares, 0) * splat(1 / static_cast<float>(depth));
  const auto in_range = hn::And(hn::Gt(mean_square, splat(0x1p-80f)), hn::Lt(mean_square, splat(0x1p80f)));
  const PowerOfTwo size(hn::IfThenElse(in_range, hn::Sqrt(mean_square), splat(1)));
  store(unfolded<kLanes>(row_terms, 0) * size.inverse * size.inverse, terms);
  store(size.inverse, factors);
  for (int64_t i = 0; i < count; ++i) {
    const Vec scale = splat(factors[i]);
    const float* x = rows[i];
    float* to = out + i * stride;
    int64_t k = 0;
    for (; k + kLanes <= depth; k += kLanes) store(load(x + k) * load(depth_factors + k) * scale, to + k);
    if (k < depth) store(load(x + k, depth - k) * load(depth_factors + k) * scale, to + k);
  }
  store(size.power, factors);
  bool can_pair = true;
  for (uint32_t unusual = ~in_range.raw & 0xFFFF; unusual != 0; unusual &= unusual - 1) {
    const int i = __builtin_ctz(unusual);
    // Padding is common, and gives exact zeros.
    if (is_zeros(out + i * stride, depth)) {
      factors[i] = 0;
    } else {
      can_pair = false;
    }
  }
  return can_pair;
}

bool balance_rows(const PanelProduct& p, const float* depth_factors, float* out, int64_t stride, float* terms,
                  float* factors) {
  const float* line = p.a + p.first_row / p.line_length * p.line_stride;
  int64_t column = p.first_row % p.line_length;
  bool can_pair = true;
  for (int64_t first = 0; first < p.m - p.first_row; first += kLanes, out += kLanes * stride) {
    const int64_t count = lesser(kLanes, p.m - p.first_row - first);
    const float* rows[kLanes];
    for (int64_t i = 0; i < count; ++i) {
      const float* x = line + column * p.a_stride;
      rows[i] = p.taps > 1 ? out + i * stride : x + *p.tap_offsets;
      for (int64_t tap = 0; p.taps > 1 && tap < p.taps; ++tap) {
        for (int64_t k = 0; k < p.run; k += kLanes)
          store(load(x + p.tap_offsets[tap] + k, p.run - k), out + i * stride + tap * p.run + k, p.run - k);
      }
      if (++column < p.line_length) continue;
      line += p.line_stride;
      column = 0;
    }
    can_pair &= balance_group(rows, count, p.taps * p.run, depth_factors, out, stride, terms + first,
                              factors + first);
  }
  return can_pair;
}

}  // namespace

void add_pairs(Kernels& kernels) { kernels.pairs = {product_kernel<Pairs>(), balance_weights, balance_rows}; }

}  // namespace oarlock::cpu::OARLOCK_ISA
#endif
