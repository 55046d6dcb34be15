// Everything that depends on the operating system or the processor family.
#pragma once

#include <cstddef>
#include <cstdint>

namespace oarlock {

// The cores that this process may use: its affinity, capped by its container's quota.
int cpu_quota();

// The machine's memory in bytes, capped by the container's limit.
int64_t memory_limit();

// Zeroed pages straight from the system, or null.
std::byte* map_pages(int64_t bytes);
void unmap_pages(std::byte* pages, int64_t bytes);

// Has `handler` called in the child of every later fork.
void on_fork_in_child(void (*handler)());

// The pause inside a spin loop.
void relax_cpu();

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
