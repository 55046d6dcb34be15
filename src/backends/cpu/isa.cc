#include "backends/cpu/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/profile.h"

namespace oarlock::cpu {

#define OARLOCK_DECLARE_ISA(isa)     \
  namespace isa {                    \
  void fill_table(Kernels& kernels); \
  }
OARLOCK_DECLARE_ISA(baseline)
OARLOCK_DECLARE_ISA(sse4)
OARLOCK_DECLARE_ISA(avx2)
OARLOCK_DECLARE_ISA(avx512)
#undef OARLOCK_DECLARE_ISA

namespace {

constexpr std::array<std::string_view, 4> kLevels{"baseline", "sse4", "avx2", "avx512"};

std::vector<Kernels> detect() {
  std::vector<Kernels> tables;
  const auto add = [&](void (*fill_table)(Kernels&)) {
    Kernels table{kLevels[tables.size()].data()};
    fill_table(table);
    tables.push_back(table);
  };
  add(baseline::fill_table);
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return tables;
  add(sse4::fill_table);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return tables;
  add(avx2::fill_table);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    add(avx512::fill_table);
  }
#endif
  return tables;
}

size_t level_cap() {
  const char* cap = std::getenv("OARLOCK_ISA");  // NOLINT(concurrency-mt-unsafe)
  if (cap == nullptr || *cap == 0) return kLevels.size();
  const auto* level = std::ranges::find(kLevels, cap);
  require(level != kLevels.end(), "OARLOCK_ISA={} is not one of {}", cap,
          std::vector(kLevels.begin(), kLevels.end()));
  return level - kLevels.begin();
}

}  // namespace

const std::vector<Kernels>& available_kernels() {
  // Never destroyed, since another thread may be running while the process exits.
  static const auto* const kTables = new std::vector(detect());
  return *kTables;
}

const Kernels& best_kernels() {
  static const Kernels& best = available_kernels()[std::min(level_cap(), available_kernels().size() - 1)];
  return best;
}

double measure_peak_flops() {
  double best = 0;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Stopwatch stopwatch;
    const double flops = best_kernels().saturate(100'000);
    best = std::max(best, flops / stopwatch.seconds());
  }
  return best;
}

}  // namespace oarlock::cpu
