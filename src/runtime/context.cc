#include "runtime/context.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "backends/compiler.h"
#include "backends/cpu/isa.h"
#include "base/platform.h"
#include "base/thread_pool.h"
#include "runtime/executor.h"

namespace oarlock {
namespace {

// Some programs shrink after every run. The first touch of a page costs as much as a small model's work on
// it, so they keep this much; a run that needs more is long enough not to notice.
constexpr int64_t kKeptArenaBytes = 8 << 20;

// A caller may keep a tensor for long, so it must not sit in a much larger block.
void trim_for_caller(const Tensor& tensor) {
  if (tensor.byte_size() >= kOwnPagesBytes)
    trim_buffer(tensor.buffer(), tensor.byte_size(), std::max<int64_t>(3 * tensor.byte_size(), 16 << 20));
}

int environment_number(const char* name, int fallback) {
  const char* set = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view text = set != nullptr ? set : "";
  if (text.empty()) return fallback;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end() && number >= 0, "{}={} is not a whole number", name,
          text);
  return number;
}

void check_input(const Port& port, const LodTensor& input) {
  if (!input.tensor.defined()) {
    require(!port.needed, "the input \"{}\" has no data; set it before running", port.name);
    return;
  }
  require(input.tensor.dtype() == port.dtype, "the input \"{}\" is {}, but the model takes {}", port.name,
          input.tensor.dtype(), port.dtype);
  at_place([&] { return format("the input \"{}\"", port.name); },
           [&] { check_lod(input.lod, input.tensor.shape()); });
}

// Declared shapes are not enforced, but a departure from one is the likely cause of a failed run.
std::string departures(const std::vector<Port>& ports, std::span<const LodTensor> inputs) {
  std::string notes;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Shape& given = inputs[i].tensor.shape();
    const auto fits = [](int64_t extent, int64_t declared) { return declared < 0 || extent == declared; };
    if (!inputs[i].tensor.defined() || std::ranges::equal(given, ports[i].shape, fits)) continue;
    notes += format(" (the input \"{}\" has the shape {}; the model declares {})", ports[i].name, given,
                    ports[i].shape);
  }
  return notes;
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, const ContextOptions& options)
    : model_(std::move(model)),
      limits_(options.limits),
      executor_(std::make_unique<Executor>(model_->plan())) {
  require(limits_.bytes >= 0, "the memory limit {} is negative; 0 sets no limit", limits_.bytes);
  require(limits_.seconds >= 0, "the time limit {} is not a number of seconds; 0 sets no limit",
          limits_.seconds);
  Workspace& workspace = executor_->workspace;
  workspace.threads = std::clamp(environment_number("OARLOCK_THREADS", options.threads), 1,
                                 std::min(cpu_quota(), kMaxThreads));
  if (options.profile || environment_number("OARLOCK_PROFILE", 0) != 0)
    workspace.profile = &executor_->profile;
}

Context::~Context() {
  try {
    if (!executor_->profile.steps().empty()) std::fputs(to_text(take_profile()).c_str(), stderr);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Without memory for the report there is no report.
  }
}

int Context::threads() const { return executor_->workspace.threads; }

bool Context::is_profiling() const { return executor_->workspace.profile != nullptr; }

void Context::run(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs) {
  outputs.clear();
  const std::vector<Port>& ports = model_->inputs();
  require(inputs.size() == ports.size(), "the model takes {} inputs, but {} were given", ports.size(),
          inputs.size());
  for (size_t i = 0; i < ports.size(); ++i) check_input(ports[i], inputs[i]);
  try {
    run_guarded(inputs, outputs);
  } catch (Error& error) {
    outputs.clear();
    if (error.kind() != Error::Kind::kExhausted)
      error = {error.kind(), error.what() + departures(ports, inputs)};
    throw;
  } catch (...) {
    outputs.clear();
    throw;
  }
}

void Context::run_guarded(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs) {
  const DefaultFloatMode mode;
  RunGuard guard(limits_, cancellation_);
  executor_->run(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& tensor = outputs[i].tensor;
    // Arithmetic on halves is done in float32, and rounded here.
    const DType declared = model_->outputs()[i].dtype;
    const DType dtype = is_half(declared) && tensor.dtype() == DType::kFloat32 ? declared : tensor.dtype();
    if (dtype == tensor.dtype() && tensor.is_sole_owner()) {
      trim_for_caller(tensor);
      continue;
    }
    const Tensor own = new_tensor(dtype, tensor.shape());
    own.assign(tensor);
    tensor = own;
  }
  guard.finish();
}

void Context::abandon_run() {
  auto fresh = std::make_unique<Executor>(model_->plan());
  fresh->workspace.threads = threads();
  if (executor_->workspace.profile != nullptr) fresh->workspace.profile = &fresh->profile;
  executor_.swap(fresh);
  std::ignore = fresh.release();
  cancellation_.forget_run();
}

Tensor Context::new_tensor(DType dtype, Shape shape) {
  Buffer buffer = executor_->workspace.pool.take(byte_size(dtype, shape));
  Tensor tensor(dtype, std::move(shape), std::move(buffer));
  trim_for_caller(tensor);
  return tensor;
}

int64_t Context::shrink() {
  if (std::exchange(executor_->may_have_grown_heap, false)) trim_heap();
  Workspace& workspace = executor_->workspace;
  const Compiler* compiler = model_->plan().options().compiler.get();
  return workspace.scratch.shrink(kKeptArenaBytes) + workspace.pool.release() +
         (compiler != nullptr ? compiler->shrink(workspace, kKeptArenaBytes) : 0);
}

Profile Context::take_profile() {
  executor_->profile.peak_flops = cpu::measure_peak_flops() * threads();
  return std::exchange(executor_->profile, {});
}

}  // namespace oarlock
