// Symbolic extents and their guards.
#include <gtest/gtest.h>

#include "graph_testing.h"

namespace oarlock {
namespace {

class Symbolic : public testing::Test {
 protected:
  bool accepts(int64_t x_value, int64_t y_value) {
    return symbols.evaluate(Shape{x_value, y_value}, extents);
  }

  Symbols symbols;
  Extents extents;
  const Dim x = symbols.symbol({.index = 0}, 6);
  const Dim y = symbols.symbol({.index = 1}, 6);
};

TEST_F(Symbolic, ArithmeticRecordsNoGuard) {
  const Dims results{ceil_div(x, 4), -x / 4, -x % 4, max(x, y) - min(x, y), scaled(x, 0.5f)};
  ASSERT_TRUE(accepts(9, 0));
  EXPECT_EQ(extents(results), (Shape{3, -3, 3, 9, 4}));
}

TEST_F(Symbolic, OneSizeReachedInTwoWaysIsTheSame) {
  EXPECT_TRUE(same(x + 2 - 3 + 1, x));
  EXPECT_TRUE(same(x * y * 4 / 2, y * 2 * x));
  EXPECT_TRUE((x + 3 - x).is(3));
  EXPECT_FALSE(same(x, y));
}

TEST_F(Symbolic, AnEqualityMergesItsSides) {
  ASSERT_TRUE(x == y);
  EXPECT_TRUE(same(x + 1, y + 1));
  EXPECT_TRUE(accepts(2, 2));
  EXPECT_FALSE(accepts(2, 3));
}

TEST_F(Symbolic, AFalseComparisonIsAGuardToo) {
  ASSERT_FALSE(x == 1);
  ASSERT_FALSE(x < y);
  EXPECT_TRUE(accepts(5, 2));
  EXPECT_FALSE(accepts(1, 0));
  EXPECT_FALSE(accepts(2, 5));
}

TEST_F(Symbolic, PinningMakesAConstant) {
  EXPECT_EQ(x.pin(), 6);
  EXPECT_TRUE((x * 2).is(12));
  EXPECT_TRUE(accepts(6, 1));
  EXPECT_FALSE(accepts(7, 1));
}

TEST_F(Symbolic, ACancelledFactorMustNotBeZero) {
  EXPECT_TRUE(same(x * y / y, x));
  EXPECT_FALSE(accepts(3, 0));
}

TEST_F(Symbolic, OverflowAndDivisionByZeroAreRefused) {
  EXPECT_THROW(x * INT64_MAX, Error);
  EXPECT_THROW(x / (y - 6), Error);
  EXPECT_EQ((x * y).hint(), 36);
  EXPECT_FALSE(accepts(INT64_MAX, 2));
}

// The same random program on Dims or on plain integers. It includes the answers of its comparisons.
template <class Number>
std::vector<Number> random_program(uint64_t seed, std::vector<Number> values) {
  using std::max;
  using std::min;
  Random random(seed);
  const auto any = [&]() -> Number {
    return random.one_in(3) ? random.between(-3, 4) : values[random.between(0, std::ssize(values) - 1)];
  };
  const auto divide = [](Number a, Number b) {
    if constexpr (std::is_same_v<Number, Dim>) {
      return a / b;
    } else {
      return floor_div(a, b);
    }
  };
  for (int step = 0; step < 12; ++step) {
    const Number a = any();
    const Number b = any();
    const Number factor = values[random.between(0, 1)];
    switch (random.between(0, 8)) {
      // clang-format off
      case 0: values.push_back(a + b); break;
      case 1: values.push_back(a - b); break;
      case 2: values.push_back(min(a, b)); break;
      case 3: values.push_back(max(a, b)); break;
      case 4: values.push_back(b == 0 ? a : divide(a, b)); break;
      case 5: values.push_back(a == b ? 1 : 0); break;
      case 6: values.push_back(a < b ? a : b); break;
      default: values.push_back(a * factor * random.between(-1, 2));
        // clang-format on
    }
  }
  return values;
}

TEST(Dims, AgreeWithIntegersWhereverTheGuardsHold) {
  int rebinds = 0;
  for_each_seed(500, [&](uint64_t seed) {
    const Shape first{static_cast<int64_t>(seed % 5), static_cast<int64_t>(seed / 5 % 5)};
    Symbols symbols;
    const Dims dims = random_program<Dim>(
        seed, {symbols.symbol({.index = 0}, first[0]), symbols.symbol({.index = 1}, first[1])});
    for (int64_t pair = 0; pair < 25; ++pair) {
      const Shape values{pair % 5, pair / 5};
      Extents extents;
      if (!symbols.evaluate(values, extents)) {
        ASSERT_NE(values, first);
        continue;
      }
      ASSERT_EQ(extents(dims), random_program(seed, values));
      rebinds += values != first ? 1 : 0;
    }
  });
  EXPECT_GT(rebinds, 0);
}

}  // namespace
}  // namespace oarlock
