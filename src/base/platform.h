// Everything that depends on the operating system or the processor family.
#pragma once

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace oarlock {

// The cores that this process may use: its affinity, capped by its container's quota.
int cpu_quota();

// The machine's memory in bytes, capped by the container's limit.
int64_t memory_limit();

// What the machine and the container could still give, counting the file cache as free. It reads files.
int64_t available_memory();

// What the system's own files say. `root` is the folder that holds "proc" and "sys".
struct SystemLimits {
  int64_t cores = INT32_MAX, memory = INT64_MAX, available_memory = INT64_MAX;
};
SystemLimits read_system_limits(const std::string& root);

// The most memory that this process has held at once, in bytes; 0 if the system does not say.
int64_t peak_memory();

// The file of the running program, with links followed; empty if the system does not say.
std::string executable_path();

// The names in a folder, or none if it cannot be read. libstdc++'s iterator aborts if an allocation fails.
std::vector<std::string> list_folder(const std::string& path);

// Zeroed pages straight from the system, or null.
std::byte* map_pages(int64_t bytes);
void unmap_pages(std::byte* pages, int64_t bytes);

// Frees the whole pages in a range, which ends where its mapping does and stays usable. Returns how much
// of them had been touched.
int64_t discard_pages(std::byte* start, int64_t bytes);

// How much of these pages has been touched.
int64_t resident_bytes(std::byte* pages, int64_t bytes);

// Has the C library give its free pages back to the system.
void trim_heap();

// Handlers for every later fork. Any may be null. False if there is no memory for them.
bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
inline void on_fork_in_child(void (*handler)()) { on_fork(nullptr, nullptr, handler); }

// A thread that from its very start leaves the process's signals to the others.
std::thread thread_without_signals(std::function<void()> body);

// One steady clock. The coarse reading is several times cheaper, and a few milliseconds behind at most.
double clock_seconds();
double coarse_clock_seconds();

// The core that this thread is on, or -1.
int current_core();

// Moves this thread to any other core that it may use, without binding it there.
void leave_core(int core);

// Whether this is an ARM processor with the instructions for dot products of bytes.
bool has_arm_dot_product();

// The pause inside a spin loop.
void relax_cpu();

// Rounds to nearest and traps nothing while it lives. Then the thread's mode and flags are as they were.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  ~DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t saved_{};
};

// Treats denormal floats as zero on this thread while it lives; they would slow a kernel 30-fold.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace oarlock
