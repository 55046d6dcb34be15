// Takes the place of model_config.cc in a build without libyaml.
#include "cli/model_config.h"

namespace oarlock {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& config) {
  unsupported(
      "{}: this build cannot read YAML; give --no-config and flags, or build with -DOARLOCK_WITH_YAML=ON",
      config.string());
}

}  // namespace

std::optional<Preparation> read_preparation(const std::filesystem::path& config) { refuse(config); }
Labels read_labels(const std::filesystem::path& config) { refuse(config); }

}  // namespace oarlock
