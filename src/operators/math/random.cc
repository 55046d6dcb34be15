// Random operators. With a `seed` other than 0 every run draws the same numbers, as in Paddle.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "operators/math/common.h"
#include "operators/math/special.h"

namespace oarlock {
namespace {

using Engine = std::mt19937_64;

Engine engine_for(const Op& op) {
  const int64_t seed = op.integer("seed", 0);
  if (seed != 0) return Engine(seed);
  // The system's entropy, and no state of ours: threads and forked children then need no care.
  std::random_device device;
  return Engine((uint64_t{device()} << 32) | device());
}

template <class Distribution>
Tensor draw(const Op& op, const Shape& shape, Distribution distribution) {
  using T = std::invoke_result_t<Distribution, Engine&>;
  Tensor tensor(kDTypeOf<T>, shape);
  Engine engine = engine_for(op);
  std::ranges::generate(tensor.elements<T>(), [&] { return distribution(engine); });
  return tensor;
}

// Numbers in [0, 1) with the shape and the type of x.
Value unit_noise(const Op& op, const Value& x) {
  require(is_float(x.dtype()), "the input must hold floats, not {}", x);
  const Shape shape = pin(x.shape());
  if (x.dtype() == DType::kFloat64)
    return constant(draw(op, shape, std::uniform_real_distribution<double>()));
  return constant(draw(op, shape, std::uniform_real_distribution<float>()));
}

// The attribute `shape`, where the *_batch_size_like forms take one extent from their input.
Shape requested_shape(const Op& op) {
  Shape shape = op.integers("shape");
  if (op.has_input("input")) {
    shape[normalize_axis(op.integer("output_dim_idx", 0), std::ssize(shape))] =
        op.input("input").dim(op.integer("input_dim_idx", 0)).pin();
  }
  return shape;
}

// Draws from Distribution<T>(a, b), in the precision that `dtype` asks for.
template <template <class> class Distribution>
Tensor draw_floats(const Op& op, double a, double b) {
  const DType dtype = op.dtype("dtype").value_or(DType::kFloat32);
  if (!is_float(dtype)) unsupported("random {} numbers cannot be drawn from this distribution", dtype);
  if (dtype == DType::kFloat64) return draw(op, requested_shape(op), Distribution<double>(a, b));
  return draw(op, requested_shape(op), Distribution<float>(static_cast<float>(a), static_cast<float>(b)))
      .converted(dtype);
}

Value uniform(const Op& op) {
  const double low = op.number("min", -1);
  const double high = op.number("max", 1);
  require(low <= high, "min={} is above max={}", low, high);
  Value numbers = constant(draw_floats<std::uniform_real_distribution>(op, low, high));
  const Dim diagonal = op.dim("diag_num", 0);
  if (diagonal <= 0) return numbers;
  require(diagonal <= numbers.size(), "diag_num={} does not fit {}", diagonal, numbers);
  const Value places = iota(diagonal) * (op.dim("diag_step", 0) + 1);
  const Value filled =
      scatter(flatten(numbers), places, op.scalar("diag_val", numbers.dtype(), 1), Combine::kReplace);
  return reshape(filled, numbers.shape());
}

double deviation_of(const Op& op) {
  const double deviation = op.number("std", 1);
  require(deviation >= 0, "std={} is negative", deviation);
  return deviation;
}

// The standard's own does not allow a deviation of 0.
template <class T>
struct Normal {
  Normal(T center, T spread) : mean(center), deviation(spread) {}
  T operator()(Engine& engine) { return unit(engine) * deviation + mean; }

  T mean, deviation;
  std::normal_distribution<T> unit;
};

Tensor gaussian(const Op& op) { return draw_floats<Normal>(op, op.number("mean", 0), deviation_of(op)); }

// Within [a, b], which before 3.0 is two deviations on each side.
Tensor truncated_gaussian(const Op& op) {
  const double center = op.number("mean", 0);
  const double deviation = deviation_of(op);
  require(std::isfinite(center) && std::isfinite(deviation), "mean={} and std={} must be finite", center,
          deviation);
  const double low = op.number("a", center - 2 * deviation);
  const double high = op.number("b", center + 2 * deviation);
  require(low <= high, "a={} is above b={}", low, high);
  const auto below = [&](double x) {
    return deviation == 0 ? 0.5 : std::erfc((center - x) / deviation / std::numbers::sqrt2) / 2;
  };
  std::uniform_real_distribution<double> probability(below(low), std::max(below(low), below(high)));
  const auto sample = [&](Engine& engine) {
    return std::clamp(center + deviation * math::normal_quantile(probability(engine)), low, high);
  };
  return draw(op, requested_shape(op), sample).converted(op.dtype("dtype").value_or(DType::kFloat32));
}

Tensor random_integers(const Op& op) {
  const int64_t low = op.integer("low", 0);
  const int64_t high = op.integer("high");
  require(low < high, "low={} must be below high={}", low, high);
  return draw(op, requested_shape(op), std::uniform_int_distribution<int64_t>(low, high - 1))
      .converted(math::index_type(op));
}

Tensor permutation(const Op& op) {
  const Tensor order(DType::kInt64, {op.integer("n")});
  const std::span<int64_t> elements = order.elements<int64_t>();
  std::iota(elements.begin(), elements.end(), int64_t{0});
  std::ranges::shuffle(elements, engine_for(op));
  return order.converted(op.dtype("dtype").value_or(DType::kInt64));
}

Value bernoulli(const Op& op) {
  const Value x = op.input("x");
  for (const double probability : op.tensor("x").to_vector<double>()) {
    require(probability >= 0 && probability <= 1, "the probability {} is not between 0 and 1", probability);
  }
  return cast(unit_noise(op, x) < x, x.dtype());
}

// `sample(engine, parameter, position)` for each element of the input `name`, none of which may be negative.
template <class Sample>
Tensor draw_for_each(const Op& op, std::string_view name, const Sample& sample) {
  constexpr double kLargest = 0x1p53;
  Tensor numbers = op.tensor(name).converted(DType::kFloat64).clone();
  Engine engine = engine_for(op);
  int64_t position = 0;
  for (double& number : numbers.elements<double>()) {
    require(number >= 0 && number <= kLargest, "the parameter {} is not from 0 to {}", number, kLargest);
    if (number > 0) number = static_cast<double>(sample(engine, number, position));
    ++position;
  }
  return numbers;
}

Tensor poisson(const Op& op) {
  const auto sample = [](Engine& engine, double rate, int64_t) {
    return std::poisson_distribution<int64_t>(rate)(engine);
  };
  return draw_for_each(op, "x", sample).converted(op.input("x").dtype());
}

Tensor binomial(const Op& op) {
  math::require_same_shape(op.input("count"), op.input("prob"));
  const auto sample = [chances = op.tensor("prob").to_vector<double>()](Engine& engine, double count,
                                                                        int64_t i) {
    require(chances[i] >= 0 && chances[i] <= 1, "the probability {} is not between 0 and 1", chances[i]);
    return std::binomial_distribution<int64_t>(static_cast<int64_t>(count), chances[i])(engine);
  };
  return draw_for_each(op, "count", sample).converted(DType::kInt64);
}

Value standard_gamma(const Op& op) {
  const auto sample = [](Engine& engine, double shape, int64_t) {
    return std::gamma_distribution<double>(shape)(engine);
  };
  return cast(constant(draw_for_each(op, "x", sample)), op.input("x").dtype());
}

Value dirichlet(const Op& op) {
  const Value shares = standard_gamma(op);
  return shares / sum(shares, {-1}, true);
}

Value exponential(const Op& op) {
  const double rate = op.number("rate", 1);
  require(rate > 0, "the rate {} is not positive", rate);
  return -log1p(-unit_noise(op, op.input("x"))) / rate;
}

// Fills `chosen` with different classes: those that win a race in which each runs at the speed of its weight.
void choose_distinct(std::span<const double> weights, Engine& engine, std::span<int64_t> chosen) {
  std::vector<std::pair<double, int64_t>> finishes;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) finishes.emplace_back(std::exponential_distribution<double>(weights[i])(engine), i);
  }
  require(chosen.size() <= finishes.size(),
          "{} samples without replacement need as many possible classes, not {}", chosen.size(),
          finishes.size());
  std::ranges::partial_sort(finishes, finishes.begin() + std::ssize(chosen));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = finishes[i].second;
}

Tensor multinomial(const Op& op) {
  const Tensor x = op.tensor("x").converted(DType::kFloat64);
  const int64_t classes = x.dim(-1);
  const int64_t samples = op.integer("num_samples", 1);
  require(samples > 0 && classes > 0, "{} samples cannot be drawn from {} classes", samples, classes);
  Shape shape = x.shape();
  shape.back() = samples;
  Tensor result(DType::kInt64, shape);
  Engine engine = engine_for(op);
  const bool replacement = op.flag("replacement");
  for (int64_t row = 0; row < x.size() / classes; ++row) {
    const std::span<const double> weights = x.elements<double>().subspan(row * classes, classes);
    const std::span<int64_t> chosen = result.elements<int64_t>().subspan(row * samples, samples);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    require(total > 0 && std::isfinite(total) && std::ranges::min(weights) >= 0,
            "the weights of row {} must be finite, none negative and some positive", row);
    if (replacement) {
      std::discrete_distribution<int64_t> distribution(weights.begin(), weights.end());
      std::ranges::generate(chosen, [&] { return distribution(engine); });
    } else {
      choose_distinct(weights, engine, chosen);
    }
  }
  return result;
}

// For each row, the first class at which the running sum passes a number drawn from [min, max), or the last.
Value sampling_id(const Op& op) {
  const Value x = op.input("x");
  require(x.rank() == 2 && x.dim(1) > 0, "the probabilities must be a matrix with columns, not {}", x);
  const double low = op.number("min", 0);
  const Value drawn = unit_noise(op, narrow(x, 1, 0, 1)) * (op.number("max", 1) - low) + low;
  return minimum(sum(cast(scan(x, Combine::kSum, 1) <= drawn, DType::kInt64), {1}), x.dim(1) - 1);
}

Value gumbel_softmax(const Op& op) {
  const Value x = math::at_least_1d(op.input("x"));
  const int axis = x.axis(op.integer("axis", -1));
  const double temperature = op.number("temperature", 1);
  require(temperature > 0, "temperature={} is not positive", temperature);
  const Value noisy = (x - log(-log(maximum(unit_noise(op, x), 1e-20)))) / temperature;
  const Value result =
      op.flag("hard") ? equal(iota_along(x.rank(), axis, x.dim(axis)), arg_reduce(noisy, axis, true, true))
                      : softmax(noisy, axis);
  return reshape(cast(result, x.dtype()), op.input("x").shape());
}

}  // namespace

void add_random_operators(OperatorTable& table) {
  const auto add = [&](std::string_view names, std::string_view signature, OperatorFunction function) {
    table.add(names, signature, std::move(function), Evaluation::kEager);
  };
  add("uniform_random>uniform", "shape|ShapeTensor|ShapeTensorList min max -> out", uniform);
  add("gaussian_random>gaussian", "shape|ShapeTensor|ShapeTensorList -> out", gaussian);
  add("uniform_random_batch_size_like", "input -> out", uniform);
  add("gaussian_random_batch_size_like>", "input -> out", gaussian);
  add("truncated_gaussian_random", "-> out", truncated_gaussian);
  add("randint", "shape|ShapeTensor|ShapeTensorList -> out", random_integers);
  add("randperm", "-> out", permutation);
  add("bernoulli", "x -> out", bernoulli);
  add("poisson", "x -> out", poisson);
  add(">binomial", "count prob -> out", binomial);
  add(">standard_gamma", "x -> out", standard_gamma);
  add("dirichlet", "x|Alpha -> out", dirichlet);
  add("exponential", "x ; rate|lam|lambda -> out", exponential);
  add("multinomial", "x num_samples -> out", multinomial);
  add("sampling_id>", "x -> out", sampling_id);
  add("gumbel_softmax", "x -> out", gumbel_softmax);
}

}  // namespace oarlock
