#include "graph_testing.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "backends/cpu/cpu.h"
#include "backends/cuda/compiler.h"
#include "backends/reference/reference.h"
#include "graph/graph.h"
#include "passes/passes.h"

namespace oarlock {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int kNanByte = 0xff;

int64_t environment_number(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::stoll(text) : fallback;
}

// Memory between two forbidden pages that touches one of them, and is filled by `fill`.
Buffer fenced(int64_t bytes, bool touches_the_end, int protection,
              const std::function<void(std::byte*)>& fill) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t inside = round_up(bytes, page);
  void* pages = mmap(nullptr, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "there is no room for {} bytes", bytes);
  std::byte* first = static_cast<std::byte*>(pages) + page;
  std::byte* data = touches_the_end ? first + inside - bytes : first;
  mprotect(first, inside, PROT_READ | PROT_WRITE);
  if (bytes > 0) fill(data);
  mprotect(first, inside, protection);
  return {data, [=](std::byte*) { munmap(pages, inside + 2 * page); }};
}

Tensors fenced_copies(const Tensors& tensors, bool touch_the_end) {
  Tensors copies;
  for (const Tensor& tensor : tensors) {
    const auto copy = [&](std::byte* to) { std::memcpy(to, tensor.bytes(), tensor.byte_size()); };
    copies.emplace_back(tensor.dtype(), tensor.shape(),
                        fenced(tensor.byte_size(), touch_the_end, PROT_READ, copy));
  }
  return copies;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && (a.size() == 0 || std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0);
}

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    return testing::AssertionFailure() << format("{} should be {}", actual, expected);
  const Tensor actual_doubles = actual.converted(DType::kFloat64);
  const Tensor expected_doubles = expected.converted(DType::kFloat64);
  const double* got = actual_doubles.data<double>();
  const double* wanted = expected_doubles.data<double>();
  const int64_t size = expected.size();
  double largest = 1;
  for (int64_t i = 0; i < size; ++i) {
    // The lowest float marks an empty pooling window, and says nothing of the others' size.
    if (std::fabs(wanted[i]) > largest && std::fabs(wanted[i]) < 1e38) largest = std::fabs(wanted[i]);
  }
  for (int64_t i = 0; i < size; ++i) {
    if (got[i] == wanted[i] || std::fabs(got[i] - wanted[i]) <= tolerance * largest) continue;
    if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
    return testing::AssertionFailure()
           << format("element {} of {} is ", i, actual) << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

bool evaluate(const Symbols& symbols, const Tensors& inputs, Extents& extents) {
  Shape values;
  for (const DimSource& source : symbols.sources()) values.push_back(source.read(inputs[source.input]));
  return symbols.evaluate(values, extents);
}

Tensors run_reference(const Values& graph, const Tensors& inputs) {
  const auto executable = reference::compile(graph);
  const auto session = executable->start();
  const Extents hints;
  Workspace workspace;
  Tensors outputs;
  session->bind(hints, workspace);
  session->run(inputs, outputs, workspace);
  return outputs;
}

// A graph compiled for one table of kernels, with a session for one number of threads.
struct Runner {
  std::string name;
  int threads;
  std::shared_ptr<Executable> executable;
  std::unique_ptr<Session> session;
};

std::vector<Runner> compile_everywhere(const Values& graph, bool bfloat16) {
  std::vector<Runner> runners;
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    const std::shared_ptr<Executable> executable = cpu::compile(graph, kernels, bfloat16);
    for (const int threads : {5, 2, 1})
      runners.push_back(
          {format("{} on {} threads", kernels.name, threads), threads, executable, executable->start()});
  }
  return runners;
}

// The outputs, after checking that a second run repeats them.
Tensors run_twice(const Runner& runner, const Extents& extents, const std::array<Tensors, 2>& inputs,
                  Profile& profile) {
  Workspace workspace{.threads = runner.threads};
  Tensors first;
  runner.session->bind(extents, workspace);
  runner.session->run(inputs[0], first, workspace);

  const int64_t bytes = workspace.scratch.used();
  const Buffer fenced_arena = fenced(bytes, runner.threads != 2, PROT_READ | PROT_WRITE,
                                     [&](std::byte* arena) { std::memset(arena, kNanByte, bytes); });
  workspace.scratch.move_to(fenced_arena.get());
  workspace.profile = &profile;
  Tensors second;
  runner.session->run(inputs[1], second, workspace);
  EXPECT_TRUE(std::ranges::equal(first, second, same_bits)) << "a second run differs";

  // Otherwise a later output might get this memory, and be right without being written.
  for (const Tensor& output : second) {
    if (output.is_sole_owner() && output.size() > 0)
      std::memset(output.bytes(), kNanByte, output.byte_size());
  }
  return first;
}

}  // namespace

Tensor Random::floats(const Shape& shape, double bound) {
  Tensor tensor(DType::kFloat32, shape);
  // A separate, cheap generator, so that the size of a tensor does not change what is drawn after it.
  std::minstd_rand elements(engine_() % std::minstd_rand::modulus);
  auto* data = tensor.data<float>();
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    data[i] = static_cast<float>((static_cast<double>(elements()) * 0x1p-30 - 1) * bound);
  return tensor;
}

void for_each_seed(int usual_rounds, const std::function<void(uint64_t seed)>& body) {
  const int64_t first = environment_number("OARLOCK_TEST_SEED", 1);
  const int64_t rounds =
      ceil_div(usual_rounds * environment_number("OARLOCK_TEST_EFFORT", 100), int64_t{100});
  for (int64_t seed = first; seed < first + rounds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(format("OARLOCK_TEST_SEED={}", seed));
    EXPECT_NO_THROW(body(seed));
  }
}

Value Sketch::input(const Tensor& tensor) {
  inputs.push_back(tensor);
  return make_input(symbols, static_cast<int>(inputs.size()) - 1, tensor);
}

Value Sketch::coarse_input(const Shape& shape, bool with_nan_and_infinity) {
  const Tensor tensor = data.floats(shape, 8);
  const std::span<float> elements = tensor.elements<float>();
  for (float& element : elements) element = std::round(element) / 4 + 0.f;
  for (const float special : {NAN, INFINITY, -INFINITY}) {
    if (with_nan_and_infinity && !elements.empty()) elements[data.between(0, tensor.size() - 1)] = special;
  }
  return input(tensor);
}

Value Sketch::weight(const Shape& shape, int64_t depth) {
  return constant(choices.floats(shape, std::sqrt(3. / static_cast<double>(std::max<int64_t>(depth, 1)))));
}

Compiled expect_as_reference(const Drawing& draw, double tolerance, uint64_t seed, int drawings) {
  Compiled compiled;
  std::deque<Sketch> sketches;
  std::deque<Extents> all_extents;
  const Symbols* symbols = nullptr;
  std::string listing;
  std::vector<Runner> runners;
  for (int drawing = 0; drawing < drawings; ++drawing) {
    Sketch& sketch = sketches.emplace_back(seed, seed * 1000 + drawing);
    const Values graph = draw(sketch);
    const Tensors expected = run_reference(graph, sketch.inputs);
    Extents& extents = all_extents.emplace_back();
    if (symbols == nullptr || !evaluate(*symbols, sketch.inputs, extents)) {
      const Values optimized = run_passes(graph, true);
      runners = compile_everywhere(optimized, sketch.bfloat16);
      if (environment_number("OARLOCK_TEST_CUDA", 0) != 0) {
        const std::shared_ptr<Executable> on_gpu = cuda::make_compiler({})->compile(
            {graph, sketch.symbols, std::vector<std::string>(sketch.inputs.size())});
        runners.insert(runners.begin(), {"CUDA", 1, on_gpu, on_gpu->start()});
      }
      symbols = &sketch.symbols;
      listing = list_graph(optimized);
      ++compiled.variants;
      require(evaluate(*symbols, sketch.inputs, extents), "the guards refuse the inputs that made them");
    }

    const std::array inputs{fenced_copies(sketch.inputs, true), fenced_copies(sketch.inputs, false)};
    Tensors accepted;
    Profile profile;
    for (const Runner& runner : runners) {
      profile = {};
      const Tensors actual = run_twice(runner, extents, inputs, profile);
      if (!std::ranges::equal(actual, accepted, same_bits)) {
        for (size_t i = 0; i < expected.size(); ++i)
          EXPECT_TRUE(is_close(actual.at(i), expected[i], tolerance)) << "output " << i;
        accepted = actual;
      }
      if (testing::Test::HasFailure()) {
        ADD_FAILURE() << format("drawing {}, {}:\n{}compiled as:\n{}", drawing, runner.name,
                                list_graph(graph), listing);
        return compiled;
      }
    }
    if (drawing > 0) continue;
    compiled.graph = listing;
    for (const Profile::Step& step : profile.steps()) {
      const std::string name = step.kernel.substr(0, step.kernel.find(" ["));
      compiled.steps.insert(compiled.steps.end(), step.calls,
                            step.kernel.ends_with('>') ? name + " >" : name);
    }
  }
  return compiled;
}

void expect_on_random_graphs(int usual_rounds, double tolerance, const Drawing& draw) {
  for_each_seed(usual_rounds, [&](uint64_t seed) { expect_as_reference(draw, tolerance, seed); });
}

}  // namespace oarlock
