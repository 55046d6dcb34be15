// A file holds TensorRT's plan and then the plan's digest.
#include "backends/tensorrt/plan_cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <map>

#include "base/error.h"
#include "base/whole_file.h"

namespace oarlock::tensorrt {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxFolderBytes = uintmax_t{4} << 30;
constexpr std::string_view kPrefix = "oarlock_tensorrt_";
constexpr size_t kDigestLength = 32;

std::string digest(std::string_view bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  std::string text;
  for (const unsigned char byte : hash.digest) {
    for (const int nibble : {byte / 16, byte % 16}) text += "0123456789abcdef"[nibble];
  }
  return text;
}

// Other processes may be doing the same, so a file that has gone is no fault.
void drop_old_plans(const fs::path& folder) {
  std::error_code error;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newest_first;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with(kPrefix))
      newest_first.emplace(entry.last_write_time(error), entry.path());
  }
  uintmax_t total = 0;
  for (const auto& [time, file] : newest_first) {
    const uintmax_t size = fs::file_size(file, error);
    if (!error) total += size;
    if (total > kMaxFolderBytes) fs::remove(file, error);
  }
}

}  // namespace

fs::path plan_file(const fs::path& folder, std::string_view onnx, std::string_view settings) {
  return folder / format("{}{}.plan", kPrefix, digest(digest(onnx).append(settings)));
}

std::optional<std::string> read_plan(const fs::path& file) {
  std::string plan;
  try {
    plan = read_whole_file(file);
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t length = plan.size() - std::min(plan.size(), kDigestLength);
  if (plan.substr(length) != digest({plan.data(), length})) return std::nullopt;
  plan.resize(length);
  std::error_code ignored;  // The cache may be read-only.
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return plan;
}

void write_plan(const fs::path& file, std::string plan) {
  std::error_code ignored;  // Writing the file will say what is wrong.
  fs::create_directories(file.parent_path(), ignored);
  plan += digest(plan);
  write_whole_file(file, plan);
  drop_old_plans(file.parent_path());
}

}  // namespace oarlock::tensorrt
