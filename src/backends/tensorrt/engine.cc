#include "backends/tensorrt/engine.h"

#include "backends/gpu/disk_cache.h"

namespace oarlock::tensorrt {
namespace {

std::vector<OarlockInputRange> input_ranges(const Blueprint& blueprint, const Bounds& bounds) {
  std::vector<OarlockInputRange> ranges;
  size_t first = 0;
  for (const onnx::Model::Port& input : blueprint.model.inputs) {
    const bool holds_extents = blueprint.takes_extents && &input == &blueprint.model.inputs.back();
    const size_t count = holds_extents ? bounds.least.size() - first : input.shape.size();
    ranges.push_back({input.name.c_str(), holds_extents ? 1 : 0, static_cast<int32_t>(count),
                      bounds.least.data() + first, bounds.usual.data() + first,
                      bounds.greatest.data() + first});
    first += count;
  }
  return ranges;
}

Device::Handle load_cached(const Device& device, const std::filesystem::path& file) {
  try {
    const std::optional<std::string> plan = gpu::read_cached(file);
    return plan ? device.load_engine(*plan) : nullptr;
  } catch (const Error&) {
    return nullptr;  // A new build replaces it.
  }
}

}  // namespace

Engine make_engine(const Blueprint& blueprint, const Bounds& bounds,
                   const std::function<bool()>& is_cancelled) {
  const Options& options = *blueprint.options;
  const Device& device = blueprint.device;
  // These bytes hold the graph, the weights and the precision.
  const std::string onnx = onnx::serialize(blueprint.model);
  const std::filesystem::path file =
      gpu::cache_file(options.cache_folder, gpu::kEngines, onnx,
                      format("{} {} {} {} {} {}", bounds.least, bounds.usual, bounds.greatest,
                             options.workspace_bytes, options.optimization_level, device.identity()));
  if (Device::Handle cached = load_cached(device, file)) return {std::move(cached), bounds};

  const std::vector<OarlockInputRange> ranges = input_ranges(blueprint, bounds);
  std::string plan = device.build({.optimization_level = options.optimization_level,
                                   .workspace_bytes = options.workspace_bytes,
                                   .onnx = onnx.data(),
                                   .onnx_bytes = onnx.size(),
                                   .inputs = ranges.data(),
                                   .input_count = ranges.size()},
                                  is_cancelled);
  Engine engine{device.load_engine(plan), bounds};
  gpu::write_cached(file, std::move(plan), options.log);
  return engine;
}

}  // namespace oarlock::tensorrt
