// Checks the passes and the CPU backend against the reference interpreter, on graphs that tests draw.
//
// OARLOCK_TEST_EFFORT=500 runs five times the usual rounds, and OARLOCK_TEST_SEED sets the first seed.
// OARLOCK_TEST_CUDA=1 checks the CUDA backend too.
#pragma once

#include <functional>
#include <random>
#include <string>

#include "graph/builder.h"

namespace oarlock {

// The same numbers on every platform, which the standard's distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  // Uniform in [-bound, bound].
  Tensor floats(const Shape& shape, double bound = 1);

 private:
  std::mt19937_64 engine_;
};

// Calls `body` with one seed after another, and stops at the first that fails, which is printed.
void for_each_seed(int usual_rounds, const std::function<void(uint64_t seed)>& body);

// One drawing of a graph with its inputs. A graph is drawn several times with the same `choices` and other
// `data`, so only the inputs' extents and elements may depend on `data`.
struct Sketch {
  Sketch(uint64_t choice_seed, uint64_t data_seed) : choices(choice_seed), data(data_seed) {}

  Value input(const Tensor& tensor);
  Value input(const Shape& shape) { return input(data.floats(shape)); }

  // Quarters in [-2, 2], whose sums and products are exact, with ties and zeros.
  Value coarse_input(const Shape& shape, bool with_nan_and_infinity);

  // Scaled so that a sum of `depth` products with inputs is about as large as one input.
  Value weight(const Shape& shape, int64_t depth = 3);

  // Either side of each vector width and panel width.
  int64_t channels() { return choices.pick({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 50, 65}); }

  bool bfloat16 = false;  // Asks for it.
  Random choices, data;
  Symbols symbols;
  std::vector<Tensor> inputs;
};

using Drawing = std::function<Values(Sketch&)>;

// Tolerances are relative to the larger of 1 and a tensor's largest finite element.
inline constexpr double kExact = 0;
inline constexpr double kRounding = 0x1p-24;

// A few operations, each a rounding or a function of vector_math.h.
inline constexpr double kFewRoundings = 32 * kRounding;

// The roundings of a sum add up as a random walk: about 64 for 4096 terms, and four times that at worst.
inline constexpr double kLongSum = 256 * kRounding;

// Winograd's transforms have coefficients up to 8, which magnify those roundings.
inline constexpr double kWinogradSum = 8 * kLongSum;

// The width that makes a picture large enough to be chained, given the product of its other extents.
inline int64_t width_worth_chaining(int64_t other_extents) { return (160 << 10) / other_extents + 1; }

// What became of the first drawing.
struct Compiled {
  std::string graph;               // After the passes, as list_graph gives it.
  std::vector<std::string> steps;  // On one thread with the best kernels; " >" ends one inside a chain.
  int variants = 0;                // How often the drawings had to be compiled.
};

// Runs the drawings on every table of kernels with 1, 2 and 5 threads, rebinding wherever the guards allow.
// Inputs are read-only and touch a forbidden page. Each run is repeated in an arena full of NaN that touches
// one too, and must give the same bits.
Compiled expect_as_reference(const Drawing& draw, double tolerance, uint64_t seed = 1, int drawings = 3);

void expect_on_random_graphs(int usual_rounds, double tolerance, const Drawing& draw);

}  // namespace oarlock
