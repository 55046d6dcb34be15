// Each rewrite and each kind of fusion fires where it should, and changes no result.
#include <gmock/gmock.h>

#include "graph/graph.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

using Function = std::function<Value(Sketch&, const Value& x)>;

// Of a function of one input, whose first extent changes from drawing to drawing.
Compiled compile(const Shape& shape, const Function& function, double tolerance = kLongSum) {
  Compiled compiled = expect_as_reference(
      [&, extra = 0](Sketch& sketch) mutable -> Values {
        Shape grown = shape;
        grown[0] += extra++;
        return {function(sketch, sketch.input(grown))};
      },
      tolerance, 1, 2);
  EXPECT_EQ(compiled.variants, 1) << "a guard has fixed the first extent";
  return compiled;
}

Value convolve(Sketch& sketch, const Value& x, int64_t outputs, int64_t size, int64_t groups = 1) {
  const int64_t inputs = x.dim(-1).hint() / groups;
  const Value filter = sketch.weight({outputs, inputs, size, size}, inputs * size * size);
  return conv(x, filter, Window(2, {.before = size / 2, .after = size / 2}), groups);
}

Value linear(Sketch& sketch, const Value& x, int64_t outputs) {
  const Value product = matmul(x, sketch.weight({x.dim(-1).hint(), outputs}, x.dim(-1).hint()));
  return product + sketch.weight({outputs});
}

TEST(FoldConstants, ComputesThemOnce) {
  const auto function = [](Sketch& sketch, const Value& x) { return x * exp(sketch.weight({4}) + 1); };
  EXPECT_THAT(compile({2, 4}, function).steps, ElementsAre("multiply"));
}

TEST(FoldConstants, LeavesALargeRepetitionUnstored) {
  const auto function = [](Sketch& sketch, const Value& x) {
    return concat({x, broadcast_to(sketch.weight({64}), {100, 64})}, 0);
  };
  EXPECT_THAT(compile({2, 64}, function).graph, HasSubstr("strided"));
}

TEST(SinkTransposes, CancelsThoseBetweenConvolutions) {
  const std::vector<Function> in_between{
      [](Sketch& sketch, const Value& x) {
        return tanh(x * sketch.weight({4, 1, 1}));
      },
      [](Sketch&, const Value& x) {
        return concat({x, -x}, 1);
      },
      [](Sketch&, const Value& x) {
        return x * mean(x, {2, 3}, true);
      },
      [](Sketch&, const Value& x) { return softmax(x, 1); },
      [](Sketch&, const Value& x) { return scan(x, Combine::kSum, 2); },
      [](Sketch&, const Value& x) { return cast(arg_reduce(x, 2, true, true), DType::kFloat32); },
      [](Sketch&, const Value& x) {
        return gather(x, from_dims({3, 0, 1}), 1);
      },
      [](Sketch&, const Value& x) { return unsqueeze(exp(flatten(x, 2, 3)), 3); },
  };
  for (const Function& function : in_between) {
    const Compiled compiled = compile({2, 5, 6, 3}, [&](Sketch& sketch, const Value& x) {
      const Value picture = function(sketch, channels_first(convolve(sketch, x, 4, 3)));
      return convolve(sketch, channels_last(picture), 2, 3);
    });
    EXPECT_THAT(compiled.steps, Not(Contains("copy"))) << compiled.graph;
  }
}

TEST(Simplify, DropsIdentities) {
  const auto function = [](Sketch&, const Value& x) { return abs(pow(0 + (1 * x - 0) / 1, 1)); };
  EXPECT_THAT(compile({2, 4}, function, kExact).steps, ElementsAre("abs"));
}

TEST(Simplify, KeepsADoubleThatIsOnlyNearlyNeutral) {
  compile(
      {2, 4}, [](Sketch&, const Value& x) { return cast(x, DType::kFloat64) * (1 + 1e-10); }, kExact);
  compile(
      {2, 4}, [](Sketch&, const Value& x) { return cast(x, DType::kFloat64) * 1e-60 + 1e-60; }, kExact);
}

TEST(Simplify, ExpandsSmallPowers) {
  for (const int exponent : {2, 3, -1}) {
    const auto function = [&](Sketch&, const Value& x) { return pow(x, exponent); };
    EXPECT_THAT(compile({2, 4}, function, kFewRoundings).graph, Not(HasSubstr("pow")));
  }
}

TEST(Simplify, RecognisesHardSwish) {
  const std::vector<std::function<Value(const Value&)>> spellings{
      [](const Value& x) { return x * clamp(x + 3, 0, 6) / 6; },
      [](const Value& x) { return clamp(x + 3, 0, 6) * x * (1. / 6); },
      [](const Value& x) { return x * clamp(x * (1. / 6) + 0.5, 0, 1); },
  };
  for (const auto& spelling : spellings) {
    const auto function = [&](Sketch&, const Value& x) { return spelling(x * 5); };
    EXPECT_THAT(compile({2, 40}, function, kFewRoundings).steps, ElementsAre("multiply+hard_swish"));
  }
  const auto lookalike = [](Sketch&, const Value& x) { return x * clamp(x * 0.2 + 0.5, 0, 1); };
  EXPECT_THAT(compile({2, 40}, lookalike).graph, Not(HasSubstr("hard_swish")));
}

TEST(Simplify, FactorsAGateWithAShortcut) {
  const auto function = [](Sketch&, const Value& x) { return x + x * mean(x, {1}, true); };
  EXPECT_THAT(compile({2, 5, 4}, function).steps, ElementsAre("reduce", "add", "multiply"));
}

TEST(Simplify, TakesTheWidthOfASentenceAsChannels) {
  const auto function = [](Sketch& sketch, const Value& x) {
    return conv(reshape(x, {x.dim(0), x.dim(1), 40, 1}), sketch.weight({32, 1, 3, 40}, 120),
                {{3, 1, 1, 1, 0}, {40}}, 1);
  };
  EXPECT_THAT(compile({2, 33, 40, 1}, function, kWinogradSum).steps, ElementsAre("winograd"));
}

TEST(Simplify, SumsADepthwiseConvolutionForOneOutputChannel) {
  const auto function = [](Sketch& sketch, const Value& x) { return convolve(sketch, x, 1, 3); };
  EXPECT_THAT(compile({1, 5, 6, 17}, function).steps, ElementsAre("depthwise", "reduce"));
}

TEST(Simplify, GivesPaddingWithZerosToTheConvolution) {
  for (const double fill : {0, 1}) {
    const auto function = [&](Sketch& sketch, const Value& x) {
      return convolve(sketch, pad(x, {0, 0, 2, 0}, {0, 1, 3, 0}, fill), 5, 3);
    };
    EXPECT_EQ(compile({1, 4, 4, 3}, function).steps.size() == 1, fill == 0);
  }
}

TEST(Simplify, MergesLinearLayersOnlyIfThatIsSmaller) {
  const auto through = [](int64_t width) {
    return compile(
        {2, 8}, [=](Sketch& sketch, const Value& x) { return linear(sketch, linear(sketch, x, width), 8); });
  };
  EXPECT_THAT(through(16).steps, ElementsAre("dense"));
  EXPECT_THAT(through(2).steps, ElementsAre("dense", "dense"));
}

TEST(Simplify, AveragesBeforeWidening) {
  const auto function = [](Sketch& sketch, const Value& x) {
    return mean(convolve(sketch, x, 16, 1) + sketch.weight({16}), {1, 2}, true);
  };
  EXPECT_THAT(compile({2, 5, 6, 4}, function).steps, ElementsAre("reduce", "dense"));
}

TEST(Simplify, PutsAProductNextToItsBias) {
  const auto function = [](Sketch& sketch, const Value& x) {
    const Value rows = matmul(to_matrix(x, 2), sketch.weight({4, 6}));
    return relu(reshape(rows, {x.dim(0), x.dim(1), 6}) + sketch.weight({6}));
  };
  EXPECT_THAT(compile({2, 3, 4}, function).steps, ElementsAre("dense"));
}

// A layer of attention, of which only the third token is read.
Value third_token(Sketch& sketch, const Value& x) {
  const Value scores = matmul(linear(sketch, x, 8), x, false, true);
  return pick(layer_norm(tanh(linear(sketch, matmul(softmax(scores, -1), x), 12)), {}, {}, 1e-2), 1, 2);
}

TEST(SkipUnreadRows, ComputesOnlyTheTokenThatIsRead) {
  EXPECT_THAT(compile({2, 7, 8}, third_token).graph,
              AllOf(HasSubstr("[2,1,7]"), Not(HasSubstr("[2,7,7]")), Not(HasSubstr("[2,7,12]"))));
}

TEST(SkipUnreadRows, KeepsRowsThatAnotherReaderNeeds) {
  const auto function = [](Sketch&, const Value& x) {
    const Value shared = exp(x);
    return pick(tanh(shared), 1, 0) + pick(sqrt(shared), 1, 2) + pick(softmax(x, 1), 1, 1);
  };
  EXPECT_THAT(compile({2, 7, 8}, function).graph, HasSubstr("exp(%0) float32[2,7,8]"));
}

TEST(Fusion, GivesEachProductItsEpilogue) {
  const std::vector<std::pair<std::string, Function>> products{
      {"dense", [](Sketch& sketch, const Value& x) { return convolve(sketch, x, 4, 1); }},
      {"conv", [](Sketch& sketch, const Value& x) { return convolve(sketch, x, 4, 5); }},
      {"depthwise", [](Sketch& sketch, const Value& x) { return convolve(sketch, x, 4, 3, 4); }},
  };
  for (const auto& product : products) {
    for (const bool late_residual : {false, true}) {
      const Compiled compiled = compile({2, 5, 6, 4}, [&](Sketch& sketch, const Value& x) {
        const Value normalised = product.second(sketch, x) * sketch.weight({4}) - 0.25;
        return late_residual ? map(ScalarOp::kHardSwish, {normalised}) * 2 + 1 + x
                             : clamp(normalised + x, 0, 0.5);
      });
      EXPECT_THAT(compiled.steps, ElementsAre(product.first));
    }
  }
  const auto upsample = [](Sketch& sketch, const Value& x) {
    const Value large = conv_transpose(x, sketch.weight({4, 3, 2, 2}), Window(2, {.stride = 2}), 1,
                                       {x.dim(1) * 2, x.dim(2) * 2});
    return map(ScalarOp::kLeaky, {large + 1, sketch.weight({3})});
  };
  EXPECT_THAT(compile({2, 5, 6, 4}, upsample).steps, ElementsAre("conv_transpose"));
}

TEST(Fusion, KeepsAProductThatIsReadTwice) {
  const auto function = [](Sketch& sketch, const Value& x) {
    const Value y = linear(sketch, x, 4);
    return y * relu(y);
  };
  EXPECT_THAT(compile({2, 4}, function).steps, ElementsAre("dense", "max+multiply"));
}

TEST(Fusion, MakesOneSweepOfMasksAndSlices) {
  const auto function = [](Sketch&, const Value& x) {
    const Values halves = split_evenly(x, 1, 2);
    return where(halves[0] < halves[1], halves[0], sigmoid(halves[1]));
  };
  EXPECT_THAT(compile({2, 8}, function).steps, ElementsAre("less+sigmoid+select"));
}

TEST(Fusion, ReadsTheHeadsOfAttentionInPlace) {
  const auto function = [](Sketch&, const Value& x) {
    return matmul(swap_axes(x, 1, 2), transpose(x, {0, 2, 3, 1}));
  };
  EXPECT_THAT(compile({2, 5, 3, 4}, function).steps, ElementsAre("matmul"));
}

TEST(Fusion, ChoosesWinogradWhereItPays) {
  const auto function = [](Sketch& sketch, const Value& x) { return relu(convolve(sketch, x, 32, 3)); };
  EXPECT_THAT(compile({1, 12, 12, 32}, function, kWinogradSum).steps, ElementsAre("winograd"));
  EXPECT_THAT(compile({1, 1, 1, 32}, function).steps, ElementsAre("conv"));
}

TEST(Fusion, ChainsAChoiceAmongChannels) {
  const auto function = [](Sketch& sketch, const Value& x) {
    return arg_reduce(x + sketch.weight({5}), 3, true, true);
  };
  EXPECT_THAT(compile({1, 8, width_worth_chaining(8 * 5), 5}, function, kExact).steps,
              ElementsAre("add >", "arg_reduce"));
}

TEST(Fusion, ChainsOnlyLargePictures) {
  const auto function = [](Sketch& sketch, const Value& x) {
    const Value large = resize(channels_last(x), {{x.dim(2) * 2}, {x.dim(3) * 2}}, {});
    return pool(concat({large, abs(convolve(sketch, large, 2, 1))}, 3), PoolKind::kMax, Window(2, {2, 2}));
  };
  EXPECT_THAT(compile({1, 2, 200, width_worth_chaining(int64_t{2} * 200 * 4)}, function).steps,
              ElementsAre("copy", "resize >", "dense >", "abs >", "concat >", "pool"));
  EXPECT_THAT(compile({1, 2, 8, 8}, function).steps, Each(Not(HasSubstr(">"))));
}

}  // namespace
}  // namespace oarlock
