// What the file that Paddle's toolkits export beside a model says about its pictures and its labels:
// inference.yml from PaddleClas, PaddleOCR and PaddleX, and infer_cfg.yml from PaddleDetection.
#pragma once

#include <filesystem>

#include "cli/preparation.h"

namespace oarlock {

struct Labels {
  enum Kind : uint8_t { kClasses, kBoxes, kCharacters };

  Kind kind = kClasses;
  std::vector<std::string> names;
  double threshold = 0.5;  // The least score of a box.
};

// Nothing if the file lists no steps.
std::optional<Preparation> read_preparation(const std::filesystem::path& config);

Labels read_labels(const std::filesystem::path& config);

}  // namespace oarlock
