// The methods of AnalysisConfig that do more than set one field, and the version.
#include "api/gpu.h"
#include "api/log.h"
#include "api/settings.h"
#include "base/text.h"
#include "paddle_analysis_config.h"

namespace paddle {
namespace {

std::shared_ptr<const std::string> copy_of(const char* bytes, size_t size) {
  if (bytes == nullptr && size > 0) throw platform::EnforceNotMet("a model's buffer is a null pointer");
  return std::make_shared<const std::string>(bytes, bytes + size);
}

}  // namespace

std::string get_version() { return "version: 3.0.0\ncommit: oarlock " OARLOCK_VERSION "\nbranch: oarlock\n"; }

void AnalysisConfig::SetModel(const std::string& model) {
  settings_.model_dir = model;
  settings_.prog_buffer = settings_.params_buffer = nullptr;
}

void AnalysisConfig::SetModel(const std::string& prog_file, const std::string& params_file) {
  SetProgFile(prog_file);
  SetParamsFile(params_file);
  // Programs pass on both of their flags, the folder and then the files, whichever the user left empty.
  if (!prog_file.empty()) SetModel("");
}

void AnalysisConfig::SetModelBuffer(const char* prog, size_t prog_size, const char* params,
                                    size_t params_size) {
  settings_.params_buffer = copy_of(params, params_size);
  settings_.prog_buffer = copy_of(prog, prog_size);
}

std::string AnalysisConfig::Summary() const { return oarlock::summarize(settings_); }

NativeConfig AnalysisConfig::ToNativeConfig() const {
  NativeConfig config;
  config.model_dir = model_dir();
  config.prog_file = prog_file();
  config.param_file = params_file();
  config.use_gpu = use_gpu();
  config.device = gpu_device_id();
  config.specify_input_name = specify_input_name();
  config.output_names = output_names();
  config.SetCpuMathLibraryNumThreads(cpu_math_library_num_threads());
  return config;
}

void AnalysisConfig::EnableUseGpu(uint64_t memory_pool_init_size_mb, int device_id, Precision precision) {
  oarlock::Settings::Gpu& gpu = settings_.gpu;
  const bool is_new = !gpu.requested || gpu.device_id != device_id;
  gpu.requested = true;
  gpu.memory_pool_mb = memory_pool_init_size_mb;
  gpu.device_id = device_id;
  gpu.precision = precision;
  const std::string obstacle = is_new ? oarlock::gpu_obstacle(settings_) : "";
  if (!obstacle.empty())
    oarlock::log_line(
        oarlock::format("a GPU was asked for, but it cannot be used ({}); running on the CPU", obstacle));
}

bool AnalysisConfig::use_gpu() const { return oarlock::uses_gpu(settings_); }

bool AnalysisConfig::tensorrt_engine_enabled() const {
  return settings_.tensorrt.requested && oarlock::uses_tensorrt(settings_);
}

void AnalysisConfig::EnableTensorRtEngine(int64_t workspace_size, int max_batch_size, int min_subgraph_size,
                                          Precision precision, bool use_static, bool use_calib_mode,
                                          bool use_cuda_graph) {
  oarlock::Settings::TensorRt& tensorrt = settings_.tensorrt;
  // After a request for the GPU, the log already says where the model runs.
  if (!tensorrt.requested && !settings_.gpu.requested)
    oarlock::log_line("TensorRT needs EnableUseGpu or use_gpu; without that, running on the CPU");
  tensorrt.requested = true;
  tensorrt.workspace_size = workspace_size;
  tensorrt.max_batch_size = max_batch_size;
  tensorrt.min_subgraph_size = min_subgraph_size;
  tensorrt.precision = precision;
  tensorrt.use_static = use_static;
  tensorrt.use_calib_mode = use_calib_mode;
  tensorrt.use_cuda_graph = use_cuda_graph;
}

void AnalysisConfig::SetTRTDynamicShapeInfo(const oarlock::NamedShapes& min_shapes,
                                            const oarlock::NamedShapes& max_shapes,
                                            const oarlock::NamedShapes& optim_shapes,
                                            bool /*disable_plugin_fp16*/) {
  settings_.tensorrt.min_shapes = min_shapes;
  settings_.tensorrt.max_shapes = max_shapes;
  settings_.tensorrt.optim_shapes = optim_shapes;
}

void AnalysisConfig::CollectShapeRangeInfo(const std::string& path) {
  settings_.tensorrt.collect_shape_ranges = true;
  settings_.tensorrt.shape_range_path = path;
}

void AnalysisConfig::EnableTunedTensorRtDynamicShape(const std::string& path, bool allow_build_at_runtime) {
  settings_.tensorrt.tuned_shapes = true;
  settings_.tensorrt.shape_range_path = path;
  settings_.tensorrt.build_at_runtime = allow_build_at_runtime;
}

void AnalysisConfig::Exp_DisableTensorRtOPs(const oarlock::NameList& ops) {
  std::ranges::copy(ops, std::back_inserter(settings_.tensorrt.disabled_ops));
}

void AnalysisConfig::Exp_DisableTensorRtSubgraph(const oarlock::NameList& variables) {
  std::ranges::copy(variables, std::back_inserter(settings_.tensorrt.disabled_variables));
}

void AnalysisConfig::EnableCustomDevice(const std::string& device_type, int device_id,
                                        Precision /*precision*/) {
  oarlock::log_line(oarlock::format(
      "the device \"{}\" was asked for, but Oarlock does not support it; running on the CPU", device_type));
  settings_.other_device = device_type;
  settings_.other_device_id = device_id;
}

void AnalysisConfig::EnableXpu(int l3_size, bool /*l3_locked*/, bool /*conv_autotune*/,
                               const std::string& /*conv_autotune_file*/,
                               const std::string& /*encoder_precision*/, bool /*encoder_adaptive_seqlen*/,
                               bool /*multi_stream*/) {
  EnableCustomDevice("xpu");
  settings_.xpu.l3_size = l3_size;
}

}  // namespace paddle

paddle::AnalysisConfig oarlock::modernize(const paddle::NativeConfig& native) {
  paddle::AnalysisConfig config(native.prog_file, native.param_file);
  config.SetModel(native.model_dir);
  config.SetOutputNames(native.output_names);
  config.SwitchSpecifyInputNames(native.specify_input_name);
  config.SetCpuMathLibraryNumThreads(native.cpu_math_library_num_threads());
  if (native.use_gpu) config.EnableUseGpu(config.memory_pool_init_size_mb(), native.device);
  return config;
}
