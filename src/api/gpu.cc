#include "api/gpu.h"

#include <cstdlib>

#include "api/log.h"
#include "backends/cuda/compiler.h"
#include "backends/gpu/process.h"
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

bool asks_for_half(const Settings& settings) {
  const Settings::TensorRt& asked = settings.tensorrt;
  const bool follows_gpu = !asked.requested || asked.precision == Precision::kFloat32;
  const Precision precision = follows_gpu ? settings.gpu.precision : asked.precision;
  if (precision == Precision::kInt8 || precision == Precision::kBf16)
    log_line("the GPU computes only in float32 or float16; using float32");
  return precision == Precision::kHalf;
}

cuda::Options cuda_options(const Settings& settings, bool half) {
  return {.device = settings.gpu.device_id,
          .half = half,
          .allows_tf32 = environment("OARLOCK_TF32") == "1",
          .float32_only = {settings.gpu.float32_ops.begin(), settings.gpu.float32_ops.end()},
          .cache_folder = cache_folder(settings),
          .log = log_line};
}

tensorrt::Options engine_options(const Settings& settings, bool half) {
  const Settings::TensorRt& asked = settings.tensorrt;
  tensorrt::Options options{
      .min_subgraph_size = asked.min_subgraph_size,
      .disabled = asked.disabled_ops,
      .float32_only = {settings.gpu.float32_ops.begin(), settings.gpu.float32_ops.end()},
      .half = half,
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

std::string gpu_obstacle(const Settings& settings) {
  const std::string of_cuda = cuda::obstacle(settings.gpu.device_id);
  std::string of_tensorrt = of_cuda.empty() ? "" : tensorrt::obstacle(settings.gpu.device_id);
  if (of_tensorrt.empty() || of_tensorrt == of_cuda) return of_tensorrt;
  return format("CUDA: {}; TensorRT: {}", of_cuda, of_tensorrt);
}

bool uses_cuda(const Settings& settings) {
  const bool is_overruled = settings.reference_interpreter || settings.tensorrt.collect_shape_ranges;
  return settings.gpu.requested && !is_overruled && cuda::obstacle(settings.gpu.device_id).empty();
}

bool uses_tensorrt(const Settings& settings) {
  return settings.gpu.requested && (settings.tensorrt.requested || !uses_cuda(settings)) &&
         tensorrt::obstacle(settings.gpu.device_id).empty();
}

bool uses_gpu(const Settings& settings) { return settings.gpu.requested && gpu_obstacle(settings).empty(); }

std::shared_ptr<const Compiler> gpu_compiler(const Settings& settings) {
  if (settings.tensorrt.collect_shape_ranges) {
    require(!settings.tensorrt.shape_range_path.empty(),
            "CollectShapeRangeInfo needs the path of a file to write");
    return tensorrt::range_collector(settings.tensorrt.shape_range_path, log_line);
  }
  // EnableUseGpu has logged any other obstacle.
  if (settings.gpu.requested && !gpu::may_call_gpu())
    log_line("the process was forked from one that had asked for the GPU; this model runs on the CPU");
  if (settings.reference_interpreter || !uses_gpu(settings)) return nullptr;
  const bool half = asks_for_half(settings);
  cuda::Options native = cuda_options(settings, half);
  if (!uses_tensorrt(settings)) {
    if (settings.tensorrt.requested)
      log_line(format("TensorRT cannot be used ({}); running on the CUDA backend",
                      tensorrt::obstacle(native.device)));
    return cuda::make_compiler(std::move(native));
  }
  tensorrt::Options options = engine_options(settings, half);
  native.captures_graphs = false;  // A capture would fail any build that waits for the whole GPU meanwhile.
  if (uses_cuda(settings)) options.native = cuda::make_compiler(std::move(native));
  return tensorrt::mixed_compiler(std::move(options));
}

}  // namespace oarlock
