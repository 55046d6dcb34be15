#include "cli/quantize/samples.h"

#include <algorithm>

#include "cli/files.h"
#include "cli/npy.h"
#include "formats/model_files.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool is_sample_file(const fs::path& path) {
  constexpr std::array kExtensions{".npy", ".jpg", ".jpeg", ".png", ".bmp", ".gif"};
  return std::ranges::count(kExtensions, lower_case_extension(path)) != 0;
}

fs::path file_of(const fs::path& folder, const Port& port, const std::string& part = "") {
  return folder / (fs::path(port.name).relative_path().string() + part + ".npy");
}

void find_samples(const fs::path& folder, const std::vector<Port>& ports, std::vector<fs::path>& samples) {
  const auto has_file = [&](const Port& port) { return is_file(file_of(folder, port)); };
  const bool is_plain = ports.size() == 1 && ports[0].lod_level == 0;
  if (!is_plain && std::ranges::any_of(ports, has_file)) return samples.push_back(folder);
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  require(!error, "{}: the folder of samples cannot be read: {}", folder.string(), error.message());
  for (const fs::directory_entry& entry : entries) {
    if (entry.path().filename().string().starts_with('.')) continue;
    if (is_folder(entry)) {
      find_samples(entry, ports, samples);
    } else if (is_sample_file(entry)) {
      samples.push_back(entry);
    }
  }
}

std::vector<LodTensor> read_sample_folder(const fs::path& folder, const std::vector<Port>& ports) {
  std::vector<LodTensor> inputs;
  for (const Port& port : ports) {
    LodTensor& input = inputs.emplace_back(LodTensor{read_npy(file_of(folder, port))});
    const auto next_level = [&] { return file_of(folder, port, format(".lod{}", input.lod.size())); };
    while (is_file(next_level())) input.lod.push_back(read_npy(next_level()).to_vector<int64_t>());
  }
  return inputs;
}

std::vector<LodTensor> read_sample_file(const fs::path& path, const std::vector<Port>& ports,
                                        const PictureOptions& pictures) {
  std::vector<LodTensor> inputs = read_given_inputs(ports, {.files = {path.string()}, .pictures = pictures});
  for (size_t i = 0; i < ports.size(); ++i) {
    Tensor& tensor = inputs[i].tensor;
    require(tensor.defined(),
            "{}: the model also needs \"{}\"; make each sample a folder with NAME.npy for every input",
            path.string(), ports[i].name);
    if (tensor.shape().size() + 1 != ports[i].shape.size()) continue;
    Shape batch = tensor.shape();
    batch.insert(batch.begin(), 1);
    tensor = tensor.reshaped(batch);
  }
  return inputs;
}

}  // namespace

std::vector<Sample> read_samples(const fs::path& folder, const std::vector<Port>& ports,
                                 const PictureOptions& pictures, size_t limit) {
  std::vector<fs::path> paths;
  find_samples(folder, ports, paths);
  require(!paths.empty(), "{}: the folder has no samples; put .npy files or pictures in it", folder.string());
  std::ranges::sort(paths);
  std::vector<Sample> samples;
  for (const fs::path& path : spread_evenly(paths, limit)) {
    samples.push_back({path.string(), is_folder(path) ? read_sample_folder(path, ports)
                                                      : read_sample_file(path, ports, pictures)});
  }
  return samples;
}

}  // namespace oarlock
