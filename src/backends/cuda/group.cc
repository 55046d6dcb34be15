#include "backends/cuda/group.h"

#include <cstring>
#include <list>

#include "backends/cuda/binding.h"
#include "backends/device_inputs.h"
#include "backends/gpu/process.h"
#include "backends/reference/loops.h"
#include "base/run_guard.h"
#include "graph/sampling.h"

namespace oarlock::cuda {
namespace {

// For each group of each clone, with their graphs. The least recently used goes first.
constexpr size_t kMostBindings = 64;

constexpr int kCaptureAttempts = 3;

struct Group final : Executable {
  std::unique_ptr<Session> start() const override;

  Plan plan;
  Dims varying;
  std::shared_ptr<Lanes> lanes;
  bool captures_graphs = true;
  mutable std::atomic<bool> has_run = false;
};

// In the words of the CPU's backends.
void report_fault(FaultSite::Kind kind, int64_t first, int64_t second) {
  if (kind == FaultSite::kIndex) reference::check_indices({&first, 1}, second);
  if (kind == FaultSite::kSequence) {
    Shape lengths(first + 1);
    lengths.back() = second;
    check_sequences(lengths, lengths, 1, 0);
  }
  fail("an integer is divided by zero");
}

class GroupSession final : public Session {
 public:
  explicit GroupSession(const Group& group) : group_(group), plan_(group.plan) {}

  void bind(const Extents& extents, const Workspace& workspace) override {
    if (!lane_) lane_ = group_.lanes->of(workspace);
    extents_ = &extents;
    Shape key = extents(group_.varying);
    const auto known = std::ranges::find(bound_, key, &Bound::key);
    if (known != bound_.end()) return bound_.splice(bound_.begin(), bound_, known);
    bound_.push_front({std::move(key), Binding(plan_, extents, *lane_)});
    if (bound_.size() > kMostBindings) bound_.pop_back();
  }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    Device::require_callable();
    Bound& bound = bound_.front();
    const Binding& binding = bound.binding;
    outputs.clear();
    for (const auto& [slot, type] : plan_.outputs)
      outputs.emplace_back(type.dtype, (*extents_)(type.shape),
                           workspace.pool.take(binding.place(slot).bytes));
    RunGuard::require_room(binding.arena_bytes());
    arena_ = lane_->arena(binding.arena_bytes());
    staging_ = lane_->staging(binding.staging_bytes());
    const int64_t fault = binding.place(kFaultSlot).offset;
    try {
      upload(binding, inputs);
      compute(bound, workspace.profile);
      copy(staging_ + fault, arena_ + fault, binding.staging_bytes() - fault);
    } catch (...) {
      wait();  // The next run must find the memory idle.
      throw;
    }
    wait();
    if (!group_.has_run.exchange(true)) gpu::renew_exit_handler();

    std::array<int64_t, 3> report{};
    std::memcpy(report.data(), staging_ + fault, sizeof report);
    if (report[0] != 0) {
      const FaultSite& site = plan_.fault_sites.at(report[0] - 1);
      at_place([&] { return site.origin; }, [&] { report_fault(site.kind, report[1], report[2]); });
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      std::copy_n(staging_ + binding.place(plan_.outputs[i].slot).offset, outputs[i].byte_size(),
                  outputs[i].bytes());
  }

 private:
  struct Bound {
    Shape key;
    Binding binding;
    int captures_left = kCaptureAttempts;
    Resource graph;
    std::weak_ptr<void> arena;  // That of its last run, which the graph refers to.
  };

  void copy(void* target, const void* source, int64_t bytes) const {
    if (bytes > 0) lane_->device().call(&Plugin::copy, lane_->stream(), target, source, bytes);
  }

  void wait() const { lane_->device().call(&Plugin::wait, lane_->stream()); }

  // All that comes from the host goes in one copy, unless an input that is already on the GPU lies between.
  void upload(const Binding& binding, std::span<const Tensor> inputs) const {
    int64_t sent = 0;
    const auto send_up_to = [&](int64_t end) { copy(arena_ + sent, staging_ + sent, end - sent); };
    for (SlotId slot = 0; slot < std::ssize(plan_.slots); ++slot) {
      if (plan_.slots[slot].kind != Slot::kInput) continue;
      const Tensor& input = inputs[plan_.slots[slot].position];
      const Binding::Place& place = binding.place(slot);
      if (const void* on_device = DeviceInputs::find(input)) {
        send_up_to(place.offset);
        copy(arena_ + place.offset, on_device, place.bytes);
        sent = place.end();
      } else {
        std::copy_n(input.bytes(), place.bytes, staging_ + place.offset);
      }
    }
    binding.stage_tables(staging_);
    send_up_to(binding.place(kFaultSlot).end());
  }

  void compute(Bound& bound, Profile* profile) const {
    if (profile != nullptr) return time_steps(bound.binding, *profile);
    if (bound.arena.expired()) {
      bound.graph.reset();
    } else if (!bound.graph && bound.captures_left > 0 && group_.captures_graphs) {
      capture(bound);
    }
    if (bound.graph) return lane_->device().call(&Plugin::replay, lane_->stream(), bound.graph.get());
    enqueue_steps(bound.binding);
    bound.arena = lane_->watch_arena();
  }

  void enqueue(const Binding& binding, size_t step) const {
    at_place([&] { return plan_.steps[step].origin; },
             [&] { binding.enqueue(step, *extents_, *lane_, arena_); });
  }

  void enqueue_steps(const Binding& binding) const {
    for (size_t step = 0; step < plan_.steps.size(); ++step) enqueue(binding, step);
  }

  // Another thread can spoil a capture, by waiting for the whole GPU. The run then does without a graph, and
  // a real fault shows again when the steps are launched.
  void capture(Bound& bound) const {
    const Device& device = lane_->device();
    --bound.captures_left;
    device.call(&Plugin::begin_capture, lane_->stream());
    bool is_whole = true;
    try {
      enqueue_steps(bound.binding);
    } catch (const std::exception&) {
      is_whole = false;
    }
    void* captured = nullptr;
    try {
      device.call(&Plugin::end_capture, lane_->stream(), &captured);
    } catch (const Error&) {
      return;
    }
    Resource graph = device.own(captured, &Plugin::free_graph);
    if (!is_whole) return;
    bound.graph = std::move(graph);
    bound.captures_left = kCaptureAttempts;
  }

  void time_steps(const Binding& binding, Profile& profile) const {
    wait();
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const Stopwatch stopwatch;
      enqueue(binding, step);
      wait();
      profile.record("cuda " + binding.route(step).name, plan_.steps[step].origin, stopwatch.seconds(), 0);
    }
  }

  const Group& group_;
  const Plan& plan_;
  std::shared_ptr<Lane> lane_;
  const Extents* extents_ = nullptr;
  std::list<Bound> bound_;  // The first is the one in hand.
  std::byte *arena_ = nullptr, *staging_ = nullptr;
};

std::unique_ptr<Session> Group::start() const { return std::make_unique<GroupSession>(*this); }

}  // namespace

std::unique_ptr<Executable> make_group(Plan plan, std::shared_ptr<Lanes> lanes, bool captures_graphs) {
  auto group = std::make_unique<Group>();
  group->varying = varying_dims(plan);
  group->plan = std::move(plan);
  group->lanes = std::move(lanes);
  group->captures_graphs = captures_graphs;
  return group;
}

}  // namespace oarlock::cuda
