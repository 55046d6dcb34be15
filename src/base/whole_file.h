// Files that are read or written in one piece. A failure is an Error that names the file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace oarlock {

std::string read_whole_file(const std::filesystem::path& path);

// A reader sees the old file or the new one, never a part, however many processes write at once. A link
// or a device is simply written through.
void write_whole_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace oarlock
