#include "base/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/platform.h"
#include "base/sizes.h"

namespace oarlock {
namespace {

// Longer than the serial gaps inside a run, and short enough that an idle process sleeps at once.
constexpr auto kSpinTime = std::chrono::microseconds(300);

// Spins until `ready()` or for kSpinTime, and says which.
template <class Ready>
bool spin_until(const Ready& ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      relax_cpu();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

struct Job {
  struct alignas(64) Range {
    int64_t next;  // Advanced through atomic_ref: a std::atomic would be zeroed in all kMaxThreads ranges.
    int64_t end;
  };

  void (*body)(const void*, int64_t, int);
  const void* context;
  int seats;
  std::array<Range, kMaxThreads> ranges;

  void work(int seat) {
    for (int turn = 0; turn < seats; ++turn) {
      Range& range = ranges[(seat + turn) % seats];
      const std::atomic_ref next(range.next);
      while (next.load(std::memory_order_relaxed) < range.end) {
        const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
        if (task < range.end) body(context, task, seat);
      }
    }
  }
};

// A caller takes an idle worker from kIdle through kClaimed to kOffered. The worker goes on through kWorking
// to kDone, unless the caller has finished alone and withdrawn the offer. Only that caller makes it kIdle
// again.
class alignas(64) Worker {
 public:
  bool offer(Job& job, int seat) {
    if (!advance(kIdle, kClaimed)) return false;
    job_ = &job;
    seat_ = seat;
    callers_core_.store(current_core(), std::memory_order_relaxed);
    state_.store(kOffered);
    if (asleep_.exchange(0) != 0) asleep_.notify_one();
    return true;
  }

  void finish() {
    if (advance(kOffered, kIdle)) return;
    const auto done = [&] { return state_.load(std::memory_order_acquire) == kDone; };
    while (!spin_until(done)) std::this_thread::yield();
    state_.store(kIdle, std::memory_order_release);
  }

  [[noreturn]] void serve() {
    const auto offered = [&] { return state_.load() == kOffered; };
    while (true) {
      if (!spin_until(offered)) {
        asleep_.store(1);
        if (!offered()) asleep_.wait(1);
        asleep_.store(0);
      }
      // In a virtual machine Linux often wakes a thread on its waker's core, and leaves the two there for
      // seconds while another core is idle.
      if (const int core = current_core(); core == callers_core_.load(std::memory_order_relaxed))
        leave_core(core);
      if (!advance(kOffered, kWorking)) continue;
      job_->work(seat_);
      state_.store(kDone, std::memory_order_release);
    }
  }

 private:
  enum State { kIdle, kClaimed, kOffered, kWorking, kDone };

  bool advance(State from, State to) { return state_.compare_exchange_strong(from, to); }

  std::atomic<State> state_ = kIdle;
  std::atomic<int> asleep_ = 0;
  std::atomic<int> callers_core_ = -1;
  Job* job_ = nullptr;
  int seat_ = 0;
};

class Pool {
 public:
  // Never destroyed: its threads may outlive static destructors, and a forked child has none of them to join.
  static Pool& instance() {
    static std::atomic<Pool*> current = nullptr;
    [[maybe_unused]] static const bool kRegistered = (on_fork_in_child([] { current = nullptr; }), true);
    Pool* pool = current.load();
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  void run(Job& job) {
    std::array<Worker*, kMaxThreads> helpers;
    int count = 0;
    for (int i = 0; count + 1 < job.seats && ensure_started(i); ++i) {
      if (workers_[i].offer(job, count + 1)) helpers[count++] = &workers_[i];
    }
    job.work(0);
    for (int i = 0; i < count; ++i) helpers[i]->finish();
  }

 private:
  bool ensure_started(int index) {
    if (index < started_.load(std::memory_order_acquire)) return true;
    if (index >= limit_) return false;
    const std::lock_guard lock(mutex_);
    try {
      for (; started_ <= index; ++started_)
        thread_without_signals([worker = &workers_[started_]] { worker->serve(); }).detach();
    } catch (const std::exception&) {
      return false;  // The caller does the work of a thread that the system refused.
    }
    return true;
  }

  std::array<Worker, kMaxThreads> workers_;
  std::atomic<int> started_ = 0;
  const int limit_ = std::min(cpu_quota(), kMaxThreads) - 1;
  std::mutex mutex_;
};

}  // namespace

void run_tasks(int threads, int64_t tasks, void (*body)(const void*, int64_t, int), const void* context) {
  const auto seats = static_cast<int>(std::min<int64_t>({threads, tasks, kMaxThreads}));
  if (seats <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(context, task, 0);
    return;
  }
  Job job;
  job.body = body;
  job.context = context;
  job.seats = seats;
  for (int seat = 0; seat < seats; ++seat)
    job.ranges[seat] = {tasks * seat / seats, tasks * (seat + 1) / seats};
  Pool::instance().run(job);
}

void parallel_copy(int threads, const void* from, void* to, int64_t bytes) {
  constexpr int64_t kPiece = 256 << 10;
  const auto copy = [=](int64_t start, int64_t count) {
    std::copy_n(static_cast<const std::byte*>(from) + start, count, static_cast<std::byte*>(to) + start);
  };
  if (threads == 1 || bytes < 2 * kPiece) return copy(0, bytes);
  parallel_for(threads, ceil_div(bytes, kPiece),
               [&](int64_t piece, int) { copy(piece * kPiece, std::min(kPiece, bytes - piece * kPiece)); });
}

}  // namespace oarlock
