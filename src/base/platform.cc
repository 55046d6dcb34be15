#include "base/platform.h"

#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <locale>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "base/sizes.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace oarlock {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

std::ifstream open_text(const std::string& path) {
  std::ifstream file;
  file.imbue(std::locale::classic());
  file.open(path);
  return file;
}

// The numbers at the start of a file. A control group's "max" gives none.
std::vector<int64_t> read_numbers(const std::string& path) {
  std::ifstream file = open_text(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

// The sum of the numbers on the lines that start with one of `keys`; -1 if there is no such line.
int64_t read_sum(const std::string& path, std::initializer_list<std::string_view> keys) {
  std::ifstream file = open_text(path);
  int64_t sum = -1;
  for (std::string key; file >> key; file.ignore(INT32_MAX, '\n')) {
    if (int64_t number = 0; std::ranges::count(keys, key) != 0 && file >> number)
      sum = std::max<int64_t>(sum, 0) + number;
  }
  return sum;
}

// The folders of this process's control group and its ancestors, each of which may set a limit. Version 1 has
// a tree for each controller, and version 2 one without a name.
std::vector<std::string> control_groups(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders{root + "/sys/fs/cgroup/" + controller};
  std::ifstream file = open_text(root + "/proc/self/cgroup");
  for (std::string number, names, path;
       std::getline(file, number, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (("," + names + ",").find("," + controller + ",") == std::string::npos || !path.starts_with('/'))
      continue;
    for (; path.size() > 1; path.resize(path.rfind('/'))) folders.push_back(folders.front() + path);
  }
  return folders;
}

int64_t container_cores(const std::string& root) {
  int64_t cores = INT32_MAX;
  const auto limit_to = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, std::max<int64_t>(quota / period, 1));
  };
  for (const std::string& folder : control_groups(root, "")) {
    if (const auto limit = read_numbers(folder + "/cpu.max"); limit.size() == 2) limit_to(limit[0], limit[1]);
  }
  for (const std::string& folder : control_groups(root, "cpu")) {
    const auto quota = read_numbers(folder + "/cpu.cfs_quota_us");
    const auto period = read_numbers(folder + "/cpu.cfs_period_us");
    if (!quota.empty() && !period.empty()) limit_to(quota[0], period[0]);
  }
  return cores;
}

SystemLimits read_memory_limits(const std::string& root) {
  SystemLimits limits;
  const std::string summary = root + "/proc/meminfo";
  if (const int64_t total = read_sum(summary, {"MemTotal:", "SwapTotal:"}); total > 0)
    limits.memory = total << 10;
  if (const int64_t left = read_sum(summary, {"MemAvailable:", "SwapFree:"}); left > 0)
    limits.available_memory = left << 10;
  const int64_t machine = limits.memory;
  const auto apply = [&](const std::string& controller, const char* limit_file, const char* usage_file,
                         std::initializer_list<std::string_view> cache_keys) {
    for (const std::string& folder : control_groups(root, controller)) {
      const std::vector<int64_t> limit = read_numbers(folder + limit_file);
      if (limit.empty() || limit[0] >= machine) continue;
      const std::vector<int64_t> usage = read_numbers(folder + usage_file);
      const int64_t cache = std::max<int64_t>(read_sum(folder + "/memory.stat", cache_keys), 0);
      limits.memory = std::min(limits.memory, limit[0]);
      limits.available_memory =
          std::min(limits.available_memory, limit[0] - (usage.empty() ? 0 : usage[0] - cache));
    }
  };
  apply("", "/memory.max", "/memory.current", {"active_file", "inactive_file"});
  apply("memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
        {"total_active_file", "total_inactive_file"});
  return limits;
}

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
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
  static const int64_t kContainerCores = container_cores("");
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                             : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kContainerCores));
}

int64_t memory_limit() {
  // The bound keeps sums of sizes within 64 bits where the system says nothing.
  static const int64_t kLimit = std::min(read_memory_limits("").memory, int64_t{1} << 48);
  return kLimit;
}

int64_t available_memory() { return std::min(read_memory_limits("").available_memory, memory_limit()); }

SystemLimits read_system_limits(const std::string& root) {
  SystemLimits limits = read_memory_limits(root);
  limits.cores = container_cores(root);
  return limits;
}

// getrusage would also count the process that started this one.
int64_t peak_memory() { return std::max<int64_t>(read_sum("/proc/self/status", {"VmHWM:"}), 0) << 10; }

std::string executable_path() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).string();
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, void (*)(DIR*)> folder(opendir(path.c_str()), [](DIR* open) { closedir(open); });
  if (!folder && errno == ENOMEM) throw std::bad_alloc();
  if (!folder) return names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* entry = readdir(folder.get())) names.emplace_back(entry->d_name);
  return names;
}

std::byte* map_pages(int64_t bytes) {
  // Huge pages make the first touch several times cheaper, but only aligned ranges get them. Small pages cost
  // half as much all at once as one fault at a time.
  const int64_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
  const int64_t length = round_up(bytes, page_bytes());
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

int64_t discard_pages(std::byte* start, int64_t bytes) {
  const auto address = reinterpret_cast<intptr_t>(start);
  const int64_t skipped = round_up(address, page_bytes()) - address;
  if (skipped >= bytes) return 0;
  const int64_t resident = resident_bytes(start + skipped, bytes - skipped);
  return madvise(start + skipped, bytes - skipped, MADV_DONTNEED) == 0 ? resident : 0;
}

int64_t resident_bytes(std::byte* pages, int64_t bytes) {
  std::array<unsigned char, 4096> flags{};
  const int64_t stride = std::ssize(flags) * page_bytes();
  int64_t count = 0;
  for (int64_t offset = 0; offset < bytes; offset += stride) {
    const int64_t length = std::min(stride, bytes - offset);
    if (mincore(pages + offset, length, flags.data()) != 0) return bytes;
    count += std::count_if(flags.begin(), flags.begin() + ceil_div(length, page_bytes()),
                           [](unsigned char flag) { return (flag & 1) != 0; });
  }
  return std::min(count * page_bytes(), bytes);
}

void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

std::thread thread_without_signals(std::function<void()> body) {
  sigset_t signals;
  sigfillset(&signals);
  // Crash reporters and profilers need these on the thread that caused them.
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) sigdelset(&signals, own);
  // A new thread inherits its maker's mask.
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer(&before);
  return std::thread(std::move(body));
}

double clock_seconds() { return seconds_on(CLOCK_MONOTONIC); }
double coarse_clock_seconds() { return seconds_on(CLOCK_MONOTONIC_COARSE); }

int current_core() { return sched_getcpu(); }

void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || core >= CPU_SETSIZE || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) sched_setaffinity(0, sizeof(allowed), &allowed);
}

bool has_arm_dot_product() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

void relax_cpu() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

DefaultFloatMode::DefaultFloatMode() {
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
}
DefaultFloatMode::~DefaultFloatMode() { std::fesetenv(&saved_); }

FlushDenormals::FlushDenormals() : saved_mode_(float_mode()) { set_float_mode(saved_mode_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_mode_); }

}  // namespace oarlock
