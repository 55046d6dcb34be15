#include "backends/gpu/process.h"

#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "base/fork.h"
#include "base/platform.h"

namespace oarlock::gpu {
namespace {

std::atomic<bool> is_forked = false;
std::atomic<bool> is_exiting = false;

// Its thread lives only while there is work.
class Queue {
 public:
  static Queue& instance() {
    static auto* queue = new Queue;  // Never destroyed: a forked child has the object but not its thread.
    return *queue;
  }

  void add(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (is_exiting) return;
    if (!is_working_) {
      if (worker_.joinable()) worker_.join();
      worker_ = thread_without_signals([this] {
        while (const std::function<void()> next = take()) next();
      });
      is_working_ = true;
    }
    jobs_.push_back(std::move(job));
  }

  void stop() {
    std::unique_lock lock(mutex_);
    is_exiting = true;
    lock.unlock();
    if (worker_.joinable()) worker_.join();
  }

 private:
  std::function<void()> take() {
    const std::lock_guard lock(mutex_);
    is_working_ = !jobs_.empty() && !is_exiting;
    if (!is_working_) return nullptr;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  std::thread worker_;
  bool is_working_ = false;
};

}  // namespace

void note_gpu_in_use() {
  const DelayFork delay;
  static std::once_flag once;
  std::call_once(once, [] {
    on_fork_in_child([] { is_forked = true; });
    renew_exit_handler();
  });
}

// Handlers run in reverse, so this one comes before all that the GPU's libraries have registered so far.
void renew_exit_handler() {
  const DelayFork delay;
  static_cast<void>(std::atexit([] {
    if (!is_forked) Queue::instance().stop();
  }));
}

bool may_call_gpu() { return !is_forked && !is_exiting; }

void run_in_background(std::function<void()> job) { Queue::instance().add(std::move(job)); }

}  // namespace oarlock::gpu
