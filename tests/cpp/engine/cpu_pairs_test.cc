// Products that multiply in pairs must round as plain ones do, whatever the scales of their operands. On a
// processor without them, these check the plain ones.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/isa.h"
#include "backends/cpu/paired_matrix.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

bool has_pairs() { return cpu::available_kernels().back().pairs.product.multiply_panel != nullptr; }

void expect_pairs(const Compiled& compiled, bool wanted = true) {
  EXPECT_THAT(compiled.steps,
              testing::Contains(testing::HasSubstr("in pairs")).Times(wanted && has_pairs() ? 1 : 0));
}

// Each element becomes `function(element, row, column)`.
template <class Function>
Tensor changed(Tensor matrix, const Function& function) {
  for (int64_t i = 0; float& element : matrix.elements<float>()) {
    element = static_cast<float>(function(element, i / matrix.dim(1), i % matrix.dim(1)));
    ++i;
  }
  return matrix;
}

// From 1e-6 to 1e6.
double scale_of(int64_t index) { return std::pow(10., static_cast<double>(index * 7 % 13 - 6)); }

TEST(CpuPairs, OfAnySizeWithAnEpilogue) {
  for_each_seed(8, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const int64_t depth = sketch.choices.pick({130, 143, 144, 401});
      const int64_t columns = sketch.choices.pick({64, 65, 80, 97});
      const bool transposed = sketch.choices.one_in(2);
      const Value x = sketch.input({sketch.data.pick({1, 2, 15, 17, 33, depth == 130 ? 300 : 8}), depth});
      const Value y =
          matmul(x, sketch.weight(transposed ? Shape{columns, depth} : Shape{depth, columns}, depth), false,
                 transposed);
      return {relu(y * sketch.weight({columns}) + reshape(sketch.input(hints(y.shape())), y.shape()))};
    };
    expect_pairs(expect_as_reference(draw, kLongSum, seed, 2));
  });
}

TEST(CpuPairs, InConvolutionsThatWinogradLeaves) {
  for_each_seed(4, [](uint64_t seed) {
    const auto draw = [](Sketch& sketch) -> Values {
      const WindowAxis down = sketch.choices.one_in(2) ? WindowAxis{3, 2, 1, 1, 1} : WindowAxis{1, 2};
      const int64_t channels = sketch.choices.pick({43, 48});
      const Value x = sketch.input({2, sketch.data.between(1, 7), sketch.data.between(5, 9), channels});
      const Window window{down, {3, 1, sketch.choices.between(1, 2), 1, 0}};
      return {conv(x, sketch.weight({98, channels, down.size, 3}, 3 * down.size * channels), window, 1)};
    };
    expect_pairs(expect_as_reference(draw, kWinogradSum, seed, 2));
  });
}

// The second output needs the filter rebuilt from its phases.
TEST(CpuPairs, InTransposedConvolutions) {
  expect_on_random_graphs(2, kLongSum, [](Sketch& sketch) -> Values {
    const Value x = sketch.input({1, sketch.data.between(1, 4), sketch.data.between(2, 9), 30});
    const Value filter = sketch.weight({30, 50, 4, 4}, 120);
    const Value y = conv_transpose(x, filter, Window(2, {4, 2, 1, 1, 1}), 1, {2 * x.dim(1), 2 * x.dim(2)});
    return {y, filter * sketch.input(Shape{1})};
  });
}

// The scales are undone afterwards, so that every output is held to its own size.
TEST(CpuPairs, WhenRowsFeaturesAndColumnsDifferInScale) {
  const auto draw = [](Sketch& sketch) -> Values {
    // All of one sign, as after a ReLU.
    const auto input = [](float x, int64_t row, int64_t k) {
      return std::abs(x) * scale_of(row) * scale_of(k + 3);
    };
    const auto weight = [](float w, int64_t k, int64_t column) {
      return w * scale_of(column) / scale_of(k + 3);
    };
    const auto inverse = [](float, int64_t row, int64_t column) {
      return 1 / scale_of(row) / scale_of(column);
    };
    const Value y = matmul(sketch.input(changed(sketch.data.floats({20, 400}), input)),
                           constant(changed(sketch.choices.floats({400, 64}, 0.1), weight)));
    return {y * sketch.input(changed(sketch.data.floats({20, 64}), inverse))};
  };
  expect_pairs(expect_as_reference(draw, kLongSum));
}

TEST(CpuPairs, KeepInfinitiesAndTheEndsOfTheRange) {
  for (const double extreme : {double{INFINITY}, double{NAN}, 1e30, 1e-30}) {
    const auto draw = [&](Sketch& sketch) -> Values {
      const bool finite = std::isfinite(extreme);
      const auto input = [&](float x, int64_t row, int64_t k) {
        return row == 3 && (finite || k == 5) ? x * extreme : x;
      };
      const auto inverse = [&](float, int64_t row, int64_t) { return row == 3 && finite ? 1 / extreme : 1; };
      const Value y =
          matmul(sketch.input(changed(sketch.data.floats({9, 130}), input)), sketch.weight({130, 64}, 130));
      return {y * sketch.input(changed(sketch.data.floats({9, 1}), inverse))};
    };
    expect_pairs(expect_as_reference(draw, kLongSum, 1, 1));
  }
}

TEST(CpuPairs, GiveExactZerosForEmptyRowsAndColumns) {
  const auto draw = [](Sketch& sketch) -> Values {
    const auto without_third_row = [](float x, int64_t row, int64_t) { return row == 2 ? 0 : x; };
    const Value y =
        matmul(sketch.input(changed(sketch.data.floats({9, 130}), without_third_row)),
               constant(changed(sketch.choices.floats({64, 130}), without_third_row)), false, true);
    return {cast(equal(y, 0), DType::kFloat32)};
  };
  expect_pairs(expect_as_reference(draw, kExact));
}

TEST(CpuPairs, LeaveSparseWeightsAlone) {
  const auto draw = [](Sketch& sketch) -> Values {
    const auto input = [](float x, int64_t, int64_t k) { return k < 65 ? x * 1e6 : x; };
    const auto diagonal = [](float w, int64_t k, int64_t column) {
      return (k < 65) == (column < 32) ? w : 0;
    };
    const Value y = matmul(sketch.input(changed(sketch.data.floats({9, 130}), input)),
                           constant(changed(sketch.choices.floats({130, 64}), diagonal)));
    return {narrow(y, 1, 32, 32)};
  };
  expect_pairs(expect_as_reference(draw, kLongSum), false);
}

TEST(CpuPairs, GiveTheirWeightsBackExactly) {
  if (!has_pairs()) GTEST_SKIP() << "this processor does not multiply in pairs";
  const auto scaled = [](float w, int64_t column, int64_t k) {
    return column == 1 ? 0 : w * scale_of(k) * scale_of(column) * 1e-7;
  };
  const Tensor original = changed(Random(1).floats({80, 131}), scaled);
  const Weight weight(original.clone());
  ASSERT_NE(cpu::PairedMatrix::of(cpu::available_kernels().back(), weight, {80, 131, 131, 1}), nullptr);
  EXPECT_EQ(weight.tensor().to_vector<float>(), original.to_vector<float>());
}

}  // namespace
}  // namespace oarlock
