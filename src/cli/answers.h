// A model's outputs in words: its best classes, its boxes or its line of text.
#pragma once

#include "cli/model_config.h"

namespace oarlock {

struct Answer {
  size_t item;  // In the batch; 0 for all boxes.
  std::string label;
  double score;
  int64_t index = -1;       // Of the class; -1 for text.
  std::vector<double> box;  // Left, top, right and bottom.
};

// A label a line. Lines that all begin with their number from 0, as in PaddleClas's lists, lose it.
std::vector<std::string> read_label_file(const std::filesystem::path& path);

// From the first output that has the shape for these labels; nothing if none has.
std::optional<std::vector<Answer>> interpret(std::span<const LodTensor> outputs, const Labels& labels,
                                             int64_t top);

}  // namespace oarlock
