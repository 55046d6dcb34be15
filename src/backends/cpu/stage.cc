#include "backends/cpu/stage.h"

#include "backends/cpu/chain.h"
#include "base/platform.h"
#include "base/thread_pool.h"

namespace oarlock::cpu {
namespace {

// Smaller pictures stay near the core from step to step as they are, and whole ones make better products.
constexpr int64_t kLeastChainedBytes = 640 << 10;

class JobStage final : public Stage {
 public:
  JobStage(const Schedule::Entry& entry, const StepShapes& shapes)
      : step_(*entry.step), shapes_(shapes), addresses_(entry.inputs.size() + entry.outputs.size()) {
    reads = entry.inputs;
    writes = entry.outputs;
    works_in_place = step_.works_in_place;
  }

  void take(Job job, int threads) {
    job_ = std::move(job);
    seats = static_cast<int>(std::clamp<int64_t>(job_.tasks, 1, threads));
    scratch_bytes = round_up(checked_multiply(job_.scratch, sizeof(float)), kAlignment);
  }

  void run(std::span<std::byte* const> memory, std::byte* scratch, Profile* profile) override {
    if (profile == nullptr) return run(memory, scratch);
    const Stopwatch stopwatch;
    run(memory, scratch);
    const double seconds = stopwatch.seconds();
    profile->record(step_label(step_.kernel, shapes_), *step_.origin, seconds, job_.flops);
  }

 private:
  void run(std::span<std::byte* const> memory, std::byte* scratch) {
    const auto address = [&](int slot) { return memory[slot]; };
    std::ranges::transform(writes, std::ranges::transform(reads, addresses_.begin(), address).out, address);
    const Operands operands{std::span(addresses_).first(reads.size()),
                            std::span(addresses_).last(writes.size())};
    if (job_.prepare) at_place([&] { return *step_.origin; }, [&] { job_.prepare(operands); });
    parallel_for(seats, job_.tasks, [&](int64_t task, int seat) {
      const FlushDenormals flush;
      job_.run(operands, task, reinterpret_cast<float*>(scratch + seat * scratch_bytes));
    });
  }

  const Step& step_;
  const StepShapes& shapes_;
  Job job_;
  std::vector<std::byte*> addresses_;
};

class Binder {
 public:
  Binder(const Schedule& schedule, std::span<const StepShapes> shapes, const Extents& extents, int threads)
      : schedule_(schedule),
        shapes_(shapes),
        extents_(extents),
        threads_(threads),
        chain_of_(shapes.size()),
        chains_(shapes.size()) {}

  Stages bind(Stages earlier) {
    const auto count = static_cast<int>(shapes_.size());
    for (int step = count - 1; step >= 0; --step) {
      if (is_worth_chaining(step) || has_large_input(step)) try_chaining(step);
    }
    Stages stages;
    auto old = earlier.begin();
    for (int step = 0; step < count; ++step) {
      const bool inside_a_chain = chain_of_[step] != nullptr && !chains_[step];
      const bool had_stage = old != earlier.end() && (*old)->last_step == step;
      std::unique_ptr<Stage> stage = had_stage ? std::move(*old++) : nullptr;
      if (inside_a_chain || is_empty(step)) continue;
      if (!stage || shapes_[step].changed || chain_of_[step] != nullptr)
        stage = make_stage(step, std::move(stage));
      stage->last_step = step;
      stages.push_back(std::move(stage));
    }
    return stages;
  }

 private:
  Binding binding(int step) const {
    return {extents_, threads_, shapes_[step].inputs, shapes_[step].outputs};
  }

  bool is_empty(int step) const {
    return std::ranges::all_of(shapes_[step].outputs,
                               [](const Shape& shape) { return element_count(shape) == 0; }) &&
           !schedule_.steps[step].step->checks_data;
  }

  bool is_large(int slot, const Shape& shape) const {
    return shape.size() == 4 &&
           element_count(shape) > kLeastChainedBytes / schedule_.slots[slot].element_size;
  }

  bool is_worth_chaining(int step) const {
    return is_large(schedule_.steps[step].outputs[0], shapes_[step].outputs[0]);
  }

  bool has_large_input(int step) const {
    const std::vector<int>& inputs = schedule_.steps[step].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_large(inputs[i], shapes_[step].inputs[i])) return true;
    }
    return false;
  }

  void try_chaining(int step) {
    const Schedule::Entry& entry = schedule_.steps[step];
    const Value& output = entry.step->outputs[0];
    if (entry.outputs.size() > 1 || output.rank() != 4 ||
        (output.dtype() != DType::kFloat32 && !entry.step->has_typed_rows) || is_empty(step))
      return;
    std::optional<RowJob> job = entry.step->bind_rows(binding(step));
    if (!job) return;
    const Schedule::Slot& slot = schedule_.slots[entry.outputs[0]];
    Chain* chain = slot.is_output || slot.readers.empty() ? nullptr : chain_of_[slot.readers.front()];
    const bool joins =
        chain != nullptr && is_worth_chaining(step) && !entry.step->gives_whole_output &&
        std::ranges::all_of(slot.readers, [&](int reader) { return chain_of_[reader] == chain; }) &&
        chain->prepend(step, *job);
    if (!joins) chains_[step] = std::make_unique<Chain>(schedule_, shapes_, threads_, step, std::move(*job));
    chain_of_[step] = joins ? chain : chains_[step].get();
  }

  std::unique_ptr<Stage> make_stage(int step, std::unique_ptr<Stage> earlier) {
    const Schedule::Entry& entry = schedule_.steps[step];
    std::unique_ptr<Chain> chain = std::move(chains_[step]);
    if (!chain || chain->length() == 1) {
      if (std::optional<Job> job = entry.step->bind(binding(step))) {
        if (dynamic_cast<JobStage*>(earlier.get()) == nullptr)
          earlier = std::make_unique<JobStage>(entry, shapes_[step]);
        static_cast<JobStage&>(*earlier).take(std::move(*job), threads_);
        return earlier;
      }
    }
    if (!chain)
      chain = std::make_unique<Chain>(schedule_, shapes_, threads_, step,
                                      entry.step->bind_rows(binding(step)).value());
    chain->seal();
    return chain;
  }

  const Schedule& schedule_;
  std::span<const StepShapes> shapes_;
  const Extents& extents_;
  int threads_;
  std::vector<Chain*> chain_of_;
  std::vector<std::unique_ptr<Chain>> chains_;  // By their last step.
};

}  // namespace

Stages bind_stages(const Schedule& schedule, std::span<const StepShapes> shapes, const Extents& extents,
                   int threads, Stages earlier) {
  return Binder(schedule, shapes, extents, threads).bind(std::move(earlier));
}

}  // namespace oarlock::cpu
