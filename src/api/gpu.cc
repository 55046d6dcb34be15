#include "api/gpu.h"

#include <cstdlib>

#include "api/log.h"
#include "backends/tensorrt/range_file.h"
#include "backends/tensorrt/tensorrt.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

fs::path cache_folder(const Settings& settings) {
  if (!settings.tuning.optim_cache_dir.empty()) return settings.tuning.optim_cache_dir;
  if (settings.tensorrt.use_static && !settings.prog_buffer) {
    const fs::path model = settings.model_dir.empty() ? settings.prog_file : settings.model_dir;
    std::error_code ignored;
    return (fs::is_directory(model, ignored) ? model : model.parent_path()) / "_opt_cache";
  }
  if (const fs::path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "oarlock";
  const fs::path home = environment("HOME");
  return home.empty() ? home : home / ".cache" / "oarlock";
}

tensorrt::NamedRanges given_ranges(const Settings::TensorRt& settings) {
  const auto shape_in = [](const NamedShapes& shapes, const std::string& name) {
    const auto found = shapes.find(name);
    require(found != shapes.end(), "\"{}\" must be in all three maps of SetTRTDynamicShapeInfo", name);
    return Shape(found->second.begin(), found->second.end());
  };
  tensorrt::NamedRanges ranges;
  for (const NamedShapes* shapes : {&settings.min_shapes, &settings.optim_shapes, &settings.max_shapes}) {
    for (const auto& [name, shape] : *shapes) {
      ranges[name].shape = {shape_in(settings.min_shapes, name), shape_in(settings.optim_shapes, name),
                            shape_in(settings.max_shapes, name)};
      tensorrt::check_range(name, ranges[name]);
    }
  }
  std::error_code ignored;
  const std::string& file = settings.shape_range_path;
  const bool may_be_missing = file.empty() || settings.build_at_runtime;
  if (settings.tuned_shapes && (!may_be_missing || fs::exists(file, ignored)))
    ranges.merge(tensorrt::read_range_file(file));
  return ranges;
}

tensorrt::Options engine_options(const Settings& settings) {
  const Settings::TensorRt& asked = settings.tensorrt;
  const bool follows_gpu = !asked.requested || asked.precision == Precision::kFloat32;
  const Precision precision = follows_gpu ? settings.gpu.precision : asked.precision;
  if (precision == Precision::kInt8 || precision == Precision::kBf16)
    log_line("the GPU computes only in float32 or float16; using float32");
  tensorrt::Options options{
      .min_subgraph_size = asked.min_subgraph_size,
      .disabled = asked.disabled_ops,
      .float32_only = {settings.gpu.float32_ops.begin(), settings.gpu.float32_ops.end()},
      .half = precision == Precision::kHalf,
      .device = settings.gpu.device_id,
      .workspace_bytes = asked.workspace_size,
      .optimization_level = asked.optimization_level,
      .ranges = given_ranges(asked),
      .widens_given_ranges = asked.tuned_shapes && asked.build_at_runtime,
      .max_batch_size = asked.max_batch_size,
      .builds_in_background = environment("OARLOCK_TENSORRT_WAIT") != "1",
      .cache_folder = cache_folder(settings),
      .log = log_line};
  std::ranges::copy(asked.disabled_variables, std::back_inserter(options.disabled));
  return options;
}

}  // namespace

std::string gpu_obstacle(const Settings& settings) { return tensorrt::obstacle(settings.gpu.device_id); }

bool uses_gpu(const Settings& settings) { return settings.gpu.requested && gpu_obstacle(settings).empty(); }

std::shared_ptr<const Compiler> gpu_compiler(const Settings& settings) {
  if (settings.tensorrt.collect_shape_ranges) {
    require(!settings.tensorrt.shape_range_path.empty(),
            "CollectShapeRangeInfo needs the path of a file to write");
    return tensorrt::range_collector(settings.tensorrt.shape_range_path, log_line);
  }
  // EnableUseGpu has logged any obstacle.
  if (settings.reference_interpreter || !uses_gpu(settings)) return nullptr;
  return tensorrt::mixed_compiler(engine_options(settings));
}

}  // namespace oarlock
