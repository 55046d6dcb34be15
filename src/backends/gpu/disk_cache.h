// Built engines and compiled kernels on disk, each in a file that is named after all that it depends on.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace oarlock::gpu {

struct CacheKind {
  std::string_view prefix, extension;
};
inline constexpr CacheKind kEngines{"oarlock_tensorrt_", ".plan"}, kKernels{"oarlock_cuda_", ".cubin"};

// 128 bits, in hexadecimal.
std::string digest(std::string_view bytes);

// `settings` spells out whatever else shapes the content. An empty folder gives an empty path, which the next
// two take for no cache.
std::filesystem::path cache_file(const std::filesystem::path& folder, const CacheKind& kind,
                                 std::string_view source, std::string_view settings);

// Nothing if the file is missing or damaged.
std::optional<std::string> read_cached(const std::filesystem::path& file);

// Also drops the least recently used of the folder's cached files, beyond 4 GiB of them. A failure is only
// logged.
void write_cached(const std::filesystem::path& file, std::string content,
                  void (*log)(const std::string& line));

}  // namespace oarlock::gpu
