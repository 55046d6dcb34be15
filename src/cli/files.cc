#include "cli/files.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "formats/model_files.h"

namespace oarlock {

std::string read_file(const std::filesystem::path& path) {
  require(!is_folder(path), "{}: it is a folder, where a file is needed", path.string());
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: it cannot be opened: {}", path.string(), std::strerror(errno));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) fail("{}: it cannot be written: {}", path.string(), std::strerror(errno));
}

void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  require(!error, "{}: the folder cannot be made: {}", path.string(), error.message());
}

std::string lower_case_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

}  // namespace oarlock
