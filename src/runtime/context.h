// One caller's memory for running a model. It may move between threads, but serves one at a time.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/profile.h"
#include "base/run_guard.h"
#include "runtime/model.h"

namespace oarlock {

struct ContextOptions {
  // Capped at the CPU quota. The environment variable OARLOCK_THREADS overrides it.
  int threads = 1;

  // Records the time of each step. OARLOCK_PROFILE=1 also turns it on.
  bool profile = false;

  // For each run.
  RunLimits limits;
};

class Executor;

class Context {
 public:
  explicit Context(std::shared_ptr<const Model> model, const ContextOptions& options = {});

  // Prints the profile to standard error, if one was recorded and not taken.
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const std::shared_ptr<const Model>& model() const { return model_; }
  int threads() const;
  bool is_profiling() const;

  // `inputs` are in the model's order; they may be borrowed, and are only read. Their number, types and LoD
  // are checked here. `outputs` is cleared first, so that its memory serves again, and then holds tensors
  // that share their elements with nothing. After an Error the context is as good as before.
  void run(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs);

  // Stops the run in progress, and says whether there is one. Any thread may call it at any time.
  bool cancel() { return cancellation_.request(); }

  // In a forked child: starts afresh, without touching what a thread that stayed behind was changing.
  void abandon_run();

  // Memory for an input, from the same pool as the outputs.
  Tensor new_tensor(DType dtype, Shape shape);

  // Gives the system all but a few megabytes of scratch memory, and returns how many bytes. Compiled work is
  // kept.
  int64_t shrink();

  // The steps timed since the last call.
  Profile take_profile();

 private:
  void run_guarded(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs);

  std::shared_ptr<const Model> model_;
  RunLimits limits_;
  Cancellation cancellation_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace oarlock
