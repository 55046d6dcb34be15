// The bytes of a model file, or of a caller's buffer, read piece by piece.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <string_view>

namespace oarlock {

// All methods are thread-safe.
class ByteSource {
 public:
  // Keeps the file open.
  explicit ByteSource(const std::filesystem::path& path);

  // The caller keeps `buffer` alive.
  ByteSource(std::string_view buffer, std::string name);

  // For messages.
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }

  // Refuses a range that passes the end.
  void require_range(int64_t offset, int64_t count) const;

  void read(int64_t offset, int64_t count, void* target) const;
  std::string read(int64_t offset, int64_t count) const;

  // Enough of the start to tell what kind of file it is.
  std::string head() const;

 private:
  std::string name_;
  int64_t size_ = 0;
  std::string_view buffer_;
  mutable std::mutex mutex_;
  mutable std::ifstream file_;
  mutable int64_t position_ = 0;
};

// A path as messages show it.
std::string quoted_path(const std::filesystem::path& path);

}  // namespace oarlock
