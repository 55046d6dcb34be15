// The CPU backend's elementwise expressions, copies and reductions on random graphs, and the accuracy of its
// functions.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "backends/cpu/cpu.h"
#include "graph/node.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

Shape random_shape(Sketch& sketch, int64_t rank, bool may_be_empty = true) {
  Shape shape(rank);
  for (int64_t& extent : shape) extent = sketch.data.between(1, 5);
  if (rank == 0) return shape;
  shape[sketch.data.between(0, rank - 1)] =
      sketch.data.pick({may_be_empty ? 0 : 1, 3, 8, 15, 16, 17, 33, 70, rank < 4 ? 530 : 9});
  return shape;
}

// A float32 value that broadcasts to `like`.
Value random_operand(Sketch& sketch, const Value& like, bool specials) {
  Random& random = sketch.choices;
  Shape shape = hints(like.shape());
  if (shape.empty()) return sketch.coarse_input(shape, false);
  const int64_t axis = random.between(0, like.rank() - 1);
  switch (random.between(0, 5)) {
    case 0:
      return scalar(random.pick({0., 1., -0.5, 2.}), DType::kFloat32);
    case 1:
      for (int64_t& extent : shape) extent = random.one_in(2) ? 1 : extent;
      return sketch.coarse_input(shape, false);
    case 2:
      shape[axis] = 2 * shape[axis] + 1;
      return slice(sketch.coarse_input(shape, specials), axis, 1, INT32_MAX, 2);
    case 3:
      return flip(sketch.coarse_input(shape, specials), axis);
    case 4:
      std::swap(shape[axis], shape.back());
      return swap_axes(sketch.coarse_input(shape, specials), axis, -1);
    default:
      shape[axis] = random.one_in(2) ? 1 : shape[axis];
      const DType dtype =
          random.pick({DType::kBool, DType::kInt8, DType::kInt32, DType::kInt64, DType::kFloat64});
      return cast(sketch.input(sketch.data.floats(shape, 3).converted(dtype)), DType::kFloat32);
  }
}

// An operation whose result is correctly rounded, so that it is the same in every backend.
Value exact_operation(Random& random, const Value& a, const Value& b, const Value& c) {
  using enum ScalarOp;
  switch (random.between(0, 7)) {
    case 0:
      return map(random.pick({kNegate, kAbs, kFloor, kCeil, kTrunc, kRoundEven, kRoundAway, kSqrt}), {a});
    case 1:
      return where(map(random.pick({kEqual, kLess, kLessEqual}), {a, b}), b, c);
    case 2:
      return cast(map(random.pick({kAnd, kOr, kXor}), {a < b, ~(c <= a)}), DType::kFloat32);
    case 3:
      return a / (abs(b) + 1);
    default:
      return map(random.pick({kAdd, kSubtract, kMultiply, kMin, kMax, kLeaky}), {a, b});
  }
}

TEST(CpuMap, FusesBroadcastsViewsMasksAndCasts) {
  expect_on_random_graphs(100, kFewRoundings, [](Sketch& sketch) {
    using enum ScalarOp;
    Random& random = sketch.choices;
    const bool specials = random.one_in(2);
    Values values{sketch.coarse_input(random_shape(sketch, random.between(0, 4)), specials)};
    const auto any = [&] {
      return random.one_in(2) ? values[random.between(0, std::ssize(values) - 1)]
                              : random_operand(sketch, values[0], specials);
    };
    for (int64_t count = random.pick({1, 2, 4, 8, 30}); count > 0; --count) {
      const Values operands{values.back(), any(), any()};
      values.push_back(exact_operation(random, operands[0], operands[1], operands[2]));
    }
    return Values{map(random.pick({kExp, kLog, kTanh, kErf, kSigmoid, kHardSwish, kGelu}), {values.back()}),
                  any()};
  });
}

TEST(CpuMap, MultipliesByASigmoidThatMayHaveOtherReaders) {
  expect_on_random_graphs(30, kFewRoundings, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    const bool specials = random.one_in(2);
    const Value x = sketch.coarse_input(random_shape(sketch, random.between(0, 4)), specials);
    const Value gate = map(ScalarOp::kSigmoid, {x * 3});
    const Value factor =
        random.pick({x, gate, map(ScalarOp::kSigmoid, {-x}), random_operand(sketch, x, specials)});
    const Value product = random.one_in(2) ? factor * gate : gate * factor;
    return {random.one_in(3) ? product + gate : product};
  });
}

DType random_type(Random& random) {
  using enum DType;
  return random.pick({kBool, kUInt8, kInt16, kInt32, kInt32, kInt64, kInt64, kFloat32, kFloat64, kFloat64});
}

// Small numbers with ties and zeros; the floats may hold NaN and infinities too.
Value typed_input(Sketch& sketch, const Shape& shape, DType dtype) {
  if (is_float(dtype)) return cast(sketch.coarse_input(shape, sketch.choices.one_in(2)), dtype);
  return sketch.input(sketch.data.floats(shape, 4).converted(DType::kInt8).converted(dtype));
}

TEST(CpuMap, WorksInEveryType) {
  expect_on_random_graphs(150, kExact, [](Sketch& sketch) {
    using enum ScalarOp;
    Random& random = sketch.choices;
    const DType dtype = random_type(random);
    Shape shape = random_shape(sketch, random.between(1, 3));
    const Value a = typed_input(sketch, shape, dtype);
    shape[random.between(0, a.rank() - 1)] = 1;
    const Value b = flip(typed_input(sketch, shape, dtype), -1);
    const Value mask = map(random.pick({kEqual, kLess, kLessEqual}), {a, b});
    Values results{mask, where(mask, a, b), cast(a, random_type(random)), cast(a, DType::kFloat16),
                   map(random.pick({kAdd, kSubtract, kMultiply, kMin, kMax}), {a, b})};
    if (!is_float(dtype)) results.push_back(map(random.pick({kAnd, kOr, kXor}), {~a, b}));
    if (dtype != DType::kBool) results.push_back(abs(a) - -b);
    if (is_integer(dtype))
      results.push_back(map(random.pick({kDivide, kFloorDivide, kRemainder}), {a, b | 1}));
    return results;
  });
}

TEST(CpuMap, DividesFloatsDownward) {
  expect_on_random_graphs(20, kExact, [](Sketch& sketch) {
    const DType dtype = sketch.choices.pick({DType::kFloat32, DType::kFloat64});
    const Shape shape = random_shape(sketch, 2);
    // Quarters over tenths are often within a rounding of a whole number.
    const Value a = cast(sketch.coarse_input(shape, sketch.choices.one_in(3)), dtype);
    const Value b = cast(sketch.coarse_input(shape, sketch.choices.one_in(3)), dtype) * 0.1;
    return Values{map(ScalarOp::kFloorDivide, {a, b}), a % b, a * 0x1p60 % b};
  });
}

TEST(CpuMap, FunctionsOfDoubles) {
  expect_on_random_graphs(10, 0x1p-50, [](Sketch& sketch) {
    const Value x = typed_input(sketch, random_shape(sketch, 2), DType::kFloat64);
    return Values{exp(x), tanh(x * 200), x / 3};
  });
}

TEST(CpuMap, SharesLargeTensorsBetweenThreads) {
  expect_on_random_graphs(4, kExact, [](Sketch& sketch) {
    const Value x = sketch.coarse_input({3, sketch.data.between(20, 30), sketch.data.pick({300, 600})}, true);
    const Value y = maximum(x, random_operand(sketch, x, true));
    return Values{concat({y, x}, 2),
                  transpose(y, sketch.choices.pick<Axes>({{1, 2, 0}, {2, 0, 1}, {1, 0, 2}}))};
  });
}

// One operation that moves or selects elements, or that a transpose or a slice can pass through.
Value random_move(Sketch& sketch, const Value& x) {
  Random& random = sketch.choices;
  const int64_t axis = random.between(0, x.rank() - 1);
  const int64_t other = random.between(0, x.rank() - 1);
  switch (random.between(0, 15)) {
    case 0:
      return slice(x, axis, x.dim(axis) / 3, INT32_MAX, random.between(1, 2));
    case 1:
      return flip(x, axis);
    case 2:
      return concat({x, -x, narrow(x, axis, 0, random.between(0, 1))}, axis);
    case 3:
      return x.rank() > 2 ? pick(x, axis, random.pick({0, -1})) : narrow(x, axis, x.dim(axis) / 2, 1);
    case 4:
      return x.rank() > 2 && axis > 0 ? flatten(x, axis - 1, axis) : x;
    case 5:
      return x.rank() < 5 ? stack({x, abs(x)}, axis) : x;
    case 6:
      return pad(x, axis, random.between(0, 2), 1, -1);
    case 7:
      return x - reduce(x, Combine::kMax, {axis}, true);
    case 8:
      return scan(x, Combine::kMin, axis);
    case 9:
      return gather(x, from_dims({x.dim(axis) - 1, 0, 0}), axis);
    case 10:
      return x + cast(arg_reduce(x, axis, true, true), x.dtype());
    case 11:
      return x.rank() < 5 ? sliding_windows(x, axis, {2, random.between(1, 2), 1, 1, 0}) : x;
    case 12: {
      std::vector<Range> region = whole_ranges(x);
      region[axis].count = 1;
      return update(x, region, narrow(x, axis, x.dim(axis) - 1, 1) + 1);
    }
    case 13:
      return x.rank() < 5 ? unsqueeze(x, axis) : x;
    default:
      return move_axis(x, axis, other);
  }
}

TEST(CpuMovement, SurvivesThePassesOnAnyChainOfViews) {
  expect_on_random_graphs(200, kExact, [](Sketch& sketch) {
    Random& random = sketch.choices;
    Shape shape(random.between(2, 4));
    for (int64_t& extent : shape) extent = sketch.data.pick({1, 2, 3, 4, 5, 9});
    const DType dtype =
        random.pick({DType::kFloat32, DType::kFloat32, DType::kFloat32, DType::kInt64, DType::kInt16});
    Values values{
        move_axis(sketch.input(sketch.data.floats(shape, 50).converted(dtype)), -1, random.between(0, 1))};
    for (int64_t count = random.between(1, 7); count > 0; --count)
      values.push_back(random_move(sketch, values.back()));
    if (random.one_in(2)) return Values{values.back()};
    return Values{values.back(), values[random.between(0, std::ssize(values) - 1)]};
  });
}

TEST(CpuMovement, TransposesLargeAndSmallPlanesOfEveryType) {
  expect_on_random_graphs(60, kExact, [](Sketch& sketch) {
    Shape shape{sketch.data.between(2, 9), 0, 0, 0};
    for (int64_t& extent : std::span(shape).subspan(1))
      extent = sketch.data.pick({2, 3, 4, 7, 8, 16, 19, 35});
    Value x = sketch.input(sketch.data.floats(shape, 100).converted(random_type(sketch.choices)));
    for (int turn = 0; turn < 2; ++turn)
      x = move_axis(x, sketch.choices.between(0, 3), sketch.choices.between(0, 3));
    return Values{x};
  });
}

TEST(CpuMovement, ShufflesPixelsInOneCopy) {
  const auto draw = [](Sketch& sketch) {
    const Value x =
        channels_last(sketch.input({sketch.data.between(1, 3), 12, 5, sketch.data.between(2, 9)}));
    const Value blocks = transpose(reshape(x, {x.dim(0), x.dim(1), x.dim(2), 3, 2, 2}), {0, 1, 4, 2, 5, 3});
    return Values{channels_first(reshape(blocks, {x.dim(0), x.dim(1) * 2, x.dim(2) * 2, 3}))};
  };
  EXPECT_THAT(expect_as_reference(draw, kExact).steps, testing::ElementsAre("copy"));
}

TEST(CpuIndexing, GathersAndScattersEveryType) {
  expect_on_random_graphs(60, kExact, [](Sketch& sketch) {
    using enum Combine;
    Random& random = sketch.choices;
    const DType dtype = random_type(random);
    Shape shape = random_shape(sketch, random.between(1, 3), false);
    const Value x = typed_input(sketch, shape, dtype);
    shape[0] = sketch.data.between(0, 6);
    const Value rows = iota(sketch.input({shape[0]}).dim(0)) * 7 % x.dim(0);
    const Value target = random.one_in(2) ? x : full(x.shape(), 1, dtype);
    return Values{gather(x, rows), scatter(target, rows, typed_input(sketch, shape, dtype),
                                           random.pick({kReplace, kSum, kProduct, kMax, kMin}))};
  });
}

TEST(CpuProduct, OfDoubles) {
  expect_on_random_graphs(20, kExact, [](Sketch& sketch) {
    const auto doubles = [&](const Shape& shape) {
      return cast(sketch.coarse_input(shape, false), DType::kFloat64);
    };
    const int64_t depth = sketch.data.pick({0, 1, 5, 9, 20});
    const int64_t columns = sketch.data.pick({1, 7, 32, 33, 70});
    const bool turned = sketch.choices.one_in(2);
    const Value a = doubles({2, sketch.data.between(1, 9), depth});
    const Value b =
        doubles({sketch.choices.between(1, 2), turned ? columns : depth, turned ? depth : columns});
    return Values{matmul(a, b, false, turned)};
  });
}

TEST(CpuReduction, ReducesAndScansEveryType) {
  expect_on_random_graphs(80, kExact, [](Sketch& sketch) {
    using enum Combine;
    Random& random = sketch.choices;
    const Value x = typed_input(sketch, random_shape(sketch, 3, false), random_type(random));
    const Combine combine = random.pick({kSum, kProduct, kMax, kMin});
    // Products of floats are exact only if their factors are powers of two.
    const Value terms =
        combine == kProduct && is_float(x.dtype()) ? where(x < 0, -1, full({}, 1, x.dtype())) : x;
    const int64_t axis = random.between(0, 2);
    return Values{reduce(terms, combine, {axis, random.between(0, 2)}), scan(terms, combine, axis),
                  arg_reduce(x, axis, random.one_in(2))};
  });
}

TEST(CpuReduction, OverAnyAxes) {
  expect_on_random_graphs(80, kFewRoundings, [](Sketch& sketch) {
    Random& random = sketch.choices;
    const Combine combine = random.pick({Combine::kSum, Combine::kMean, Combine::kMax, Combine::kMin});
    const Shape shape = random_shape(sketch, random.between(1, 4), combine == Combine::kSum);
    const Value x = sketch.coarse_input(shape, random.one_in(2));
    Axes axes = all_axes(x);
    std::erase_if(axes, [&](int64_t) { return random.one_in(2); });
    return Values{reduce(x, combine, axes, random.one_in(2))};
  });
}

TEST(CpuReduction, PositionsPreferTheFirstAndNan) {
  expect_on_random_graphs(30, kExact, [](Sketch& sketch) {
    const Value x = sketch.coarse_input(random_shape(sketch, 3, false), sketch.choices.one_in(2));
    const int64_t axis = sketch.choices.between(0, 2);
    return Values{arg_reduce(x, axis, true), arg_reduce(x, axis, false)};
  });
}

TEST(CpuReduction, PositionsInLongRows) {
  expect_on_random_graphs(12, kExact, [](Sketch& sketch) {
    const Tensor x = sketch.data.floats({3, sketch.data.between(60, 330)}, 100);
    const DType dtype = sketch.choices.pick({DType::kInt32, DType::kFloat32, DType::kFloat64});
    if (is_float(dtype)) x.data<float>()[sketch.data.between(0, x.size() - 1)] = NAN;
    const Value rows = sketch.input(x.converted(dtype));
    return Values{arg_reduce(rows, 1, true), arg_reduce(rows, 1, false)};
  });
}

TEST(CpuReduction, OfSquaresInOnePass) {
  expect_on_random_graphs(30, kLongSum, [](Sketch& sketch) {
    const Value x = sketch.input(
        {sketch.data.between(0, 2), sketch.data.between(0, 70), 2, sketch.data.pick({1, 17, 260})});
    const Axes axes = sketch.choices.pick<Axes>({{1}, {1, 2}, {3}, {2, 3}, {1, 3}});
    return Values{mean(square(x - mean(x, axes, true)), axes), sum(square(x), axes),
                  sum(square(x - 1), axes)};
  });
}

TEST(CpuReduction, SoftmaxAndNorm) {
  expect_on_random_graphs(50, kLongSum, [](Sketch& sketch) {
    Random& random = sketch.choices;
    const Value x = sketch.coarse_input(random_shape(sketch, 3), random.one_in(3));
    const Values affine{sketch.input({x.dim(-1).hint()}), sketch.input({x.dim(-1).hint()})};
    const Value logits = x * random.pick({1, 50});
    return Values{softmax(logits, random.between(0, 2)), layer_norm(x, affine[0], affine[1], 1e-2)};
  });
}

TEST(CpuReduction, SharesLargeTensorsBetweenThreads) {
  expect_on_random_graphs(3, kLongSum, [](Sketch& sketch) {
    const Value x = sketch.input({sketch.data.pick({1, 3}), 1500, sketch.data.pick({19, 37})});
    return Values{mean(x, {1}),           sum(x, {2}),
                  softmax(x, 1),          softmax(x, 2),
                  arg_reduce(x, 1, true), layer_norm(x, {}, {}, 1e-5)};
  });
}

TEST(CpuSession, ChangesItsLastResultInPlaceUnlessAnotherHoldsIt) {
  Symbols symbols;
  const Tensor start = Tensor::of<float>({0, 5});
  const Value x = make_input(symbols, 0, start);
  const Value step = make_input(symbols, 1, Tensor::of<float>({1}));
  const auto executable = cpu::compile({update(x, {{0, 1}}, step)});
  const auto session = executable->start();
  Workspace workspace;
  session->bind(Extents(), workspace);
  const auto run = [&](Tensor array, float number) {
    const std::array inputs{std::move(array), Tensor::of<float>({number})};
    std::vector<Tensor> outputs;
    session->run(inputs, outputs, workspace);
    return outputs[0];
  };
  const Tensor held = run(start, 1);
  Tensor spare = run(held, 2);
  const std::byte* place = spare.bytes();
  const Tensor last = run(std::move(spare), 3);
  EXPECT_THAT(start.to_vector<float>(), testing::ElementsAre(0, 5));
  EXPECT_THAT(held.to_vector<float>(), testing::ElementsAre(1, 5));
  EXPECT_THAT(last.to_vector<float>(), testing::ElementsAre(3, 5));
  EXPECT_EQ(last.bytes(), place);
}

TEST(CpuSession, ReadsTheExtentsOfItsLatestBind) {
  Symbols symbols;
  const Dim counter = symbols.symbol({}, 1);
  const auto executable = cpu::compile({from_dims({counter})});
  const auto session = executable->start();
  Workspace workspace;
  std::array<Extents, 2> extents;
  for (const int64_t turn : {0, 1}) {
    ASSERT_TRUE(symbols.evaluate(Shape{10 + turn}, extents[turn]));
    session->bind(extents[turn], workspace);
    std::vector<Tensor> outputs;
    session->run({}, outputs, workspace);
    EXPECT_EQ(outputs[0].item<int64_t>(), 10 + turn);
  }
}

// ---- The bounds that kernels/vector_math.h states.

// Floats of every exponent, and many more where the functions bend.
Tensor sample_points() {
  std::vector<float> points{0, FLT_MAX, INFINITY, NAN};
  for (uint32_t bits = std::bit_cast<uint32_t>(FLT_MIN); bits < std::bit_cast<uint32_t>(FLT_MAX);
       bits += 400'009)
    points.push_back(std::bit_cast<float>(bits));
  for (int step = 0; step < 20'000; ++step) points.push_back(static_cast<float>(step * step) * 2.6e-7f);
  for (size_t i = 0, count = points.size(); i < count; ++i) points.push_back(-points[i]);
  return Tensor::of(points);
}

// The error must be within `bound` times the larger of the true value and `floor`.
void expect_accurate(ScalarOp op, double (*exact)(double), double bound, double floor) {
  static const Tensor points = sample_points();
  Symbols symbols;
  const Value x = make_input(symbols, 0, points);
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    const auto executable = cpu::compile({map(op, {x})}, kernels);
    const auto session = executable->start();
    const Extents hints;
    Workspace workspace;
    std::vector<Tensor> outputs;
    session->bind(hints, workspace);
    session->run({&points, 1}, outputs, workspace);
    const float* results = outputs[0].data<float>();
    for (const float point : points.elements<float>()) {
      const double wanted = exact(point);
      const float got = *results++;
      if (got == static_cast<float>(wanted) || (std::isnan(got) && std::isnan(wanted))) continue;
      // Results below the least normal float may be flushed to zero.
      if (got == 0 && std::abs(wanted) < FLT_MIN) continue;
      ASSERT_LE(std::abs(got - wanted), bound * std::max(std::abs(wanted), floor))
          << kernels.name << ": " << to_text(op) << "(" << point << ") = " << got;
    }
  }
}

double exact_exp(double x) { return std::exp(x); }
double exact_tanh(double x) { return std::tanh(x); }

TEST(VectorMath, IsWithinItsBoundRelativeToTheLargerOfTheValueAndOne) {
  constexpr double kBound = 4e-7;
  expect_accurate(ScalarOp::kExp, exact_exp, kBound, 1);
  expect_accurate(ScalarOp::kTanh, exact_tanh, kBound, 1);
  expect_accurate(
      ScalarOp::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, kBound, 1);
  expect_accurate(
      ScalarOp::kErf, [](double x) { return std::erf(x); }, kBound, 1);
  expect_accurate(
      ScalarOp::kGelu, [](double x) { return x * std::erfc(-x / std::sqrt(2.)) / 2; }, kBound, 1);
  expect_accurate(
      ScalarOp::kLog, [](double x) { return std::log(x); }, kBound, 1);
}

TEST(VectorMath, HighwaysFunctionsHoldOutsideTheirRangesToo) {
  constexpr double kBound = 5e-7;  // Four units in the last place.
  expect_accurate(ScalarOp::kExpm1, ::expm1, kBound, 1);
  expect_accurate(ScalarOp::kLog1p, ::log1p, kBound, 1);
  expect_accurate(ScalarOp::kSin, sin, kBound, 1);
  expect_accurate(ScalarOp::kCos, cos, kBound, 1);
  expect_accurate(ScalarOp::kAtan, atan, kBound, 1);
}

TEST(VectorMath, ExpAndTanhAreWithinTheirBoundRelativeToTheValue) {
  expect_accurate(ScalarOp::kExp, exact_exp, 1e-6, 0);
  expect_accurate(ScalarOp::kTanh, exact_tanh, 1e-6, 0);
}

}  // namespace
}  // namespace oarlock
