// Built engines on disk, each in a file that is named after all that it depends on.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace oarlock::tensorrt {

// `settings` spells out whatever else shapes the plan.
std::filesystem::path plan_file(const std::filesystem::path& folder, std::string_view onnx,
                                std::string_view settings);

// Nothing if the file is missing or damaged.
std::optional<std::string> read_plan(const std::filesystem::path& file);

// Also drops the folder's least recently used plans, beyond 4 GiB of them.
void write_plan(const std::filesystem::path& file, std::string plan);

}  // namespace oarlock::tensorrt
