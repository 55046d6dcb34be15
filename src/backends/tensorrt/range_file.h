// Paddle's shape-range files, in protobuf's text format.
#pragma once

#include "backends/tensorrt/options.h"

namespace oarlock::tensorrt {

// Refuses lists that differ in length or do not rise, and negative extents.
void check_range(const std::string& name, const TensorRange& range);

NamedRanges read_range_file(const std::filesystem::path& path);
void write_range_file(const std::filesystem::path& path, const NamedRanges& ranges);

}  // namespace oarlock::tensorrt
