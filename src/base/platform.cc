#include "base/platform.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <locale>
#include <string>
#include <vector>

#include "base/sizes.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace oarlock {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

// The numbers at the start of a control group's file. "max" gives none.
std::vector<int64_t> read_numbers(const std::string& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

// The folders of this process's version 2 control group and its ancestors, each of which may set a limit.
std::vector<std::string> control_groups() {
  std::vector<std::string> folders{"/sys/fs/cgroup"};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); path.size() > 1; path.resize(path.rfind('/'))) {
      folders.push_back(folders.front() + path);
    }
  }
  return folders;
}

int64_t container_cores() {
  int64_t cores = INT32_MAX;
  const auto limit_to = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, std::max<int64_t>(quota / period, 1));
  };
  for (const std::string& folder : control_groups()) {
    if (const auto limit = read_numbers(folder + "/cpu.max"); limit.size() == 2) limit_to(limit[0], limit[1]);
  }
  const auto quota = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const auto period = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  if (!quota.empty() && !period.empty()) limit_to(quota[0], period[0]);
  return cores;
}

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // FTZ and DAZ
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FZ
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

}  // namespace

int cpu_quota() {
  static const int64_t kContainerCores = container_cores();
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                             : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kContainerCores));
}

int64_t memory_limit() {
  static const int64_t kLimit = [] {
    int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    std::vector<std::string> files{"/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    for (const std::string& folder : control_groups()) files.push_back(folder + "/memory.max");
    for (const std::string& file : files) {
      for (const int64_t limit : read_numbers(file)) bytes = std::min(bytes, limit);
    }
    return bytes;
  }();
  return kLimit;
}

std::byte* map_pages(int64_t bytes) {
  // Huge pages make the first touch several times cheaper, but only aligned ranges get them. Small pages cost
  // half as much all at once as one fault at a time.
  const int64_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
  const int64_t length = round_up(bytes, sysconf(_SC_PAGESIZE));
  void* mapped = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (slack == 0 ? MAP_POPULATE : 0), -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* pages = static_cast<std::byte*>(mapped);
  if (slack == 0) return pages;
  const int64_t before = (slack - reinterpret_cast<intptr_t>(pages) % slack) % slack;
  if (before > 0) munmap(pages, before);
  munmap(pages + before + length, slack - before);
  madvise(pages + before, length, MADV_HUGEPAGE);
  return pages + before;
}

void unmap_pages(std::byte* pages, int64_t bytes) { munmap(pages, bytes); }

void on_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

void relax_cpu() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

FlushDenormals::FlushDenormals() : saved_mode_(float_mode()) { set_float_mode(saved_mode_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_mode_); }

}  // namespace oarlock
