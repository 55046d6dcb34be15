// The ONNX writer's rules that no stored operator case reaches.
#include "backends/onnx/onnx.h"

#include <gmock/gmock.h>

#include "backends/half_range.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

TEST(Onnx, KeepsAConstantThatGivesTheResultItsAxes) {
  Sketch sketch(1, 1);
  const Value x = sketch.input(Shape());
  const auto first_operation = [&](ScalarOp op, const Shape& shape) {
    const Value y = map(op, {x, constant(Tensor::of<float>({0}, shape))});
    return onnx::translate({{"x", x.type()}}, {{"y", y}}).model.operations.front().type;
  };
  EXPECT_EQ(first_operation(ScalarOp::kMax, {}), "Relu");
  EXPECT_EQ(first_operation(ScalarOp::kMax, {1}), "Max");
  EXPECT_EQ(first_operation(ScalarOp::kLeaky, {}), "LeakyRelu");
  EXPECT_NE(first_operation(ScalarOp::kLeaky, {1}), "LeakyRelu");
}

TEST(Onnx, GivesTensorRtOnlyScalesThatAreTheRatioOfTheSizes) {
  Sketch sketch(1, 1);
  const auto is_taken = [](const Value& x, float scale, bool for_tensorrt = true) {
    const Value y = resize(x, {{scaled(x.dim(1), scale), scale}, {scaled(x.dim(2), scale), scale}},
                           {.method = Sampling::kLinear});
    return onnx::refusal(y.node(), {.for_tensorrt = for_tensorrt}).empty();
  };
  const Value free = sketch.input({1, 4, 4, 1});
  EXPECT_TRUE(is_taken(free, 2));
  EXPECT_FALSE(is_taken(free, 1.5));
  EXPECT_TRUE(is_taken(free, 1.5, false));
  EXPECT_TRUE(is_taken(sketch.weight({1, 4, 4, 1}), 1.5));
  EXPECT_FALSE(is_taken(sketch.weight({1, 4, 5, 1}), 1.5));
}

TEST(HalfRange, GoesByTheLargestFiniteElement) {
  const auto fits = [](float a, float b) { return fits_half(constant(Tensor::of<float>({a, b}, {2}))); };
  EXPECT_TRUE(fits(1e-9f, 1));
  EXPECT_TRUE(fits(0, -std::numeric_limits<float>::infinity()));
  EXPECT_FALSE(fits(0, 1e-9f));
  EXPECT_FALSE(fits(1, -1e5f));
}

}  // namespace
}  // namespace oarlock
