// How the mixed TensorRT engine cuts a model and builds its engines.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "backends/compiler.h"

namespace oarlock::tensorrt {

// Three lists of equal length, rising in each place.
struct Bounds {
  Shape least, usual, greatest;
};

// The values are known only for a small integer tensor that sizes depend on.
struct TensorRange {
  Bounds shape, values;
};

using NamedRanges = std::map<std::string, TensorRange>;
using Log = void (*)(const std::string& line);

struct Options {
  int min_subgraph_size = 3;

  // Each is an operator's type or the name of its output.
  std::vector<std::string> disabled, float32_only;

  bool half = false;
  int device = 0;
  int64_t workspace_bytes = 1 << 30;
  int optimization_level = 3;

  // An extent without a range gets one from the shapes that runs bring. With `widens_given_ranges`, all do.
  NamedRanges ranges;
  bool widens_given_ranges = false;
  int64_t max_batch_size = 1;

  // False builds on the caller's thread, when an engine is first needed.
  bool builds_in_background = true;

  // Runs what TensorRT leaves, and answers while engines build. Null for the CPU.
  std::shared_ptr<const Compiler> native;

  std::filesystem::path cache_folder;  // Empty for no cache.
  Log log = nullptr;
};

}  // namespace oarlock::tensorrt
