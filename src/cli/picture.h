// Decodes picture files.
#pragma once

#include <filesystem>

#include "base/tensor.h"

namespace oarlock {

// uint8[height, width, 3], in RGB, as a viewer shows it: turned as its EXIF data say, and on white.
Tensor read_picture(const std::filesystem::path& path);

}  // namespace oarlock
