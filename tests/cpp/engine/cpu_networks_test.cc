// The CPU backend's products, pictures and recurrence, on random graphs.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/isa.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

using testing::Contains;

// The padding may be wider than the window.
WindowAxis random_window(Random& random, bool dilated) {
  WindowAxis window{random.pick({1, 2, 3, 3, 5, 7}), random.pick({1, 1, 2, 3}),
                    dilated ? random.pick({1, 1, 1, 2, 3}) : 1};
  const int64_t most = random.one_in(4) ? window.span() + 2 : window.span() / 2;
  window.before = random.between(0, most);
  window.after = random.between(0, most);
  return window;
}

// A batch, perhaps empty, of pictures in which the window fits.
Shape picture_shape(Random& random, const Window& window, int64_t channels) {
  Shape shape{random.pick({0, 1, 1, 1, 1, 1, 2, 2, 3})};
  for (const WindowAxis& axis : window) {
    const int64_t least = std::max<int64_t>(1, axis.span() - (axis.before + axis.after).hint());
    shape.push_back(least + random.between(0, shape.size() == 2 && window.size() == 2 ? 24 : 4));
  }
  shape.push_back(channels);
  return shape;
}

// Up to five operations of the kinds that an epilogue holds, in any order.
Value with_epilogue(Sketch& sketch, Value x) {
  Random& random = sketch.choices;
  for (int64_t count = random.between(0, 5); count > 0; --count) {
    const Value term = sketch.weight(random.one_in(3) ? Shape{} : Shape{x.dim(-1).hint()});
    switch (random.between(0, 10)) {
      // clang-format off
      case 0: x = term + x; break;
      case 1: x = x * term; break;
      case 2: x = random.one_in(2) ? x - term : term - x; break;
      case 3: x = x / (abs(term) + 1); break;
      case 4: x = relu(x); break;
      case 5: x = maximum(term, x); break;
      case 6: x = minimum(x, term); break;
      case 7: x = map(ScalarOp::kLeaky, {x, term}); break;
      case 8: x = map(ScalarOp::kHardSwish, {x}); break;
      default: x = x + reshape(sketch.input(hints(x.shape())), x.shape());
        // clang-format on
    }
  }
  return x;
}

Value convolve(Sketch& sketch, const Value& x, int64_t outputs, const Window& window, int64_t groups = 1) {
  Shape filter{outputs, x.dim(-1).hint() / groups};
  for (const WindowAxis& axis : window) filter.push_back(axis.size);
  return conv(x, sketch.weight(filter, element_count(filter) / outputs), window, groups);
}

Window padded_square(int64_t size, int64_t stride = 1) {
  return Window(2, {size, stride, 1, size / 2, size / 2});
}

TEST(CpuConvolution, WithAnyWindowAndGroups) {
  expect_on_random_graphs(40, kWinogradSum, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    Window window(random.pick({1, 2, 2, 2, 2, 2, 3}));
    for (WindowAxis& axis : window) axis = random_window(random, window.size() < 3);
    const int64_t groups = random.pick({1, 1, 2, 3});
    const Value x = sketch.input(picture_shape(sketch.data, window, groups * random.between(1, 5)));
    const int64_t outputs = window.size() == 3 ? 2 : sketch.channels();
    return {with_epilogue(sketch, convolve(sketch, x, groups * outputs, window, groups))};
  });
}

TEST(CpuConvolution, DepthwiseKeepsNanAndInfinityInTheirWindows) {
  expect_on_random_graphs(50, kLongSum, [](Sketch& sketch) -> Values {
    const Window window{random_window(sketch.choices, true), random_window(sketch.choices, true)};
    const int64_t channels = sketch.channels();
    const Value x = sketch.coarse_input(picture_shape(sketch.data, window, channels), true);
    return {with_epilogue(sketch, convolve(sketch, x, channels, window, channels))};
  });
}

TEST(CpuConvolution, DepthwiseWithWindowsOfAnyWidth) {
  expect_on_random_graphs(20, kLongSum, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    const int64_t width = random.between(1, 15);
    const Window window{random_window(random, false), {width, 1, 1, random.between(0, width), width / 2}};
    const int64_t channels = random.pick({16, 20, 33});
    const Value x = sketch.coarse_input(picture_shape(sketch.data, window, channels), true);
    return {with_epilogue(sketch, convolve(sketch, x, channels, window, channels))};
  });
}

TEST(CpuConvolution, DepthwiseOnRowsTooWideForTheCache) {
  expect_on_random_graphs(1, kLongSum, [](Sketch& sketch) -> Values {
    const Window window{{7, 2, 1, 3, 3}, {3, 2, 1, 1, 2}};
    const Value x = sketch.input({1, 5, sketch.data.between(220, 240), 66});
    return {with_epilogue(sketch, convolve(sketch, x, 66, window, 66))};
  });
}

TEST(CpuConvolution, OfLongSignalsInBlocksOfColumns) {
  expect_on_random_graphs(10, kWinogradSum, [](Sketch& sketch) -> Values {
    const Window window{{1}, random_window(sketch.choices, true)};
    const int64_t groups = sketch.choices.pick({1, 1, 2, 16});
    const Value x = sketch.input({sketch.data.between(1, 2), 1, sketch.data.between(870, 1000), 16});
    return {with_epilogue(sketch, convolve(sketch, x, 16, window, groups))};
  });
}

TEST(CpuConvolution, DeeperThanOneBlock) {
  expect_on_random_graphs(6, kLongSum, [](Sketch& sketch) -> Values {
    const Window window{{2, 1, 1, 1, 0}, {3, 2, sketch.choices.between(1, 2), 2, 2}};
    const Value x = sketch.input(
        {1, sketch.data.between(1, 4), sketch.data.between(1, 14), sketch.choices.pick({70, 131, 400})});
    return {with_epilogue(sketch, convolve(sketch, x, sketch.channels(), window))};
  });
}

TEST(CpuConvolution, ByWinogradWithKeptWeights) {
  for_each_seed(6, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      Random& random = sketch.choices;
      Window window = padded_square(3);
      for (WindowAxis& axis : window) {
        axis.before = random.pick({0, 1, 1, 5});
        axis.after = random.pick({0, 1, 1, 5});
      }
      const Value x = sketch.input(
          {1, sketch.data.between(11, 14), sketch.data.between(12, 21), random.pick({23, 24, 33})});
      return {with_epilogue(sketch, convolve(sketch, x, random.pick({31, 32, 41}), window))};
    };
    expect_as_reference(draw, kWinogradSum, seed, 2);
  });
}

TEST(CpuConvolution, ByWinogradWithWeightsTooLargeToKeep) {
  for_each_seed(2, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const Value x = sketch.input(
          {1, sketch.data.between(7, 8), sketch.data.between(11, 12), sketch.choices.pick({70, 129})});
      return {with_epilogue(sketch, convolve(sketch, x, sketch.choices.pick({67, 80}), padded_square(3)))};
    };
    EXPECT_THAT(expect_as_reference(draw, kWinogradSum, seed, 1).steps, Contains("winograd"));
  });
}

TEST(CpuConvolution, ByWinogradOnFewTiles) {
  for_each_seed(4, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const Value x = sketch.input(
          {1, sketch.data.pick({4, 7, 8}), sketch.data.between(7, 8), sketch.choices.pick({70, 129})});
      return {with_epilogue(sketch, convolve(sketch, x, sketch.choices.pick({67, 96}), padded_square(3)))};
    };
    expect_as_reference(draw, kWinogradSum, seed, 2);
  });
}

TEST(CpuConvolution, ByWinogradOnSeveralSmallPicturesAtOnce) {
  for_each_seed(2, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const Value x = sketch.input({sketch.data.between(5, 7), 4, sketch.data.between(7, 8), 70});
      return {with_epilogue(sketch, convolve(sketch, x, 80, padded_square(3)))};
    };
    expect_as_reference(draw, kWinogradSum, seed, 1);
  });
}

TEST(CpuConvolution, ByWinogradWithLargeDilatedOrGroupedWindows) {
  int by_winograd = 0;
  for_each_seed(12, [&](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      Random& random = sketch.choices;
      Window window(2);
      for (WindowAxis& axis : window) {
        axis = {random.pick({3, 3, 5, 6}), 1, random.pick({1, 1, 2, 3})};
        axis.before = axis.after = axis.span() / 2;
      }
      const int64_t groups = random.pick({1, 1, 2});
      const Value x = sketch.input(
          {1, sketch.data.between(10, 13), sketch.data.between(11, 14), groups * random.pick({20, 24, 33})});
      return {with_epilogue(sketch, convolve(sketch, x, groups * random.pick({24, 32, 70}), window, groups))};
    };
    by_winograd += std::ranges::count(expect_as_reference(draw, kWinogradSum, seed, 1).steps, "winograd");
  });
  EXPECT_GT(by_winograd, 0);
}

TEST(CpuConvolution, ByWinogradAlongOneAxis) {
  int by_winograd = 0;
  for_each_seed(16, [&](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      Random& random = sketch.choices;
      Window window{{random.pick({3, 3, 5, 9}), 1, random.pick({1, 1, 2, 3})},
                    {1, 1, random.pick({1, 1, 2}), random.pick({0, 0, 1}), random.pick({0, 0, 1})}};
      window[0].before = window[0].after = window[0].span() / 2;
      const int64_t groups = random.pick({1, 1, 2});
      Shape shape{sketch.data.between(1, 3), sketch.data.between(20, 30), sketch.data.pick({1, 1, 3}),
                  groups * random.pick({24, 33, 130})};
      if (random.one_in(2)) {
        std::swap(window[0], window[1]);
        std::swap(shape[1], shape[2]);
      }
      return {with_epilogue(
          sketch, convolve(sketch, sketch.input(shape), groups * random.pick({24, 80}), window, groups))};
    };
    by_winograd += std::ranges::count(expect_as_reference(draw, kWinogradSum, seed, 1).steps, "winograd");
  });
  EXPECT_GT(by_winograd, 0);
}

TEST(CpuConvolution, WithFewOutputsFoldsItsDepth) {
  expect_on_random_graphs(16, kWinogradSum, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    const Window window = padded_square(random.pick({1, 1, 3}), random.pick({1, 2}));
    const Value x = sketch.input(picture_shape(sketch.data, window, random.pick({16, 34, 40, 404})));
    return {with_epilogue(sketch, convolve(sketch, x, random.pick({2, 3, 4, 7, 8, 11, 18, 24}), window))};
  });
}

TEST(CpuConvolution, MergesNarrowGroups) {
  const auto draw = [](Sketch& sketch) -> Values {
    return {convolve(sketch, sketch.input({1, 16, 16, 48}), 48, padded_square(3), 12)};
  };
  const Compiled compiled = expect_as_reference(draw, kWinogradSum, 1, 1);
  // Groups of four channels would be too shallow for Winograd's method.
  if (cpu::best_kernels().lanes == 16) {
    EXPECT_THAT(compiled.steps, Contains("winograd"));
  }
}

// bfloat16 holds quarters exactly, so nothing is rounded.
TEST(CpuConvolution, InBfloat16OnRequest) {
  for_each_seed(6, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      sketch.bfloat16 = true;
      const int64_t channels = sketch.choices.pick({32, 35, 81});
      const int64_t size = sketch.choices.between(1, 2);
      const Tensor filter = sketch.choices.floats({sketch.choices.pick({32, 50}), channels, size, size}, 8);
      for (float& element : filter.elements<float>()) element = std::round(element) / 4;
      const Value x = sketch.coarse_input({1, 3, sketch.data.between(1, 9), channels}, false);
      return {relu(conv(x, constant(filter), padded_square(size, size), 1))};
    };
    const bool has_bfloat16 = cpu::available_kernels().back().bfloat16.product.multiply_panel != nullptr;
    EXPECT_THAT(expect_as_reference(draw, kExact, seed).steps,
                Contains(testing::EndsWith("bfloat16")).Times(has_bfloat16 ? 1 : 0));
  });
}

TEST(CpuConvolution, OfOneOrThreeAxesTakesItsEpilogue) {
  for (const size_t axes : {1, 3}) {
    const auto draw = [&](Sketch& sketch) -> Values {
      const Window window(axes, {3, 1, 1, 1, 1});
      const Value x = sketch.input(axes == 1 ? Shape{2, 9, 4} : Shape{2, 3, 4, 5, 4});
      return {relu(convolve(sketch, x, 6, window) * sketch.weight({6}) + sketch.weight({6}))};
    };
    EXPECT_THAT(expect_as_reference(draw, kLongSum).steps, testing::Not(Contains(testing::HasSubstr("max"))));
  }
}

TEST(CpuConvolution, GivesPlanesFromTheEndOfItsChain) {
  for_each_seed(3, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const int64_t channels = sketch.choices.pick({3, 18, 33});
      const Value x = sketch.input({2, 37, width_worth_chaining(2 * 37 * channels), 2});
      return {channels_first(convolve(sketch, x, channels, Window(2)))};
    };
    EXPECT_THAT(expect_as_reference(draw, kLongSum, seed, 1).steps, testing::ElementsAre("dense >", "copy"));
  });
}

TEST(CpuJoin, TakesSlicesEarlierJoinsAndAnEpilogue) {
  for_each_seed(12, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const Value x = sketch.input({2, sketch.data.between(1, 3), sketch.data.between(1, 11), 3});
      const Value a = convolve(sketch, x, sketch.channels(), Window(2));
      const Value b = narrow(convolve(sketch, x, 70, Window(2)), 3, 5, sketch.channels());
      const Value joined = concat({concat({a, b}, 3), a}, 3);
      return {relu(joined * sketch.weight({joined.dim(3).hint()}))};
    };
    EXPECT_THAT(expect_as_reference(draw, kLongSum, seed).steps,
                testing::ElementsAre("dense", "dense", "concat"));
  });
}

TEST(CpuAttention, WithAnyMasksAndLayouts) {
  for_each_seed(40, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      Random& random = sketch.choices;
      const int64_t features = random.pick({2, 15, 32});
      const int64_t keys = sketch.data.pick({2, 7, 33, 70});
      const Value q = swap_axes(sketch.input({2, sketch.data.pick({2, 3, 4, 17, 50}), 3, features}), 1, 2);
      const Value both = sketch.input({2, keys, 2, random.one_in(4) ? 1 : 3, features});
      const Value k = swap_axes(pick(both, 2, 0), 1, 2);
      const Value v = narrow(swap_axes(pick(both, 2, 1), 1, 2), 3, 0, random.between(2, features));
      Value scores = random.one_in(2) ? matmul(q, k, false, true) : matmul(q, swap_axes(k, 2, 3));
      if (!random.one_in(3)) scores = random.one_in(2) ? scores * 0.3 : scores / 4;
      for (int64_t masks = random.between(0, 2); masks > 0; --masks) {
        Dims shape = scores.shape();
        for (Dim& extent : shape) extent = random.one_in(2) ? extent : 1;
        scores = scores + reshape(sketch.input(hints(shape)), shape);
      }
      const Value context = matmul(softmax(scores, -1), v);
      return {random.one_in(2) ? swap_axes(context, 1, 2) : context};
    };
    EXPECT_THAT(expect_as_reference(draw, kLongSum, seed).steps, testing::ElementsAre("attention"));
  });
}

TEST(CpuConvolution, Transposed) {
  expect_on_random_graphs(40, kLongSum, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    const bool plain = !random.one_in(4);
    const Window window{random_window(random, !plain), random_window(random, !plain)};
    const int64_t groups = plain ? 1 : 2;
    const int64_t channels = groups * random.between(1, 5);
    const Value x = sketch.input({sketch.data.between(1, 2), sketch.data.between(plain ? 0 : 1, 3),
                                  sketch.data.between(plain ? 0 : 1, 7), channels});
    Dims size;
    for (const WindowAxis& axis : window) {
      const Dim whole = (x.dim(std::ssize(size) + 1) - 1) * axis.stride + axis.span();
      size.push_back(max(1, whole - axis.before - axis.after + random.between(0, axis.stride - 1)));
    }
    const Value filter = sketch.weight(
        {channels, plain ? sketch.channels() : 3, window[0].size, window[1].size}, 4 * channels);
    return {with_epilogue(sketch, conv_transpose(x, filter, window, groups, size))};
  });
}

TEST(CpuProduct, WithConstantWeightsAndEveryOrderOfEpilogue) {
  expect_on_random_graphs(120, kLongSum, [](Sketch& sketch) -> Values {
    const int64_t depth = sketch.choices.pick({0, 1, 2, 7, 16, 33, 40});
    const int64_t columns = sketch.channels();
    const bool transposed = sketch.choices.one_in(2);
    const Value x = sketch.coarse_input({sketch.data.between(0, 40), depth}, sketch.choices.one_in(3));
    const Value weight = sketch.weight(transposed ? Shape{columns, depth} : Shape{depth, columns}, depth);
    return {with_epilogue(sketch, matmul(x, weight, false, transposed))};
  });
}

TEST(CpuProduct, LargerThanItsBlocks) {
  expect_on_random_graphs(6, kLongSum, [](Sketch& sketch) -> Values {
    const bool tall = sketch.choices.one_in(2);
    const int64_t depth = sketch.choices.pick({385, 777});
    const Value x = sketch.input({tall ? sketch.data.between(140, 300) : sketch.data.between(1, 14), depth});
    return {with_epilogue(sketch, matmul(x, sketch.weight({depth, tall ? 13 : 270}, depth)))};
  });
}

// A [batch, heads, rows, columns] value that is stored in some other way.
Value viewed_matrices(Sketch& sketch, const Shape& shape) {
  switch (sketch.choices.between(0, 6)) {
    case 0:
      return swap_axes(sketch.input({shape[0], shape[2], shape[1], shape[3]}), 1, 2);
    case 1:
      return swap_axes(sketch.input({shape[0], shape[1], shape[3], shape[2]}), 2, 3);
    case 2:
      return slice(sketch.input({shape[0], shape[1], shape[2], shape[3] + 3}), 3, 2, -1);
    case 3:
      return flip(sketch.input(shape), sketch.choices.between(0, 3));
    case 4:
      return sketch.input({shape[2], shape[3]});
    case 5: {
      const Value like = sketch.input(shape);
      return broadcast_to(sketch.input(sketch.choices.pick<Shape>({{}, {shape[3]}, {shape[2], 1}})),
                          like.shape());
    }
    default:
      return sketch.input({shape[0], 1, shape[2], shape[3]});
  }
}

TEST(CpuProduct, OfTwoInputsThroughViewsAndBroadcasts) {
  expect_on_random_graphs(100, kLongSum, [](Sketch& sketch) -> Values {
    Random& data = sketch.data;
    const int64_t batch = data.between(1, 2);
    const int64_t rows = data.pick({0, 1, 1, 2, 7, 13, 30});
    const int64_t depth = data.pick({0, 1, 3, 8, 17, 17, 70, 390});
    const int64_t columns = data.pick({1, 1, 2, 3, 9, 16, 35});
    const bool transposed = sketch.choices.one_in(2);
    const Value a = viewed_matrices(sketch, {batch, 2, rows, depth});
    const Value b = viewed_matrices(
        sketch, transposed ? Shape{batch, 2, columns, depth} : Shape{batch, 2, depth, columns});
    return {matmul(a, b, false, transposed)};
  });
}

PoolKind random_pool_kind(Random& random) {
  return random.pick(
      {PoolKind::kMax, PoolKind::kAverageInside, PoolKind::kAveragePadded, PoolKind::kAverageWhole});
}

Sampling random_sampling(Random& random) {
  const bool align_corners = random.one_in(3);
  return {random.pick({Sampling::kNearest, Sampling::kLinear, Sampling::kCubic}), align_corners,
          !align_corners && random.one_in(2)};
}

TEST(CpuPictures, Pooling) {
  expect_on_random_graphs(50, kFewRoundings, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    const Window window{random_window(random, false), random_window(random, false)};
    const int64_t channels = sketch.channels();
    const Value x = sketch.coarse_input(picture_shape(sketch.data, window, channels), random.one_in(2));
    const PoolKind kind = random_pool_kind(random);
    return {pool(x, kind, window, random.one_in(2)),
            adaptive_pool(x, kind, {random.between(1, 4), random.between(1, 9)})};
  });
}

TEST(CpuPictures, Resizing) {
  expect_on_random_graphs(50, kFewRoundings, [](Sketch& sketch) -> Values {
    Random& random = sketch.choices;
    const Value x = sketch.input(
        {sketch.data.between(1, 2), sketch.data.between(1, 6), sketch.data.between(1, 9), sketch.channels()});
    std::vector<ResizeAxis> axes;
    for (const int axis : {1, 2}) {
      const float scale = random.pick({0.f, 0.f, 0.4f, 1.f, 1.5f, 2.f});
      axes.push_back({scale == 0 ? random.between(1, 12) : max(1, scaled(x.dim(axis), scale)), scale});
    }
    return {resize(x, axes, random_sampling(random))};
  });
}

// One layer that keeps the picture's size, and may read an earlier one too.
Value random_layer(Sketch& sketch, const Value& x, const Value& earlier) {
  Random& random = sketch.choices;
  const int64_t channels = x.dim(-1).pin();
  switch (random.between(0, 9)) {
    case 0:
      return relu(convolve(sketch, x, channels, padded_square(1)) + earlier);
    case 1:
      return convolve(sketch, x, channels, padded_square(3)) + earlier;
    case 2:
      return convolve(sketch, x, channels, padded_square(random.pick({3, 5})), channels) + earlier;
    case 3:
      return pool(x, random_pool_kind(random), padded_square(3));
    case 4:
      return convolve(sketch, concat({earlier, x}, 3), channels, padded_square(1));
    case 5:
      return tanh(x) * earlier + sketch.weight({channels});
    case 6:
      return x * mean(earlier, {random.between(0, 2)}, true) + x;
    case 7:
      return flip(x, random.between(1, 2)) - earlier;
    case 8: {
      const Value small = convolve(sketch, x, 4 * channels, padded_square(random.pick({1, 2}), 2), channels);
      const Value filter = sketch.weight({4 * channels, channels, random.between(2, 4), 2}, 8 * channels);
      return conv_transpose(small, filter, {{1, 2, 1, random.between(0, 1)}, {1, 2}}, 1,
                            {x.dim(1), x.dim(2)});
    }
    default: {
      const Value small = pool(x, PoolKind::kMax, {{2, random.between(1, 2)}, {}});
      return resize(small, {{x.dim(1)}, {x.dim(2)}}, random_sampling(random)) + earlier;
    }
  }
}

TEST(CpuChains, WithBranchesResidualsAndUpsampling) {
  for_each_seed(4, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      Random& random = sketch.choices;
      const int64_t channels = random.pick({2, 3, 4, 9});
      const int64_t batch = sketch.data.pick({1, 1, 2, 3, 9});
      const int64_t height = sketch.data.pick({7, 37, 150, 301});
      const int64_t width = width_worth_chaining(batch * height * channels) + 1;
      Values layers{channels_last(sketch.input({batch, channels, height, width}))};
      for (int64_t count = random.between(3, 6); count > 0; --count) {
        const Value earlier = layers[random.between(0, std::ssize(layers) - 1)];
        layers.push_back(random_layer(sketch, layers.back(), earlier));
      }
      Values outputs{convolve(sketch, layers.back(), 1, {random_window(random, false), {}})};
      if (random.one_in(3)) outputs.push_back(layers[2]);
      return outputs;
    };
    expect_as_reference(draw, kLongSum, seed, 2);
  });
}

TEST(CpuChains, ThroughWinograd) {
  for_each_seed(1, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      constexpr int64_t kChannels = 16;
      const int64_t height = sketch.data.between(70, 140);
      const Value x = sketch.input({1, height, width_worth_chaining(height * kChannels), 2});
      const Value wide = relu(convolve(sketch, x, kChannels, padded_square(1)));
      const Value deep = convolve(sketch, wide, kChannels, padded_square(3)) + wide;
      return {pool(deep, PoolKind::kMax, padded_square(3, 2))};
    };
    EXPECT_THAT(expect_as_reference(draw, kWinogradSum, seed, 1).steps,
                testing::ElementsAre("dense >", "winograd >", "pool"));
  });
}

TEST(CpuRecurrence, OfEachKindWithEmptySequences) {
  expect_on_random_graphs(40, kLongSum, [](Sketch& sketch) {
    Random& random = sketch.choices;
    const Cell cell{.kind = random.pick({Cell::kSimple, Cell::kLstm, Cell::kGru, Cell::kGruLate}),
                    .update_keeps_old = random.one_in(2),
                    .reverse = random.one_in(2)};
    const bool time_major = random.one_in(2);
    const int64_t width = random.one_in(8) ? 190 : sketch.channels();  // Threads share the first.
    constexpr int64_t kLongest = 6;
    const int64_t sequences = sketch.data.pick({0, 1, 2, 5, 11});
    Shape starts;
    Shape lengths;
    int64_t rows = 0;
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      starts.push_back(time_major ? sequence : rows);
      lengths.push_back(sketch.data.between(0, kLongest));
      rows += time_major ? kLongest : lengths.back();
    }
    RecurrentInputs inputs{sketch.input({rows, cell.gates() * width}), sketch.input(Tensor::of(starts)),
                           sketch.input(Tensor::of(lengths))};
    if (time_major) inputs.row_step = inputs.starts.dim(0);
    inputs.weight = sketch.weight({width, cell.gates() * width}, 2 * width);
    const bool lstm = cell.kind == Cell::kLstm;
    if (random.one_in(2)) inputs.hidden = sketch.input({sequences, width});
    if (random.one_in(2) && lstm) inputs.cell = sketch.input({sequences, width});
    if (random.one_in(2)) inputs.extra = sketch.weight({lstm ? 3 : 1, width});
    const RecurrentOutputs all = recurrent(inputs, cell);
    if (random.one_in(4)) return Values{all.last_hidden};
    return lstm ? Values{all.hidden, all.last_hidden, all.cell, all.last_cell}
                : Values{all.hidden, all.last_hidden};
  });
}

}  // namespace
}  // namespace oarlock
