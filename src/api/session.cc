#include "api/session.h"

#include <cstdlib>

#include "api/gpu.h"
#include "api/log.h"
#include "api/model_paths.h"
#include "api/settings.h"
#include "backends/cuda/device.h"
#include "backends/device_inputs.h"
#include "base/blocks.h"
#include "base/fork.h"
#include "base/platform.h"
#include "formats/reader.h"

namespace oarlock {
namespace {

Program read_configured_program(const Settings& settings) {
  if (settings.prog_buffer) return read_program_from_memory(*settings.prog_buffer, *settings.params_buffer);
  const auto [model, params] = model_paths(settings);
  require(!model.empty(), "the config names no model; give it a folder, or a program and its weights");
  return read_program(model, params);
}

std::shared_ptr<const Model> load_model(const Settings& settings) {
  const DefaultFloatMode mode;
  const ModelOptions options{.outputs = settings.output_names,
                             .optimize = settings.ir_optim,
                             .reference = settings.reference_interpreter,
                             .bfloat16 = settings.onednn.bfloat16,
                             .compiler = gpu_compiler(settings)};
  return std::make_shared<const Model>(read_configured_program(settings), options);
}

}  // namespace

Session::Session(const Settings& settings)
    : Session(load_model(settings),
              {.threads = std::max(settings.threads, 1),
               .profile = settings.profile,
               .limits = {settings.memory_limit, settings.time_limit}},
              uses_cuda(settings) ? &cuda::Device::open(settings.gpu.device_id) : nullptr) {
  if (!context_.is_profiling()) return;
  const std::vector<std::string> ignored = ignored_settings(settings);
  if (!ignored.empty()) log_line("these settings change nothing here: " + join(ignored, ", "));
}

Session::Session(std::shared_ptr<const Model> model, const ContextOptions& options, const cuda::Device* gpu)
    : options_(options),
      gpu_(gpu),
      context_(std::move(model), options),
      generation_(fork_generation()),
      inputs_(ports(Side::kInput).size()),
      input_slots_(inputs_.size()),
      output_slots_(ports(Side::kOutput).size()) {}

Session::~Session() {
  try {
    if (generation_ != fork_generation()) recover_from_fork();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // There was no memory to start afresh with.
  }
}

const std::vector<Port>& Session::ports(Side side) const {
  return side == Side::kInput ? context_.model()->inputs() : context_.model()->outputs();
}

std::vector<std::string> Session::names(Side side) const {
  std::vector<std::string> names;
  names.reserve(ports(side).size());
  for (const Port& port : ports(side)) names.push_back(port.name);
  return names;
}

size_t Session::find_port(Side side, std::string_view name) const {
  const std::vector<Port>& all = ports(side);
  const auto found = std::ranges::find(all, name, &Port::name);
  if (found != all.end()) return found - all.begin();
  if (side == Side::kInput) fail("the model has no input \"{}\"; its inputs are {}", name, names(side));
  fail("the model has no output \"{}\"; its outputs are {}, unless the config's output names choose others",
       name, names(side));
}

void Session::lock() {
  if (try_lock()) return;
  mutex_.lock();
  holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

bool Session::try_lock() {
  if (generation_.load(std::memory_order_acquire) != fork_generation()) [[unlikely]]
    recover_from_fork();
  require(holder_.load(std::memory_order_relaxed) != std::this_thread::get_id(),
          "the predictor was called from inside its own run; call a clone instead");
  if (!mutex_.try_lock()) return false;
  holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  return true;
}

void Session::unlock() {
  holder_.store({}, std::memory_order_relaxed);
  mutex_.unlock();
}

// If a thread held the session when the process forked, what it was changing is left as it lies.
void Session::recover_from_fork() {
  static std::mutex recovery;
  const DelayFork delay;
  const std::lock_guard lock(recovery);
  if (generation_ == fork_generation()) return;
  if (mutex_.try_lock()) {
    mutex_.unlock();
  } else {
    std::vector<LodTensor> inputs(ports(Side::kInput).size());
    std::vector<Slot> input_slots(inputs.size());
    std::vector<Slot> output_slots(ports(Side::kOutput).size());
    context_.abandon_run();
    std::construct_at(&inputs_, std::move(inputs));
    std::construct_at(&outputs_);
    std::construct_at(&input_slots_, std::move(input_slots));
    std::construct_at(&output_slots_, std::move(output_slots));
    std::construct_at(&mutex_);
    holder_ = std::thread::id();
  }
  generation_ = fork_generation();
}

int64_t Session::shrink() {
  // Inputs of changing sizes would otherwise touch the same pages anew in each run.
  constexpr int64_t kSlackBytes = 2 << 20;
  int64_t bytes = context_.shrink();
  for (const auto* values : {&inputs_, &outputs_}) {
    for (const auto& [tensor, lod] : *values)
      bytes += trim_buffer(tensor.buffer(), tensor.byte_size(), kSlackBytes);
  }
  return bytes;
}

void Session::run() {
  try {
    run_on_slots();
    deliver_external_outputs();
  } catch (...) {
    outputs_.clear();  // So that the results of an earlier run cannot pass for this one's.
    throw;
  }
  for (Slot& slot : output_slots_) slot.sized_by = std::this_thread::get_id();
}

void Session::run(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs) {
  context_.run(inputs, outputs);
}

void Session::run_on_slots() {
  const auto is_on_gpu = [](const Slot& slot) { return slot.on_gpu != nullptr; };
  if (std::ranges::none_of(input_slots_, is_on_gpu)) return run(inputs_, outputs_);
  gpu_->wait_for_default_stream();
  DeviceInputs on_gpu([this](const Tensor& twin, const void* original) {
    gpu_->copy_now(twin.bytes(), original, twin.byte_size());
  });
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (is_on_gpu(input_slots_[i]) && inputs_[i].tensor.defined())
      on_gpu.add(inputs_[i].tensor, input_slots_[i].on_gpu);
  }
  run(inputs_, outputs_);
}

void Session::deliver_external_outputs() {
  for (size_t i = 0; i < output_slots_.size(); ++i) {
    if (!output_slots_[i].external) continue;
    const Tensor& memory = output_slots_[i].memory;
    Tensor& result = outputs_[i].tensor;
    require(result.dtype() == memory.dtype() && result.size() <= memory.size(),
            "the output \"{}\" is {}, which does not fit the {} shared with it", ports(Side::kOutput)[i].name,
            result, memory);
    if (output_slots_[i].on_gpu != nullptr) {
      gpu_->copy_now(output_slots_[i].on_gpu, result.bytes(), result.byte_size());
      continue;
    }
    const Tensor delivered(result.dtype(), result.shape(), memory.buffer());
    delivered.assign(result);
    result = delivered;
  }
}

std::vector<std::shared_ptr<Session>> open_pool(const Settings& settings, size_t size) {
  require(size >= 1 && size <= kMaxPoolSize, "a pool holds 1 to {} predictors, not {}", kMaxPoolSize, size);
  std::vector<std::shared_ptr<Session>> pool{std::make_shared<Session>(settings)};
  while (pool.size() < size) pool.push_back(pool.front()->clone());
  return pool;
}

void check_pool_index(size_t index, size_t size) {
  require(index < size, "the pool has {} predictors, so there is no number {}", size, index);
}

}  // namespace oarlock
