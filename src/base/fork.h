// A forked child has only the thread that forked, so a lock that another held would stay locked there.
#pragma once

#include <cstdint>

namespace oarlock {

// A fork on another thread waits until this is gone. Hold one around every lock that threads share, and
// never while a user's code runs. They may nest.
class DelayFork {
 public:
  DelayFork();
  ~DelayFork();
  DelayFork(const DelayFork&) = delete;
  DelayFork& operator=(const DelayFork&) = delete;

  // By this thread.
  static bool is_held();
};

// Differs from that of the process that this one was forked from.
uint64_t fork_generation();

}  // namespace oarlock
