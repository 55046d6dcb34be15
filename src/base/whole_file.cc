#include "base/whole_file.h"

#include <cerrno>
#include <fstream>
#include <random>

#include "base/error.h"

namespace oarlock {

std::string read_whole_file(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  std::string bytes(error ? 0 : size, 0);
  if (!error && !std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    error.assign(errno != 0 ? errno : EIO, std::generic_category());
  require(!error, "\"{}\" cannot be read: {}", path.string(), error.message());
  return bytes;
}

void write_whole_file(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code error;
  // Renaming would replace a link, a device or a pipe, not write to it.
  const bool in_place = std::filesystem::is_symlink(path, error) || std::filesystem::is_other(path, error);
  const std::filesystem::path draft =
      in_place ? path.string() : format("{}.{}.part", path.string(), std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  error.assign(file ? 0 : errno != 0 ? errno : EIO, std::generic_category());
  if (!error && !in_place) std::filesystem::rename(draft, path, error);
  std::error_code ignored;
  if (error && !in_place) std::filesystem::remove(draft, ignored);
  require(!error, "\"{}\" cannot be written: {}", path.string(), error.message());
}

}  // namespace oarlock
