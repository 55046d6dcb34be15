#include "formats/byte_source.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace oarlock {

ByteSource::ByteSource(const std::filesystem::path& path) : name_(quoted_path(path)) {
  std::error_code error;
  size_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (!error) {
    file_.open(path, std::ios::binary);
    if (!file_) error.assign(errno, std::generic_category());
  }
  if (error) fail("cannot open {}: {}", name_, error.message());
}

ByteSource::ByteSource(std::string_view buffer, std::string name)
    : name_(std::move(name)), size_(std::ssize(buffer)), buffer_(buffer) {}

void ByteSource::require_range(int64_t offset, int64_t count) const {
  require(
      count >= 0 && count <= size_ - offset,
      "the file is cut short: {} bytes are needed at byte {}, but it ends at {}; copy or download it again",
      count, offset, size_);
}

void ByteSource::read(int64_t offset, int64_t count, void* target) const {
  require_range(offset, count);
  if (count == 0) return;
  if (!file_.is_open()) {
    std::memcpy(target, buffer_.data() + offset, count);
    return;
  }
  const std::lock_guard lock(mutex_);
  file_.clear();
  // A seek drops the stream's buffer, which holds the rest of a record's header.
  if (offset != position_) file_.seekg(offset);
  file_.read(static_cast<char*>(target), count);
  position_ = file_.good() ? offset + count : -1;
  require(file_.good(),
          "cannot read {} bytes at byte {} of {}; it may have changed while the model was loading", count,
          offset, name_);
}

std::string ByteSource::read(int64_t offset, int64_t count) const {
  require_range(offset, count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

std::string ByteSource::head() const { return read(0, std::min<int64_t>(size_, 1024)); }

std::string quoted_path(const std::filesystem::path& path) { return format("\"{}\"", path.string()); }

}  // namespace oarlock
