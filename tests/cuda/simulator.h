// A GPU on the CPU, behind the functions of NVIDIA's headers that the plug-in calls. It follows their
// manuals, and is strict where hardware would be silently wrong:
//
// - A device address is no host address, so the host crashes if it reads one. New memory holds NaN, and a
//   forbidden page follows it.
// - Work on a stream waits until the stream is waited for, and a graph keeps the addresses that it was given.
// - A block's threads take turns between barriers, a warp at a time and in an order that alternates.
// - TF32 really drops bits, and float16 really rounds.
#pragma once

#include <cuda.h>

#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>

#include "thread_state.h"

#define SIMULATOR_EXPORT extern "C" __attribute__((visibility("default")))

// Every simulated function begins so. It takes the one lock, counts the call, and fails if a test has asked.
#define SIMULATED_CALL(Status)                    \
  const std::lock_guard lock(simulator::mutex()); \
  if (const int status = simulator::enter(__func__); status != 0) return static_cast<Status>(status)

namespace simulator {

std::recursive_mutex& mutex();
int enter(const std::string& function);

// Adds to a tally that tests read, and says whether one has asked for this event to be refused.
inline bool refuses(const std::string& event) { return enter(event) != 0; }

// The plug-in broke a rule. It is printed, and the process aborts.
void expect(bool condition, const char* rule);

// Queues the work, or adds it to the stream's capture.
CUresult submit(CUstream stream, std::function<void()> work);

// Where the bytes at a device address really are. They must all lie in one live allocation.
std::byte* resolve(const void* address, size_t bytes);

struct Kernel {
  void (*function)(const void* words);
  int words;
  SimulatedThread* state;
};

void run_grid(const Kernel& kernel, const void* words, unsigned blocks, SimulatedIndex block_size);

}  // namespace simulator
