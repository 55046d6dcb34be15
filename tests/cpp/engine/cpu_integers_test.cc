// The integer kernels. Every scale here is a power of two and every sum below 2^24, so the reference's floats
// are exact integer arithmetic, and the results must be equal to the bit.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/isa.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

using testing::Contains;
using testing::ElementsAre;

enum class Spread : uint8_t { kEven, kExtreme };

Tensor whole_numbers(Random& random, const Shape& shape, Spread spread) {
  Tensor tensor = random.floats(shape, 140);
  for (float& x : tensor.elements<float>())
    x = spread == Spread::kExtreme ? (x < 70 ? -128.f : 127.f)
                                   : std::clamp(std::round(x), -128.f, 127.f) + 0.f;
  return tensor;
}

Value quantize(const Value& x, double factor, bool ties_away) {
  if (ties_away) return map(ScalarOp::kRoundAway, {clamp(x, -127 / factor, 127 / factor) * factor});
  return clamp(map(ScalarOp::kRoundEven, {x * factor}), -128, 127);
}

Value quantized_input(Sketch& sketch, const Shape& shape, Spread spread) {
  const Value x = sketch.input(whole_numbers(sketch.data, shape, spread));
  return quantize(sketch.choices.one_in(3) ? relu(x) : x,
                  spread == Spread::kExtreme ? 1 : sketch.choices.pick({0.5, 1., 2.}),
                  sketch.choices.one_in(2));
}

// Requantises, adds a quantised residual, and so on.
Value with_tail(Sketch& sketch, Value x) {
  Random& random = sketch.choices;
  if (random.one_in(4)) return x;
  x = quantize(x, 0x1p-9, random.one_in(2));
  if (random.one_in(2)) {
    const Value other =
        reshape(sketch.input(whole_numbers(sketch.data, hints(x.shape()), Spread::kEven)), x.shape());
    x = x * 0.5 + (random.one_in(3) ? other : quantize(other, 1, true) * 0.25);
  }
  if (random.one_in(2)) x = relu(x);
  return random.one_in(2) ? quantize(x, 1, random.one_in(2)) : x;
}

Value convolve(Sketch& sketch, const Value& x, int64_t outputs, const Window& window, int64_t groups,
               Spread spread) {
  const Shape filter{outputs, x.dim(-1).hint() / groups, window[0].size, window[1].size};
  return conv(x, constant(whole_numbers(sketch.choices, filter, spread)), window, groups);
}

Window random_window(Random& random) {
  Window window(2);
  for (WindowAxis& axis : window) {
    axis = {random.pick({1, 3, 3, 5}), random.pick({1, 1, 2}), random.pick({1, 1, 1, 2})};
    axis.before = axis.after = axis.span() / 2;
  }
  return window;
}

void expect_exact(int rounds, const std::function<Value(Sketch&, Spread)>& product) {
  expect_on_random_graphs(rounds, kExact, [&](Sketch& sketch) -> Values {
    return {with_tail(sketch, product(sketch, sketch.choices.pick({Spread::kEven, Spread::kExtreme})))};
  });
}

bool has_integers() { return cpu::available_kernels().back().integers.product.multiply_panel != nullptr; }

TEST(CpuIntegers, MatrixProductsAreExact) {
  expect_exact(30, [](Sketch& sketch, Spread spread) {
    const int64_t depth = sketch.choices.pick({1, 2, 3, 5, 16, 63, 130, 1021});
    const Value x =
        quantized_input(sketch, {sketch.data.pick({1, 2, 7, 25, depth < 64 ? 250 : 9}), depth}, spread);
    return matmul(x, constant(whole_numbers(sketch.choices, {depth, sketch.channels()}, spread)));
  });
}

TEST(CpuIntegers, ConvolutionsAreExact) {
  expect_exact(30, [](Sketch& sketch, Spread spread) {
    const int64_t groups = sketch.choices.pick({1, 1, 2});
    const int64_t channels = groups * sketch.choices.pick({1, 3, 4, 6});
    const Value x =
        quantized_input(sketch, {2, sketch.data.between(1, 3), sketch.data.between(1, 12), channels}, spread);
    return convolve(sketch, x, groups * sketch.channels(), random_window(sketch.choices), groups, spread);
  });
}

TEST(CpuIntegers, DepthwiseConvolutionsAreExact) {
  expect_exact(30, [](Sketch& sketch, Spread spread) {
    const int64_t channels = sketch.channels();
    const Value x =
        quantized_input(sketch, {1, sketch.data.between(1, 5), sketch.data.between(1, 30), channels}, spread);
    return convolve(sketch, x, channels, random_window(sketch.choices), channels, spread);
  });
}

TEST(CpuIntegers, AChainStaysInBytes) {
  const auto draw = [](Sketch& sketch) -> Values {
    Value x = quantized_input(sketch, {1, 8, 4 * width_worth_chaining(8 * 8), 8}, Spread::kEven);
    x = quantize(relu(convolve(sketch, x, 8, Window(2), 1, Spread::kEven)), 0x1p-8, true);
    x = quantize(convolve(sketch, x * 0.5, 8, Window(2, {3, 1, 1, 1, 1}), 8, Spread::kEven), 0x1p-7, false);
    return {convolve(sketch, x, 3, Window(2), 1, Spread::kEven)};
  };
  const Compiled compiled = expect_as_reference(draw, kExact, 1, 1);
  if (!has_integers()) return;
  EXPECT_THAT(compiled.steps, Contains("dense int8 >"));
  EXPECT_THAT(compiled.steps, Contains("depthwise int8 >"));
  EXPECT_THAT(compiled.steps, testing::Not(Contains(testing::StartsWith("dequantize"))));
}

TEST(CpuIntegers, FindsTheStepOfEachChannel) {
  const auto draw = [](Sketch& sketch) -> Values {
    const Value steps = abs(sketch.weight({9})) + 0.01;
    const Value weight = constant(whole_numbers(sketch.choices, {20, 9}, Spread::kEven)) * steps;
    return {matmul(quantized_input(sketch, {5, 20}, Spread::kEven) * 0.013, weight)};
  };
  const Compiled compiled = expect_as_reference(draw, kFewRoundings);
  if (!has_integers()) return;
  EXPECT_THAT(compiled.steps, ElementsAre("quantize", "dense int8"));
}

TEST(CpuIntegers, WeightsOffTheGridStayInFloats) {
  const auto draw = [](Sketch& sketch) -> Values {
    return {matmul(quantized_input(sketch, {5, 20}, Spread::kEven), sketch.weight({20, 9}))};
  };
  EXPECT_THAT(expect_as_reference(draw, kFewRoundings).steps, Contains("dense"));
}

}  // namespace
}  // namespace oarlock
