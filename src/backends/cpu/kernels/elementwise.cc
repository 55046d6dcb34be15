// Functions of each element, and the gates of recurrent cells.
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/vector_math.h"

namespace oarlock::cpu::OARLOCK_ISA {
namespace {

// Calls `body(index, lanes)` for each vector of `count` elements. The lanes of a whole one are a constant.
template <class Body>
OARLOCK_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    body(i, kLanes);
    body(i + kLanes, kLanes);
  }
  for (; i < count; i += kLanes) body(i, count - i);
}

Vec truth(hn::Mask<Tag> mask) { return hn::IfThenElseZero(mask, splat(1)); }

Vec round_away(Vec x) {
  const Vec whole = hn::Trunc(x);
  return whole + hn::CopySign(truth(hn::Ge(hn::Abs(x - whole), splat(0.5f))), x);
}

// Highway's logarithm is for positive finite numbers only.
Vec logarithm(Vec x) {
  const Vec infinity = hn::Inf(Tag());
  const Vec positive = hn::IfThenElse(hn::Eq(x, infinity), x, hn::Log(Tag(), x));
  return hn::IfThenElse(hn::Gt(x, zero()), positive,
                        hn::IfThenElse(hn::Eq(x, zero()), hn::Neg(infinity), hn::NaN(Tag())));
}

void map(VectorOp op, const float* a, const float* b, const float* /*c*/, float* out, int64_t count) {
  const auto unary = [=](const auto& function) {
    for_each_vector(
        count, [=](int64_t i, int64_t lanes)
                   __attribute__((always_inline)) { store(function(load(a + i, lanes)), out + i, lanes); });
  };
  const auto binary = [=](const auto& function) {
    for_each_vector(
        count, [=](int64_t i, int64_t lanes) __attribute__((always_inline)) {
          store(function(load(a + i, lanes), load(b + i, lanes)), out + i, lanes);
        });
  };
  switch (op) {
    // clang-format off
    case VectorOp::kNegate: return unary([](Vec x) { return hn::Neg(x); });
    case VectorOp::kAbs: return unary([](Vec x) { return hn::Abs(x); });
    case VectorOp::kFloor: return unary([](Vec x) { return hn::Floor(x); });
    case VectorOp::kCeil: return unary([](Vec x) { return hn::Ceil(x); });
    case VectorOp::kTrunc: return unary([](Vec x) { return hn::Trunc(x); });
    case VectorOp::kRoundEven: return unary([](Vec x) { return hn::Round(x); });
    case VectorOp::kRoundAway: return unary([](Vec x) { return round_away(x); });
    case VectorOp::kSqrt: return unary([](Vec x) { return hn::Sqrt(x); });
    case VectorOp::kExp: return unary([](Vec x) { return exp(x); });
    case VectorOp::kLog: return unary([](Vec x) { return logarithm(x); });
    case VectorOp::kTanh: return unary([](Vec x) { return tanh(x); });
    case VectorOp::kErf: return unary([](Vec x) { return erf(x); });
    case VectorOp::kSigmoid: return unary([](Vec x) { return sigmoid(x); });
    case VectorOp::kHardSwish: return unary([](Vec x) { return hard_swish(x); });
    case VectorOp::kGelu: return unary([](Vec x) { return gelu(x); });
    case VectorOp::kAdd: return binary([](Vec x, Vec y) { return x + y; });
    case VectorOp::kSubtract: return binary([](Vec x, Vec y) { return x - y; });
    case VectorOp::kMultiply: return binary([](Vec x, Vec y) { return x * y; });
    case VectorOp::kDivide: return binary([](Vec x, Vec y) { return x / y; });
    case VectorOp::kMin: return binary([](Vec x, Vec y) { return minimum(x, y); });
    case VectorOp::kMax: return binary([](Vec x, Vec y) { return maximum(x, y); });
    case VectorOp::kGate: return binary([](Vec x, Vec y) { return gated(x, y); });
    case VectorOp::kLeaky: return binary([](Vec x, Vec y) { return leaky(x, y); });
    default: return;
      // clang-format on
  }
}

// One vector of each of a cell's arrays.
struct CellVectors {
  const CellStep& step;
  int64_t index, lanes;

  Vec of(const float* array, int gate = 0) const { return load(array + gate * step.width + index, lanes); }
  Vec input(int gate) const { return of(step.x, gate) + of(step.product, gate); }
  void put(Vec v, float* array) const { store(v, array + index, lanes); }

  void blend_hidden(Vec candidate) const {
    const Vec update = sigmoid(input(0));
    const Vec old = of(step.hidden);
    put(step.update_keeps_old ? hn::MulAdd(update, old - candidate, candidate)
                              : hn::MulAdd(update, candidate - old, old),
        step.hidden);
  }
};

template <class Body>
OARLOCK_INLINE void for_each_cell_vector(const CellStep& step, const Body& body) {
  for (int64_t i = 0; i < step.width; i += kLanes) body(CellVectors{step, i, step.width - i});
}

void lstm_cell(const CellStep& step) {
  // Two loops, each short enough for the processor to overlap its turns.
  for_each_cell_vector(step, [&](const CellVectors& v) {
    const Vec old = v.of(step.cell);
    const Vec input = sigmoid(hn::MulAdd(old, v.of(step.extra, 0), v.input(1)));
    const Vec forget = sigmoid(hn::MulAdd(old, v.of(step.extra, 1), v.input(2)));
    v.put(hn::MulAdd(tanh(v.input(0)), input, old * forget), step.cell);
  });
  for_each_cell_vector(step, [&](const CellVectors& v) {
    const Vec cell = v.of(step.cell);
    v.put(sigmoid(hn::MulAdd(cell, v.of(step.extra, 2), v.input(3))) * tanh(cell), step.hidden);
  });
}

void gru_reset(const CellStep& step) {
  for_each_cell_vector(
      step, [&](const CellVectors& v) { v.put(sigmoid(v.input(1)) * v.of(step.hidden), step.cell); });
}

void gru_cell(const CellStep& step) {
  for_each_cell_vector(step, [](const CellVectors& v) { v.blend_hidden(tanh(v.input(2))); });
}

void gru_late_cell(const CellStep& step) {
  for_each_cell_vector(step, [&](const CellVectors& v) {
    v.put(hn::MulAdd(sigmoid(v.input(1)), v.of(step.product, 2) + v.of(step.extra), v.of(step.x, 2)),
          step.cell);
  });
  for_each_cell_vector(step, [&](const CellVectors& v) { v.blend_hidden(tanh(v.of(step.cell))); });
}

}  // namespace

void add_elementwise(Kernels& kernels) {
  kernels.map = map;
  kernels.lstm_cell = lstm_cell;
  kernels.gru_reset = gru_reset;
  kernels.gru_cell = gru_cell;
  kernels.gru_late_cell = gru_late_cell;
}

}  // namespace oarlock::cpu::OARLOCK_ISA
