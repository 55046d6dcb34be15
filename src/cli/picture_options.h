// The flags that say how pictures are prepared, over what the model's own config says.
#pragma once

#include <filesystem>

#include "cli/preparation.h"

namespace oarlock {

// Empty if there is none. `model` is a folder, a prefix or a program file.
std::filesystem::path find_model_config(const std::filesystem::path& model);

struct PictureOptions {
  std::string model;  // Its config is the default.
  std::string config;
  bool no_config = false;

  std::string size, crop;  // "224" or "48,320".
  int64_t short_side = 0;
  std::vector<double> mean, deviation;
  std::string order;  // "rgb" or "bgr".

  // Empty if there is none.
  std::filesystem::path config_file() const;

  Preparation preparation() const;
};

}  // namespace oarlock
