#include "base/whole_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "base/error.h"

namespace oarlock {

std::string read_whole_file(const std::filesystem::path& path) {
  std::error_code error;
  require(!std::filesystem::is_directory(path, error), "{}: it is a folder, where a file is needed",
          path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: it cannot be opened: {}", path.string(), std::strerror(errno));
  // A pipe does not know its size.
  std::ostringstream bytes;
  if (file.peek() != EOF) bytes << file.rdbuf();
  if (file.bad() || !bytes) fail("{}: it cannot be read: {}", path.string(), std::strerror(errno));
  return std::move(bytes).str();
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
  require(!error, "{}: it cannot be written: {}", path.string(), error.message());
}

}  // namespace oarlock
