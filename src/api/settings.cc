#include "api/settings.h"

#include <algorithm>
#include <array>

#include "api/gpu.h"
#include "base/text.h"
#include "runtime/model.h"

namespace oarlock {
namespace {

std::vector<NamedSetting> effective_settings(Settings& settings) {
  return {
      {"model_dir", &settings.model_dir},
      {"model_file", &settings.prog_file},
      {"params_file", &settings.params_file},
      {"output_names", &settings.output_names},
      {"cpu_math_thread", &settings.threads},
      {"ir_optim", &settings.ir_optim},
      {"mkldnn_bfloat16", &settings.onednn.bfloat16},
      {"reference_interpreter", &settings.reference_interpreter},
      {"enable_profile", &settings.profile},
      {"specify_input_name", &settings.specify_input_name},
      {"enable_log", &settings.tuning.glog_info},  // Never at odds with what happens: nothing logs progress.
      {"memory_limit", &settings.memory_limit},
      {"time_limit", &settings.time_limit},
      {"tensorrt_shape_range_path", &settings.tensorrt.shape_range_path},
      {"tensorrt_collect_shape_ranges", &settings.tensorrt.collect_shape_ranges},
  };
}

// These have an effect only where there is a GPU to use.
std::vector<NamedSetting> gpu_settings(Settings& settings) {
  Settings::Tuning& tuning = settings.tuning;
  Settings::Gpu& gpu = settings.gpu;
  Settings::TensorRt& tensorrt = settings.tensorrt;
  return {
      {"optim_cache_dir", &tuning.optim_cache_dir},
      {"gpu_requested", &gpu.requested},
      {"gpu_device_id", &gpu.device_id},
      {"gpu_precision", &gpu.precision},
      {"gpu_float32_ops", &gpu.float32_ops},
      {"tensorrt_requested", &tensorrt.requested},
      {"tensorrt_workspace_size", &tensorrt.workspace_size},
      {"tensorrt_max_batch_size", &tensorrt.max_batch_size},
      {"tensorrt_min_subgraph_size", &tensorrt.min_subgraph_size},
      {"tensorrt_precision", &tensorrt.precision},
      {"tensorrt_use_static", &tensorrt.use_static},
      {"tensorrt_min_shapes", &tensorrt.min_shapes},
      {"tensorrt_max_shapes", &tensorrt.max_shapes},
      {"tensorrt_optim_shapes", &tensorrt.optim_shapes},
      {"tensorrt_tuned_shapes", &tensorrt.tuned_shapes},
      {"tensorrt_build_at_runtime", &tensorrt.build_at_runtime},
      {"tensorrt_disabled_ops", &tensorrt.disabled_ops},
      {"tensorrt_disabled_variables", &tensorrt.disabled_variables},
      {"tensorrt_optimization_level", &tensorrt.optimization_level},
  };
}

std::vector<NamedSetting> remembered_settings(Settings& settings) {
  Settings::Tuning& tuning = settings.tuning;
  Settings::OneDnn& onednn = settings.onednn;
  Settings::Gpu& gpu = settings.gpu;
  Settings::TensorRt& tensorrt = settings.tensorrt;
  PassLists& passes = settings.passes.lists();
  return {
      {"memory_optim", &tuning.memory_optim},
      {"use_feed_fetch_ops", &tuning.feed_fetch_ops},
      {"use_fc_padding", &tuning.fc_padding},
      {"ir_debug", &tuning.ir_debug},
      {"new_ir", &tuning.new_ir},
      {"new_executor", &tuning.new_executor},
      {"cinn", &tuning.cinn},
      {"optimization_level", &tuning.optimization_level},
      {"save_optimized_model", &tuning.save_optim_model},
      {"use_optimized_model", &tuning.use_optimized_model},
      {"onnxruntime", &tuning.onnxruntime},
      {"ort_optimization", &tuning.ort_optimization},
      {"openvino", &tuning.openvino},
      {"anakin", &tuning.anakin},
      {"lite", &tuning.lite},
      {"valid", &tuning.valid},
      {"custom_passes", &tuning.custom_passes},
      {"added_passes", &passes.added},
      {"deleted_passes", &passes.deleted},
      {"analysis_passes", &passes.analysis},
      {"debug_passes", &passes.debug},
      {"enable_mkldnn", &onednn.enabled},
      {"mkldnn_cache_capacity", &onednn.cache_capacity},
      {"mkldnn_int8", &onednn.int8},
      {"mkldnn_fc_passes", &onednn.fc_passes},
      {"mkldnn_ops", &onednn.ops},
      {"mkldnn_bfloat16_ops", &onednn.bfloat16_ops},
      {"mkldnn_int8_ops", &onednn.int8_ops},
      {"gpu_memory_pool_mb", &gpu.memory_pool_mb},
      {"gpu_cudnn", &gpu.cudnn},
      {"gpu_cutlass", &gpu.cutlass},
      {"gpu_multi_stream", &gpu.multi_stream},
      {"gpu_low_precision_io", &gpu.low_precision_io},
      {"gpu_mixed_precision_ops", &gpu.mixed_precision_ops},
      {"tensorrt_use_calib_mode", &tensorrt.use_calib_mode},
      {"tensorrt_use_cuda_graph", &tensorrt.use_cuda_graph},
      {"tensorrt_marked_outputs", &tensorrt.marked_outputs},
      {"tensorrt_float16_groups", &tensorrt.float16_groups},
      {"tensorrt_int8_groups", &tensorrt.int8_groups},
      {"tensorrt_bfloat16_groups", &tensorrt.bfloat16_groups},
      {"tensorrt_forbid_dynamic_ops", &tensorrt.forbid_dynamic_ops},
      {"tensorrt_memory_sharing", &tensorrt.memory_sharing},
      {"tensorrt_varseqlen", &tensorrt.varseqlen},
      {"tensorrt_dla_core", &tensorrt.dla_core},
      {"tensorrt_inspector", &tensorrt.inspector},
      {"tensorrt_explicit_quantization", &tensorrt.explicit_quantization},
      {"other_device", &settings.other_device},
      {"other_device_id", &settings.other_device_id},
      {"xpu_device_id", &settings.xpu.device_id},
      {"xpu_l3_size", &settings.xpu.l3_size},
  };
}

// Those of the GPU's settings that have an effect with the backends that `actual` gets, or else the others.
std::vector<NamedSetting> gpu_settings(Settings& settings, const Settings& actual, bool in_effect) {
  const bool on_gpu = uses_gpu(actual), on_tensorrt = on_gpu && uses_tensorrt(actual);
  std::vector<NamedSetting> chosen = gpu_settings(settings);
  std::erase_if(chosen, [&](const NamedSetting& setting) {
    const std::string_view name = setting.name;
    const bool needs_tensorrt =
        name.starts_with("tensorrt_") && name != "tensorrt_precision" && name != "tensorrt_use_static";
    return (needs_tensorrt ? on_tensorrt : on_gpu) != in_effect;
  });
  return chosen;
}

std::vector<NamedSetting> idle_settings(Settings& settings, const Settings& actual) {
  std::vector<NamedSetting> idle = remembered_settings(settings);
  std::ranges::copy(gpu_settings(settings, actual, false), std::back_inserter(idle));
  return idle;
}

template <class T>
std::string value_text(const T& value) {
  return to_text(value);
}

std::string value_text(bool value) { return value ? "true" : "false"; }

std::string value_text(Precision precision) {
  constexpr std::array kNames{"float32", "int8", "float16", "bfloat16"};
  const auto index = static_cast<size_t>(precision);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string value_text(const NameSet& names) {
  NameList sorted(names.begin(), names.end());
  std::ranges::sort(sorted);
  return to_text(sorted);
}

std::string value_text(const NamedShapes& shapes) {
  NameList entries;
  for (const auto& [name, shape] : shapes) entries.push_back(format("{}:{}", name, shape));
  return to_text(entries);
}

std::string value_text(const NamedSetting& setting) {
  return std::visit([](const auto* value) { return value_text(*value); }, setting.value);
}

std::string row(std::string_view name, std::string_view value) { return format("  {:<32}{}\n", name, value); }

}  // namespace

std::vector<NamedSetting> named_settings(Settings& settings) {
  std::vector<NamedSetting> all = effective_settings(settings);
  std::ranges::copy(idle_settings(settings, Settings()), std::back_inserter(all));
  return all;
}

std::string summarize(Settings settings) {
  std::string table = "In effect:\n";
  for (const NamedSetting& setting : effective_settings(settings))
    table += row(setting.name, value_text(setting));
  table += row("model_from_memory", value_text(settings.prog_buffer != nullptr));
  if (settings.onednn.bfloat16)
    table += row("products", has_bfloat16() ? "bfloat16" : "float32, since this processor has no bfloat16");
  table += row("use_gpu", value_text(uses_gpu(settings)));
  for (const NamedSetting& setting : gpu_settings(settings, settings, true))
    table += row(setting.name, value_text(setting));
  table += "Only remembered:\n";
  for (const NamedSetting& setting : idle_settings(settings, settings))
    table += row(setting.name, value_text(setting));
  return table;
}

std::vector<std::string> ignored_settings(Settings settings) {
  Settings untouched;
  const std::vector<NamedSetting> defaults = idle_settings(untouched, settings);
  const std::vector<NamedSetting> actual = idle_settings(settings, settings);
  std::vector<std::string> ignored;
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string value = value_text(actual[i]);
    if (value != value_text(defaults[i])) ignored.push_back(format("{}={}", actual[i].name, value));
  }
  return ignored;
}

}  // namespace oarlock
