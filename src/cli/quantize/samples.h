// The sample inputs in a folder.
#pragma once

#include <filesystem>

#include "cli/inputs.h"

namespace oarlock {

struct Sample {
  std::string path;
  std::vector<LodTensor> inputs;
};

// A sample is a .npy file or a picture, at any depth; or a folder with NAME.npy for each input and
// NAME.lod0.npy... for its offsets. At most `limit` are read, spread evenly.
std::vector<Sample> read_samples(const std::filesystem::path& folder, const std::vector<Port>& ports,
                                 const PictureOptions& pictures, size_t limit);

// `count` of the items, or all of them.
template <class T>
std::vector<T> spread_evenly(const std::vector<T>& items, size_t count) {
  count = std::min(count, items.size());
  std::vector<T> chosen;
  for (size_t i = 0; i < count; ++i) chosen.push_back(items[(2 * i + 1) * items.size() / (2 * count)]);
  return chosen;
}

}  // namespace oarlock
