// Which of a config's three paths name the model.
#pragma once

#include <string>

#include "formats/model_files.h"
#include "oarlock_settings.h"

namespace oarlock {

// The arguments of read_program.
struct ModelPaths {
  std::string model, params;
};

// As in Paddle, `model_dir` wins, and a folder has its own weights. But it may also be a program or a prefix,
// and then `params_file` counts unless it belongs to an earlier `prog_file`.
inline ModelPaths model_paths(const Settings& settings) {
  if (settings.model_dir.empty()) return {settings.prog_file, settings.params_file};
  const bool takes_params = settings.prog_file.empty() && !is_folder(settings.model_dir);
  return {settings.model_dir, takes_params ? settings.params_file : ""};
}

}  // namespace oarlock
