// Finds a model's files from the paths that a caller gives.
#pragma once

#include <filesystem>
#include <optional>

namespace oarlock {

struct ModelFiles {
  std::filesystem::path program;
  std::filesystem::path weights;  // As the caller named them, or empty.
};

// The arguments are those of read_program.
ModelFiles find_model_files(const std::filesystem::path& model, const std::filesystem::path& params);

// The weights file that is named after `program`: inference.pdiparams for inference.json.
std::optional<std::filesystem::path> find_namesake_weights(const std::filesystem::path& program);

// The weights file beside `program` that has one of Fluid's customary names, or else the only .pdiparams.
std::optional<std::filesystem::path> find_customary_weights(const std::filesystem::path& program);

std::filesystem::path folder_of(const std::filesystem::path& file);

// These answer false where the standard ones would throw.
bool is_file(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

}  // namespace oarlock
