// For the tests of the readers: fixtures, scratch folders, and protobuf messages written by hand.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <sstream>

#include "formats/listing.h"
#include "formats/reader.h"

namespace oarlock::formats_testing {

using Path = std::filesystem::path;

inline Path fixture(const Path& name) { return OARLOCK_FIXTURES / ("formats" / name); }

inline std::string bytes_of(const Path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

// Its name has a space and letters that are not ASCII.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directories(path_); }
  ~ScratchFolder() { std::filesystem::remove_all(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const Path& path() const { return path_; }

  Path write(const Path& name, std::string_view bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

  void copy_fixture(const Path& name) const { std::filesystem::copy(fixture(name), path_); }

 private:
  Path path_ = std::filesystem::temp_directory_path() / format("oarlock 模型 {}", std::random_device()());
};

inline std::string bytes_field(uint32_t number, const std::string& bytes) {
  std::string field;
  protozero::pbf_writer(field).add_bytes(number, bytes);
  return field;
}

inline std::string integer_field(uint32_t number, int64_t value) {
  std::string field;
  protozero::pbf_writer(field).add_int64(number, value);
  return field;
}

// The message of the Error that `body` throws.
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline std::string file_error(const Path& model, const Path& params = {}) {
  return error_of([&] { read_program(model, params); });
}

inline std::string buffer_error(std::string_view model, std::string_view params = {}) {
  return error_of([&] { read_program_from_memory(model, params); });
}

inline std::string listing_of(std::string_view model, std::string_view params = {}) {
  return to_text(read_program_from_memory(model, params));
}

inline Tensor weight_of(const Program& program, std::string_view name) {
  const auto variable = std::ranges::find(program.variables, name, &Variable::name);
  require(variable != program.variables.end() && variable->weight, "there is no weight {}", name);
  return variable->weight->tensor();
}

}  // namespace oarlock::formats_testing
