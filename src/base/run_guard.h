// What bounds the run on this thread: its limits, a cancellation, and the host's own check for Ctrl-C.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/error.h"

namespace oarlock {

// Zero is no limit.
struct RunLimits {
  int64_t bytes = 0;
  double seconds = 0;
};

// A run was cancelled, or passed its time limit.
class Stopped : public Error {
 public:
  explicit Stopped(std::string message) : Error(Kind::kExhausted, std::move(message)) {}
};

// Lets any thread stop the run in progress.
class Cancellation {
 public:
  // False if there is no run. After true, that run fails.
  bool request() {
    State seen = kRunning;
    return state_.compare_exchange_strong(seen, kRequested) || seen == kRequested;
  }

  // In a forked child, for a run whose thread stayed behind.
  void forget_run() { state_ = kIdle; }

 private:
  friend class RunGuard;
  enum State : uint8_t { kIdle, kRunning, kRequested };
  std::atomic<State> state_ = kIdle;
};

// While it lives, runs on this thread call `check` ten times a second. It may throw.
class InterruptWatch {
 public:
  using Check = void (*)();
  explicit InterruptWatch(Check check);
  ~InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

 private:
  Check outer_;
};

// Bytes that count against a run's limit until they are given back.
struct Charge {
  int64_t bytes = 0;
  uint64_t run = 0;
};

// Governs this thread while it lives. The static functions do nothing outside a run.
class RunGuard {
 public:
  RunGuard(const RunLimits& limits, Cancellation& cancellation);
  ~RunGuard();
  RunGuard(const RunGuard&) = delete;
  RunGuard& operator=(const RunGuard&) = delete;

  // Throws if a cancellation came after the last checkpoint.
  void finish();

  // Throws if the run must stop. It takes a few nanoseconds.
  static void checkpoint();

  // These throw if the bytes would take the run past its limit.
  static void require_room(int64_t bytes);
  static Charge charge(int64_t bytes);
  static void charge_arena(int64_t bytes);  // All segments share the arena, so only the largest counts.

  static void give_back(const Charge& charge) noexcept;

  // Work that later runs will reuse, such as compiling. The time limit lets it end, or no run might get past
  // it. What it allocates may pass the memory limit by `allowance`, and does not count afterwards.
  class Preparation {
   public:
    explicit Preparation(int64_t allowance);
    ~Preparation();
    Preparation(const Preparation&) = delete;
    Preparation& operator=(const Preparation&) = delete;

   private:
    RunGuard* guard_;
    int64_t used_ = 0;
    uint64_t run_ = 0;
  };

 private:
  void check_clock();

  RunGuard* outer_;
  RunLimits limits_;
  Cancellation& cancellation_;
  InterruptWatch::Check interrupt_check_;
  double deadline_ = 0, next_interrupt_check_ = 0;
  uint64_t run_ = 0;  // Unique in the process. Zero without a memory limit.
  int64_t used_ = 0, arena_ = 0;
  int preparations_ = 0;
};

}  // namespace oarlock
