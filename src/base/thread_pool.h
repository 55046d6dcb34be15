// The process's one pool of worker threads. It starts on first use and again in a forked child.
#pragma once

#include <cstdint>

namespace oarlock {

inline constexpr int kMaxThreads = 256;

// Calls `body(context, task, seat)` once for each task in [0, tasks), on the caller and up to `threads` - 1
// idle workers. Concurrent calls have different seats, below `threads`. Each seat starts on its own range of
// tasks, so that it meets the same data step after step, and then helps the others. `body` must not throw.
void run_tasks(int threads, int64_t tasks, void (*body)(const void*, int64_t, int), const void* context);

template <class Body>
void parallel_for(int threads, int64_t tasks, const Body& body) {
  run_tasks(
      threads, tasks,
      [](const void* context, int64_t task, int seat) { (*static_cast<const Body*>(context))(task, seat); },
      &body);
}

// One core cannot use all of the memory's bandwidth, so a large copy is shared out.
void parallel_copy(int threads, const void* from, void* to, int64_t bytes);

}  // namespace oarlock
