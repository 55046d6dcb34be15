#include "backends/cpu/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/error.h"
#include "base/platform.h"
#include "base/profile.h"

namespace oarlock::cpu {

#define OARLOCK_DECLARE_ISA(isa)           \
  namespace isa {                          \
  void fill_table(Kernels& kernels);       \
  void add_dot_products(Kernels& kernels); \
  }
OARLOCK_DECLARE_ISA(baseline)
OARLOCK_DECLARE_ISA(sse4)
OARLOCK_DECLARE_ISA(avx2)
OARLOCK_DECLARE_ISA(avx512)
#undef OARLOCK_DECLARE_ISA
namespace avx512 {
void add_bfloat16(Kernels& kernels);
void add_pairs(Kernels& kernels);
}  // namespace avx512

namespace {

constexpr std::array<std::string_view, 8> kLevels{"baseline",  "dotprod", "sse4",        "avx2",
                                                  "avx2_vnni", "avx512",  "avx512_vnni", "zen5"};

#if defined(__x86_64__)
// Older compilers' __builtin_cpu_supports does not know these two.
bool has_f16c() {
  unsigned ecx = 0;
  unsigned unused = 0;
  return __get_cpuid(1, &unused, &unused, &ecx, &unused) != 0 && (ecx & bit_F16C) != 0;
}

bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & 1 << 4) != 0;
}

// Its family is 0xF, plus an extension of 0xB.
bool is_zen5_or_later() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __builtin_cpu_is("amd") && __get_cpuid(1, &eax, &unused, &unused, &unused) != 0 &&
         (eax >> 20 & 0xFF) >= 0xB;
}
#endif

// The tables point at each other, so `tables` has room for them all and is never moved.
void detect(std::vector<Kernels>& tables) {
  tables.reserve(kLevels.size());
  const auto add = [&](const char* name, void (*fill_table)(Kernels&)) {
    const bool above_vectors = !tables.empty() && tables.back().lanes > 1;
    tables.push_back({.name = name, .narrower = above_vectors ? &tables.back() : nullptr});
    fill_table(tables.back());
  };
  const auto extend = [&](const char* name, void (*add_kernels)(Kernels&)) {
    tables.push_back(tables.back());
    tables.back().name = name;
    add_kernels(tables.back());
  };
  add("baseline", baseline::fill_table);
#if defined(__aarch64__)
  if (has_arm_dot_product()) extend("dotprod", baseline::add_dot_products);
#elif defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return;
  add("sse4", sse4::fill_table);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2") || !has_f16c())
    return;
  add("avx2", avx2::fill_table);
  if (has_avx_vnni()) extend("avx2_vnni", avx2::add_dot_products);
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw"))
    return;
  add("avx512", avx512::fill_table);
  if (!__builtin_cpu_supports("avx512vnni")) return;
  extend("avx512_vnni", avx512::add_dot_products);
  if (__builtin_cpu_supports("avx512bf16")) avx512::add_bfloat16(tables.back());
  if (is_zen5_or_later()) extend("zen5", avx512::add_pairs);
#endif
}

const Kernels& choose() {
  const char* cap = std::getenv("OARLOCK_ISA");  // NOLINT(concurrency-mt-unsafe)
  const auto* level = cap == nullptr || *cap == 0 ? &kLevels.back() : std::ranges::find(kLevels, cap);
  require(level != kLevels.end(), "OARLOCK_ISA={} is not one of {}", cap,
          std::vector(kLevels.begin(), kLevels.end()));
  const std::vector<Kernels>& tables = available_kernels();
  return *std::find_if(tables.rbegin(), tables.rend(),
                       [&](const Kernels& table) { return std::ranges::find(kLevels, table.name) <= level; });
}

}  // namespace

const std::vector<Kernels>& available_kernels() {
  // Never destroyed, since another thread may be running while the process exits.
  static const auto* const kTables = [] {
    auto tables = std::make_unique<std::vector<Kernels>>();
    detect(*tables);
    return tables.release();
  }();
  return *kTables;
}

const Kernels& best_kernels() {
  static const Kernels& best = choose();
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
