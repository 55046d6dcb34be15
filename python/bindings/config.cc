// Config, under the method and argument names of paddle.inference.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unordered_set.h>
#include <nanobind/stl/vector.h>

#include "api/settings.h"
#include "base/error.h"
#include "bindings.h"
#include "paddle_analysis_config.h"

namespace oarlock::python {
namespace {

using namespace nb::literals;
using Config = paddle::AnalysisConfig;
using Path = std::filesystem::path;
using State = nb::typed<nb::dict, std::string, nb::any>;

State get_state(const Config& config) {
  Settings& settings = config.settings();
  nb::dict state;
  for (const NamedSetting& setting : named_settings(settings)) {
    state[setting.name] = std::visit([](const auto* value) { return nb::cast(*value); }, setting.value);
  }
  if (config.model_from_memory()) {
    state["prog_buffer"] = nb::bytes(settings.prog_buffer->data(), settings.prog_buffer->size());
    state["params_buffer"] = nb::bytes(settings.params_buffer->data(), settings.params_buffer->size());
  }
  return state;
}

// A JSON program may come as text.
nb::bytes as_bytes(nb::handle buffer) {
  return nb::isinstance<nb::str>(buffer)
             ? nb::bytes(buffer.attr("encode")())
             : nb::bytes(nb::handle(reinterpret_cast<PyObject*>(&PyBytes_Type))(buffer));
}

void set_model_buffer(Config& config, nb::handle prog, size_t prog_size, nb::handle params,
                      size_t params_size) {
  const nb::bytes program = as_bytes(prog), weights = as_bytes(params);
  require(prog_size <= program.size() && params_size <= weights.size(),
          "the buffers hold {} and {} bytes, not {} and {}", program.size(), weights.size(), prog_size,
          params_size);
  config.SetModelBuffer(program.c_str(), prog_size, weights.c_str(), params_size);
}

void set_state(Config* self, const State& state) {
  Config config;
  for (const NamedSetting& setting : named_settings(config.settings())) {
    if (!state.contains(setting.name)) continue;
    std::visit([&]<class T>(T* value) { *value = nb::cast<T>(state[setting.name]); }, setting.value);
  }
  if (state.contains("prog_buffer")) {
    const nb::object prog = state["prog_buffer"], params = state["params_buffer"];
    set_model_buffer(config, prog, nb::len(prog), params, nb::len(params));
  }
  new (self) Config(std::move(config));
}

void bind_helpers(nb::module_& module) {
  nb::enum_<Precision>(module, "PrecisionType")
      .value("Float32", Precision::kFloat32)
      .value("Int8", Precision::kInt8)
      .value("Half", Precision::kHalf)
      .value("Bfloat16", Precision::kBf16);

  using paddle::XpuConfig;
  nb::class_<XpuConfig>(module, "XpuConfig", nb::dynamic_attr())
      .def(nb::init<>())
      .def_rw("device_id", &XpuConfig::device_id)
      .def_rw("l3_size", &XpuConfig::l3_size)
      .def_rw("l3_autotune_size", &XpuConfig::l3_autotune_size);

  using Native = paddle::NativeConfig;
  nb::class_<Native>(module, "NativeConfig", "For paddle.fluid.core.create_paddle_predictor.")
      .def(nb::init<>())
      .def_rw("model_dir", &Native::model_dir)
      .def_rw("prog_file", &Native::prog_file)
      .def_rw("param_file", &Native::param_file)
      .def_rw("use_gpu", &Native::use_gpu)
      .def_rw("device", &Native::device)
      .def_rw("fraction_of_gpu_memory", &Native::fraction_of_gpu_memory)
      .def_rw("specify_input_name", &Native::specify_input_name)
      .def_rw("output_names", &Native::output_names)
      .def("set_cpu_math_library_num_threads", &Native::SetCpuMathLibraryNumThreads, "threads"_a)
      .def("cpu_math_library_num_threads", &Native::cpu_math_library_num_threads);

  using Builder = paddle::PaddlePassBuilder;
  nb::class_<Builder>(module, "PassBuilder")
      .def("set_passes", &Builder::SetPasses, "passes"_a)
      .def("append_pass", &Builder::AppendPass, "name"_a)
      .def("insert_pass", &Builder::InsertPass, "index"_a, "name"_a)
      .def("delete_pass", nb::overload_cast<const std::string&>(&Builder::DeletePass), "name"_a)
      .def("append_analysis_pass", &Builder::AppendAnalysisPass, "name"_a)
      .def("turn_on_debug", &Builder::TurnOnDebug)
      .def("debug_string", &Builder::DebugString)
      .def("all_passes", &Builder::AllPasses)
      .def("analysis_passes", &Builder::AnalysisPasses);
}

void bind_model(nb::class_<Config>& config) {
  config.def(nb::init<>())
      .def(nb::init<const Config&>(), "other"_a)
      .def(
          "__init__",
          [](Config* self, const paddle::NativeConfig& native) { new (self) Config(modernize(native)); },
          "other"_a)
      .def(nb::init<const Path&>(), "model"_a)
      .def(nb::init<const Path&, const Path&>(), "prog_file"_a, "params_file"_a)
      .def("__getstate__", &get_state)
      .def("__setstate__", &set_state, "state"_a)
      .def("summary", &Config::Summary)
      .def("to_native_config", &Config::ToNativeConfig)
      .def(
          "set_model", [](Config& self, const Path& model) { self.SetModel(model); }, "model"_a)
      .def(
          "set_model",
          [](Config& self, const Path& prog, const Path& params) { self.SetModel(prog, params); },
          "prog_file"_a, "params_file"_a)
      .def(
          "set_prog_file", [](Config& self, const Path& path) { self.SetProgFile(path); }, "path"_a)
      .def(
          "set_params_file", [](Config& self, const Path& path) { self.SetParamsFile(path); }, "path"_a)
      .def("set_model_buffer", &set_model_buffer, "prog"_a, "prog_size"_a, "params"_a, "params_size"_a)
      .def("model_dir", &Config::model_dir)
      .def("prog_file", &Config::prog_file)
      .def("params_file", &Config::params_file)
      .def("model_from_memory", &Config::model_from_memory)
      .def("set_cpu_math_library_num_threads", &Config::SetCpuMathLibraryNumThreads, "threads"_a)
      .def("cpu_math_library_num_threads", &Config::cpu_math_library_num_threads)
      .def("switch_ir_optim", &Config::SwitchIrOptim, "x"_a = true)
      .def("ir_optim", &Config::ir_optim)
      .def("switch_specify_input_names", &Config::SwitchSpecifyInputNames, "x"_a = true)
      .def("specify_input_name", &Config::specify_input_name)
      .def("enable_profile", &Config::EnableProfile)
      .def("profile_enabled", &Config::profile_enabled)
      .def("set_output_names", &Config::SetOutputNames, "names"_a,
           "Computes these variables of the model instead of its outputs.")
      .def("output_names", &Config::output_names)
      .def("use_reference_interpreter", &Config::UseReferenceInterpreter, "x"_a = true,
           "Runs plain loops in place of the tuned kernels.")
      .def("reference_interpreter_used", &Config::reference_interpreter_used)
      .def("set_memory_limit", &Config::SetMemoryLimit, "bytes"_a,
           "Fails a run that needs more, beside the weights and inputs. 0 is no limit.")
      .def("memory_limit", &Config::memory_limit)
      .def("set_time_limit", &Config::SetTimeLimit, "seconds"_a,
           "Stops a run that takes longer. 0 is no limit.")
      .def("time_limit", &Config::time_limit);
}

void bind_tuning(nb::class_<Config>& config) {
  config.def("enable_memory_optim", &Config::EnableMemoryOptim, "x"_a = true)
      .def("memory_optim_enabled", &Config::enable_memory_optim)
      .def("switch_use_feed_fetch_ops", &Config::SwitchUseFeedFetchOps, "x"_a = true)
      .def("use_feed_fetch_ops_enabled", &Config::use_feed_fetch_ops_enabled)
      .def("disable_glog_info", &Config::DisableGlogInfo)
      .def("glog_info_disabled", &Config::glog_info_disabled)
      .def("switch_ir_debug", &Config::SwitchIrDebug, "x"_a = true, "passes"_a = NameList())
      .def("enable_new_ir", &Config::EnableNewIR, "x"_a = true)
      .def("new_ir_enabled", &Config::new_ir_enabled)
      .def("enable_new_executor", &Config::EnableNewExecutor, "x"_a = true)
      .def("new_executor_enabled", &Config::new_executor_enabled)
      .def("enable_cinn", &Config::EnableCINN)
      .def("cinn_enabled", &Config::cinn_enabled)
      .def("set_optimization_level", &Config::SetOptimizationLevel, "opt_level"_a = 2)
      .def("enable_save_optim_model", &Config::EnableSaveOptimModel, "save_optimized_model"_a = false)
      .def("use_optimized_model", &Config::UseOptimizedModel, "x"_a = true)
      .def("set_optim_cache_dir", &Config::SetOptimCacheDir, "folder"_a)
      .def("enable_custom_passes", &Config::EnableCustomPasses, "passes"_a = NameList(),
           "custom_pass_only"_a = false)
      .def("delete_pass", &Config::DeletePass, "name"_a)
      .def("pass_builder", &Config::pass_builder, nb::rv_policy::reference_internal)
      .def("enable_onnxruntime", &Config::EnableONNXRuntime)
      .def("disable_onnxruntime", &Config::DisableONNXRuntime)
      .def("onnxruntime_enabled", &Config::use_onnxruntime)
      .def("enable_ort_optimization", &Config::EnableORTOptimization)
      .def("enable_openvino_engine", &Config::EnableOpenVINOEngine,
           "inference_precision"_a = Precision::kFloat32)
      .def("openvino_engine_enabled", &Config::openvino_engine_enabled)
      .def("enable_lite_engine", &Config::EnableLiteEngine, "precision_mode"_a = Precision::kFloat32,
           "zero_copy"_a = false, "passes_filter"_a = NameList(), "ops_filter"_a = NameList())
      .def("lite_engine_enabled", &Config::lite_engine_enabled)
      .def("set_bfloat16_op", &Config::SetBfloat16Op, "ops"_a);

  for (const char* library : {"mkldnn", "onednn"}) {
    const auto named = [&](std::string_view pattern) { return format(pattern, library); };
    config.def(named("enable_{}").c_str(), &Config::EnableONEDNN)
        .def(named("disable_{}").c_str(), &Config::DisableONEDNN)
        .def(named("{}_enabled").c_str(), &Config::onednn_enabled)
        .def(named("set_{}_cache_capacity").c_str(), &Config::SetOnednnCacheCapacity, "capacity"_a = 0)
        .def(named("set_{}_op").c_str(), &Config::SetONEDNNOp, "ops"_a)
        .def(named("enable_{}_bfloat16").c_str(), &Config::EnableOnednnBfloat16)
        .def(named("{}_bfloat16_enabled").c_str(), &Config::onednn_bfloat16_enabled)
        .def(named("enable_{}_int8").c_str(), &Config::EnableOnednnInt8, "ops"_a = NameSet())
        .def(named("{}_int8_enabled").c_str(), &Config::onednn_int8_enabled)
        .def(named("disable_{}_fc_passes").c_str(), &Config::DisableOnednnFcPasses);
  }
}

void bind_devices(nb::class_<Config>& config) {
  config
      .def("enable_use_gpu", &Config::EnableUseGpu, "memory_pool_init_size_mb"_a, "device_id"_a = 0,
           "precision_mode"_a = Precision::kFloat32)
      .def("disable_gpu", &Config::DisableGpu)
      .def("use_gpu", &Config::use_gpu)
      .def("gpu_device_id", &Config::gpu_device_id)
      .def("memory_pool_init_size_mb", &Config::memory_pool_init_size_mb)
      .def("fraction_of_gpu_memory_for_pool", &Config::fraction_of_gpu_memory_for_pool)
      .def("exp_enable_use_cutlass", &Config::Exp_EnableUseCutlass)
      .def("enable_low_precision_io", &Config::EnableLowPrecisionIO, "x"_a = true)
      .def("exp_disable_mixed_precision_ops", &Config::Exp_DisableMixedPrecisionOps, "ops"_a)
      .def("exp_enable_mixed_precision_ops", &Config::Exp_EnableMixedPrecisionOps, "ops"_a)
      .def("enable_custom_device", &Config::EnableCustomDevice, "device_type"_a, "device_id"_a = 0,
           "precision"_a = Precision::kFloat32)
      .def("enable_xpu", &Config::EnableXpu, "l3_size"_a = 16 << 20, "l3_locked"_a = false,
           "conv_autotune"_a = false, "conv_autotune_file"_a = "",
           "transformer_encoder_precision"_a = "int16", "transformer_encoder_adaptive_seqlen"_a = false,
           "enable_multi_stream"_a = false)
      .def("use_xpu", &Config::use_xpu)
      .def("set_xpu_device_id", &Config::SetXpuDeviceId, "device_id"_a = 0)
      .def("xpu_device_id", &Config::xpu_device_id)
      .def("set_xpu_config", &Config::SetXpuConfig, "config"_a)
      .def("xpu_config", &Config::xpu_config)
      .def("enable_npu", &Config::EnableNpu, "device_id"_a = 0)
      .def("enable_ipu", &Config::EnableIpu, "ipu_device_num"_a = 1, "ipu_micro_batch_size"_a = 1,
           "ipu_enable_pipelining"_a = false, "ipu_batches_per_step"_a = 1);
}

void bind_tensorrt(nb::class_<Config>& config) {
  config
      .def("enable_tensorrt_engine", &Config::EnableTensorRtEngine, "workspace_size"_a = 1 << 30,
           "max_batch_size"_a = 1, "min_subgraph_size"_a = 3, "precision_mode"_a = Precision::kFloat32,
           "use_static"_a = false, "use_calib_mode"_a = true, "use_cuda_graph"_a = false)
      .def("tensorrt_engine_enabled", &Config::tensorrt_engine_enabled)
      .def("tensorrt_precision_mode", &Config::tensorrt_precision_mode)
      .def("set_trt_dynamic_shape_info", &Config::SetTRTDynamicShapeInfo, "min_input_shape"_a = NamedShapes(),
           "max_input_shape"_a = NamedShapes(), "optim_input_shape"_a = NamedShapes(),
           "disable_trt_plugin_fp16"_a = false)
      .def("tensorrt_dynamic_shape_enabled", &Config::tensorrt_dynamic_shape_enabled)
      .def("collect_shape_range_info", &Config::CollectShapeRangeInfo, "path"_a)
      .def("shape_range_info_collected", &Config::shape_range_info_collected)
      .def("shape_range_info_path", &Config::shape_range_info_path)
      .def("enable_tuned_tensorrt_dynamic_shape", &Config::EnableTunedTensorRtDynamicShape,
           "shape_range_info_path"_a = "", "allow_build_at_runtime"_a = true)
      .def("tuned_tensorrt_dynamic_shape", &Config::tuned_tensorrt_dynamic_shape)
      .def("trt_allow_build_at_runtime", &Config::trt_allow_build_at_runtime)
      .def("exp_disable_tensorrt_ops", &Config::Exp_DisableTensorRtOPs, "ops"_a)
      .def("exp_disable_tensorrt_subgraph", &Config::Exp_DisableTensorRtSubgraph, "variables"_a)
      .def("exp_specify_tensorrt_subgraph_precision", &Config::Exp_SpecifyTensorRTSubgraphPrecision,
           "float16"_a, "int8"_a, "bfloat16"_a)
      .def("exp_disable_tensorrt_dynamic_shape_ops", &Config::Exp_DisableTensorRTDynamicShapeOPs, "x"_a)
      .def("mark_trt_engine_outputs", &Config::MarkTrtEngineOutputs, "output_tensor_names"_a = NameList())
      .def("enable_tensorrt_memory_optim", &Config::EnableTensorRTMemoryOptim,
           "engine_memory_sharing"_a = true, "sharing_identifier"_a = 0)
      .def("enable_tensorrt_varseqlen", &Config::EnableVarseqlen)
      .def("tensorrt_varseqlen_enabled", &Config::tensorrt_varseqlen_enabled)
      .def("enable_tensorrt_dla", &Config::EnableTensorRtDLA, "dla_core"_a = 0)
      .def("tensorrt_dla_enabled", &Config::tensorrt_dla_enabled)
      .def("enable_tensorrt_inspector", &Config::EnableTensorRtInspector, "inspector_serialize"_a = false)
      .def("tensorrt_inspector_enabled", &Config::tensorrt_inspector_enabled)
      .def("enable_tensorrt_explicit_quantization", &Config::EnableTensorRtExplicitQuantization)
      .def("tensorrt_explicit_quantization_enabled", &Config::tensorrt_explicit_quantization_enabled)
      .def("set_tensorrt_optimization_level", &Config::SetTensorRtOptimizationLevel, "level"_a)
      .def("tensorrt_optimization_level", &Config::tensorrt_optimization_level);
}

}  // namespace

void bind_config(nb::module_& module) {
  bind_helpers(module);
  nb::class_<Config> config(module, "Config", "Where a model is, and how to run it.", nb::dynamic_attr());
  config.attr("Precision") = module.attr("PrecisionType");
  for (const nb::handle precision : config.attr("Precision")) config.attr(precision.attr("name")) = precision;
  bind_model(config);
  bind_tuning(config);
  bind_devices(config);
  bind_tensorrt(config);
}

}  // namespace oarlock::python
