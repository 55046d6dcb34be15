// Folders and the names of files.
#pragma once

#include <filesystem>
#include <string>

namespace oarlock {

// With any folders above it.
void make_folder(const std::filesystem::path& path);

// ".jpg" for "IMG.JPG".
std::string lower_case_extension(const std::filesystem::path& path);

}  // namespace oarlock
