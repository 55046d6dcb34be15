#include "base/run_guard.h"

#include <utility>

#include "base/fork.h"
#include "base/platform.h"

namespace oarlock {
namespace {

// Seems instant to a person. Python's check may wait 5 ms for the interpreter's lock.
constexpr double kInterruptCheckSeconds = 0.1;

thread_local RunGuard* current = nullptr;
thread_local InterruptWatch::Check current_interrupt_check = nullptr;

uint64_t new_run_number() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

[[noreturn]] void stop_cancelled() { throw Stopped("the run was cancelled"); }

}  // namespace

InterruptWatch::InterruptWatch(Check check) : outer_(std::exchange(current_interrupt_check, check)) {}
InterruptWatch::~InterruptWatch() { current_interrupt_check = outer_; }

RunGuard::RunGuard(const RunLimits& limits, Cancellation& cancellation)
    : outer_(std::exchange(current, this)),
      limits_(limits),
      cancellation_(cancellation),
      interrupt_check_(current_interrupt_check) {
  if (limits.seconds > 0) deadline_ = clock_seconds() + limits.seconds;
  if (interrupt_check_ != nullptr) next_interrupt_check_ = coarse_clock_seconds() + kInterruptCheckSeconds;
  if (limits.bytes > 0) run_ = new_run_number();
  cancellation_.state_.store(Cancellation::kRunning, std::memory_order_relaxed);
}

RunGuard::~RunGuard() {
  cancellation_.state_.store(Cancellation::kIdle, std::memory_order_relaxed);
  current = outer_;
}

void RunGuard::finish() {
  if (cancellation_.state_.exchange(Cancellation::kIdle) == Cancellation::kRequested) stop_cancelled();
}

void RunGuard::checkpoint() {
  RunGuard* guard = current;
  if (guard == nullptr) return;
  if (guard->cancellation_.state_.load(std::memory_order_relaxed) == Cancellation::kRequested)
    stop_cancelled();
  if (guard->limits_.seconds > 0 || guard->interrupt_check_ != nullptr) guard->check_clock();
}

void RunGuard::check_clock() {
  const double now = coarse_clock_seconds();
  if (limits_.seconds > 0 && now > deadline_ && preparations_ == 0) {
    throw Stopped(format("the run passed its time limit of {} s; use a smaller input, or raise the limit",
                         limits_.seconds));
  }
  // The check may need a lock that a forking thread holds while it waits for us.
  if (interrupt_check_ == nullptr || now < next_interrupt_check_ || DelayFork::is_held()) return;
  interrupt_check_();
  next_interrupt_check_ = coarse_clock_seconds() + kInterruptCheckSeconds;
}

void RunGuard::require_room(int64_t bytes) {
  const RunGuard* guard = current;
  if (guard == nullptr || guard->run_ == 0 || bytes - guard->limits_.bytes <= -guard->used_) return;
  const double needed = static_cast<double>(guard->used_) + static_cast<double>(bytes);
  throw Error(Error::Kind::kExhausted,
              format("the run needs at least {} bytes, but its memory limit is {}; use a smaller input or "
                     "batch, or raise the limit",
                     to_fixed(needed, 0), guard->limits_.bytes));
}

Charge RunGuard::charge(int64_t bytes) {
  RunGuard* guard = current;
  if (guard == nullptr || guard->run_ == 0) return {};
  require_room(bytes);
  guard->used_ += bytes;
  return {bytes, guard->run_};
}

void RunGuard::charge_arena(int64_t bytes) {
  RunGuard* guard = current;
  if (guard == nullptr || bytes <= guard->arena_) return;
  charge(bytes - guard->arena_);
  guard->arena_ = bytes;
}

void RunGuard::give_back(const Charge& charge) noexcept {
  if (charge.run != 0 && current != nullptr && current->run_ == charge.run) current->used_ -= charge.bytes;
}

RunGuard::Preparation::Preparation(int64_t allowance) : guard_(current) {
  if (guard_ == nullptr) return;
  ++guard_->preparations_;
  used_ = std::exchange(guard_->used_, -allowance);
  run_ = std::exchange(guard_->run_, guard_->run_ != 0 ? new_run_number() : 0);
}

RunGuard::Preparation::~Preparation() {
  if (guard_ == nullptr) return;
  --guard_->preparations_;
  guard_->used_ = used_;
  guard_->run_ = run_;
}

}  // namespace oarlock
