// Whole files, with errors that name them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace oarlock {

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

// With any folders above it.
void make_folder(const std::filesystem::path& path);

// ".jpg" for "IMG.JPG".
std::string lower_case_extension(const std::filesystem::path& path);

}  // namespace oarlock
