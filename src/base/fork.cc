#include "base/fork.h"

#include <atomic>
#include <memory>
#include <new>
#include <shared_mutex>

#include "base/platform.h"

namespace oarlock {
namespace {

thread_local int depth = 0;

struct Gate {
  Gate() {
    const auto in_child = [] {
      std::construct_at(&instance().mutex);
      ++instance().generation;
    };
    if (!on_fork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); }, in_child))
      throw std::bad_alloc();
  }

  // Never destroyed, since other threads may be running models while the process exits.
  static Gate& instance() {
    static auto* const kGate = new Gate;
    return *kGate;
  }

  std::shared_mutex mutex;
  alignas(64) std::atomic<uint64_t> generation = 0;
};

}  // namespace

DelayFork::DelayFork() {
  if (depth == 0) Gate::instance().mutex.lock_shared();
  ++depth;
}

DelayFork::~DelayFork() {
  if (--depth == 0) Gate::instance().mutex.unlock_shared();
}

bool DelayFork::is_held() { return depth > 0; }

uint64_t fork_generation() { return Gate::instance().generation.load(std::memory_order_relaxed); }

}  // namespace oarlock
