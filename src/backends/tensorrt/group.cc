#include "backends/tensorrt/group.h"

#include <atomic>
#include <mutex>

#include "backends/device_inputs.h"
#include "backends/gpu/process.h"
#include "backends/tensorrt/engine.h"

namespace oarlock::tensorrt {
namespace {

using EnginePtr = std::shared_ptr<const Engine>;
using BoundsPtr = std::shared_ptr<const Bounds>;

bool covers(const Bounds& bounds, const Shape& values) {
  return std::ranges::equal(bounds.least, values, std::less_equal()) &&
         std::ranges::equal(values, bounds.greatest, std::less_equal());
}

void include(Bounds& bounds, const Shape& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    bounds.least[i] = std::min(bounds.least[i], values[i]);
    bounds.greatest[i] = std::max(bounds.greatest[i], values[i]);
  }
}

// What a group shares with its builds.
struct Builds {
  // A build gives way to a later one, whose bounds are wider.
  bool is_cancelled(const BoundsPtr& bounds) {
    if (!gpu::may_call_gpu() || is_closed) return true;
    const std::lock_guard lock(mutex);
    return wanted != bounds;
  }

  void build(const BoundsPtr& bounds) {
    try {
      if (is_cancelled(bounds)) return;
      EnginePtr built = std::make_shared<const Engine>(
          make_engine(blueprint, *bounds, [&] { return is_cancelled(bounds); }));
      const std::lock_guard lock(mutex);
      if (!is_closed && (wanted == bounds || !engine)) engine.swap(built);
    } catch (const std::exception& error) {
      if (!is_cancelled(bounds)) close(format("its engine was not built: {}", error.what()));
    }
  }

  void close(const std::string& reason) {
    if (!is_closed.exchange(true)) log_fallback(reason);
  }

  void log_fallback(const std::string& reason) const {
    blueprint.options->log(
        format("the TensorRT group that ends in {} runs on {}, since {}", place,
               blueprint.options->native && gpu::may_call_gpu() ? "the CUDA backend" : "the CPU", reason));
  }

  const Blueprint blueprint;
  const std::string place;
  std::atomic<bool> is_closed = false;  // After a failure, or once the group is gone.

  std::mutex mutex;
  EnginePtr engine;
  BoundsPtr wanted;  // Those of the latest build.
};

class Group final : public Executable {
 public:
  Group(const Part& part, GroupSetup setup)
      : native(std::move(setup.native)),
        given_extents(setup.translation.given_extents),
        counts_faults(setup.translation.counts_faults),
        builds_(new Builds{
            {setup.options, setup.device, std::move(setup.translation.model), !given_extents.empty()},
            part.nodes.back()->place()}),
        ranges_(setup.ranges) {
    for (const Value& input : part.inputs)
      ranged_.insert(ranged_.end(), input.shape().begin(), input.shape().end());
    ranged_.insert(ranged_.end(), given_extents.begin(), given_extents.end());
    for (const Value& output : part.outputs) output_types.push_back(output.type());
    if (ranges_.is_complete() && gpu::may_call_gpu()) {
      builds_->wanted = std::make_shared<const Bounds>(ranges_.bounds_of(ranged_, Extents()));
      start_build(builds_->wanted);
    }
  }

  ~Group() override { builds_->is_closed = true; }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  std::unique_ptr<Session> start() const override;

  const Blueprint& blueprint() const { return builds_->blueprint; }
  const std::string& place() const { return builds_->place; }

  // Null if none covers the run yet. One is then begun, if the ranges allow it.
  EnginePtr engine_for(const Extents& run) const {
    if (!gpu::may_call_gpu()) {
      log_once("this process was forked after it had used the GPU, or is ending");
      return nullptr;
    }
    const Shape values = run(ranged_);
    std::unique_lock lock(builds_->mutex);
    const auto covering = [&] {
      return builds_->engine && covers(builds_->engine->bounds, values) ? builds_->engine : nullptr;
    };
    const BoundsPtr earlier = builds_->wanted;
    if (builds_->is_closed || (earlier && covers(*earlier, values))) return covering();
    if (!ranges_.admit(run)) {
      log_once("a shape is outside the ranges that were given. It does so only for such shapes");
      return nullptr;
    }
    Bounds bounds = ranges_.bounds_of(ranged_, run);
    include(bounds, values);
    if (earlier) {
      include(bounds, earlier->least);
      include(bounds, earlier->greatest);
    }
    const BoundsPtr wanted = builds_->wanted = std::make_shared<const Bounds>(std::move(bounds));
    lock.unlock();
    start_build(wanted);
    lock.lock();
    return covering();
  }

  // A GPU that has failed once is seldom well again.
  void give_up(const std::string& reason) const {
    builds_->close(format("its engine failed: {}", reason));
    const std::lock_guard lock(builds_->mutex);
    builds_->engine.reset();
  }

  std::unique_ptr<Executable> native;
  Dims given_extents;
  bool counts_faults;
  std::vector<TensorType> output_types;

 private:
  void start_build(const BoundsPtr& bounds) const {
    if (!blueprint().options->builds_in_background) return builds_->build(bounds);
    try {
      gpu::run_in_background([builds = builds_, bounds] { builds->build(bounds); });
    } catch (const std::system_error& error) {
      builds_->close(format("no thread could be started to build its engine: {}", error.what()));
    }
  }

  void log_once(const std::string& reason) const {
    if (!has_logged_.exchange(true)) builds_->log_fallback(reason);
  }

  std::shared_ptr<Builds> builds_;
  Dims ranged_;                  // What an Engine's bounds are of.
  mutable SourceRanges ranges_;  // Under the mutex of `builds_`.
  mutable std::atomic<bool> has_logged_ = false;
};

std::vector<OarlockHostTensor> host_tensors(const std::vector<onnx::Model::Port>& ports,
                                            const std::vector<Tensor>& tensors) {
  std::vector<OarlockHostTensor> all;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& tensor = tensors[i];
    all.push_back({ports[i].name.c_str(), tensor.rank(), tensor.shape().data(), tensor.bytes(),
                   static_cast<size_t>(tensor.byte_size())});
  }
  return all;
}

class GroupSession final : public Session {
 public:
  explicit GroupSession(const Group& group) : group_(group), native_(group.native->start()) {}

  void bind(const Extents& extents, const Workspace& workspace) override {
    extents_ = &extents;
    native_->bind(extents, workspace);
  }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    DeviceInputs::fetch(inputs);
    if (run_on_engine({inputs.begin(), inputs.end()}, outputs, workspace)) return;
    native_->run(inputs, outputs, workspace);
  }

 private:
  // False leaves the run to the native backend, which also reports a bad index in its own words.
  bool run_on_engine(std::vector<Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) {
    const Extents& extents = *extents_;
    const auto is_empty = [&](const TensorType& type) { return element_count(extents(type.shape)) == 0; };
    if (std::ranges::count(inputs, 0, &Tensor::size) != 0 ||
        std::ranges::any_of(group_.output_types, is_empty))
      return false;
    const EnginePtr engine = group_.engine_for(extents);
    if (!engine) return false;

    const Stopwatch stopwatch;
    if (!group_.given_extents.empty()) inputs.push_back(Tensor::of(extents(group_.given_extents)));
    outputs.clear();
    for (const auto& [dtype, dims] : group_.output_types)
      outputs.emplace_back(dtype, extents(dims), workspace.pool.take(byte_size(dtype, extents(dims))));
    if (group_.counts_faults) outputs.emplace_back(DType::kFloat32, Shape());
    if (!launch(engine, inputs, outputs)) return false;
    if (workspace.profile != nullptr)
      workspace.profile->record("tensorrt", group_.place(), stopwatch.seconds(), 0);
    if (!group_.counts_faults) return true;
    const auto faults = outputs.back().item<float>();
    outputs.pop_back();
    return faults == 0;
  }

  bool launch(const EnginePtr& engine, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& outputs) {
    const Blueprint& blueprint = group_.blueprint();
    try {
      if (engine != engine_) {
        context_.reset();  // First, so that the GPU need not hold both.
        engine_.reset();
        context_ = blueprint.device.open_context(engine->handle);
        engine_ = engine;
      }
      blueprint.device.run(context_, host_tensors(blueprint.model.inputs, inputs),
                           host_tensors(blueprint.model.outputs, outputs));
      return true;
    } catch (const Error& error) {
      context_.reset();
      engine_.reset();
      group_.give_up(error.what());
      return false;
    }
  }

  const Group& group_;
  const Extents* extents_ = nullptr;
  std::unique_ptr<Session> native_;
  EnginePtr engine_;
  Device::Handle context_;
};

std::unique_ptr<Session> Group::start() const { return std::make_unique<GroupSession>(*this); }

}  // namespace

std::unique_ptr<Executable> compile_group(const Part& part, GroupSetup setup) {
  return std::make_unique<Group>(part, std::move(setup));
}

}  // namespace oarlock::tensorrt
