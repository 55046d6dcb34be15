// A file holds its content and then the content's digest.
#include "backends/gpu/disk_cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <map>

#include "base/error.h"
#include "base/whole_file.h"

namespace oarlock::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxFolderBytes = uintmax_t{4} << 30;
constexpr size_t kDigestLength = 32;

// Other processes may be doing the same, so a file that has gone is no fault.
void drop_old_files(const fs::path& folder) {
  std::error_code error;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newest_first;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kEngines.prefix) || name.starts_with(kKernels.prefix))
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

std::string digest(std::string_view bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  std::string text;
  for (const unsigned char byte : hash.digest) {
    for (const int nibble : {byte / 16, byte % 16}) text += "0123456789abcdef"[nibble];
  }
  return text;
}

fs::path cache_file(const fs::path& folder, const CacheKind& kind, std::string_view source,
                    std::string_view settings) {
  if (folder.empty()) return {};
  return folder / format("{}{}{}", kind.prefix, digest(digest(source).append(settings)), kind.extension);
}

std::optional<std::string> read_cached(const fs::path& file) {
  if (file.empty()) return std::nullopt;
  std::string content;
  try {
    content = read_whole_file(file);
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t length = content.size() - std::min(content.size(), kDigestLength);
  if (content.substr(length) != digest({content.data(), length})) return std::nullopt;
  content.resize(length);
  std::error_code ignored;  // The cache may be read-only.
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return content;
}

void write_cached(const fs::path& file, std::string content, void (*log)(const std::string& line)) {
  if (file.empty()) return;
  std::error_code ignored;  // Writing the file will say what is wrong.
  fs::create_directories(file.parent_path(), ignored);
  content += digest(content);
  try {
    write_whole_file(file, content);
    drop_old_files(file.parent_path());
  } catch (const Error& error) {
    log(format("the GPU's compiled code is not cached: {}; choose a folder with SetOptimCacheDir",
               error.what()));
  }
}

}  // namespace oarlock::gpu
