// How a model runs on the CUDA backend.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace oarlock::cuda {

struct Options {
  int device = 0;
  bool half = false;
  bool allows_tf32 = false;
  bool captures_graphs = true;

  // Each is an operator's type or the name of its output.
  std::vector<std::string> float32_only;

  std::filesystem::path cache_folder;  // Empty for no cache.
  void (*log)(const std::string& line) = nullptr;
};

}  // namespace oarlock::cuda
