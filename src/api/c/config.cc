// PD_Config.
#include <cstring>

#include "api/c/boundary.h"

using namespace oarlock;
using namespace oarlock::c;

namespace {

using Config = paddle_infer::Config;

template <class T>
T argument(T value) {
  return value;
}
std::string argument(const char* value) { return text(value); }

template <auto kMethod, class... Args>
auto call(PD_Config* config, Args... arguments) {
  return with(config, [&](Config& self) { return (self.*kMethod)(argument(arguments)...); });
}

template <auto kMethod>
PD_Bool ask(PD_Config* config) {
  return call<kMethod>(config) ? TRUE : FALSE;
}

template <class Names>
Names texts(size_t count, const char** names) {
  Names all;
  for (const char* name : elements(names, count)) all.insert(all.end(), text(name));
  return all;
}

NamedShapes named_shapes(const NameList& names, size_t* ranks, int32_t** shapes) {
  NamedShapes named;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto extents = elements(elements(shapes, names.size())[i], elements(ranks, names.size())[i]);
    named[names[i]].assign(extents.begin(), extents.end());
  }
  return named;
}

}  // namespace

PD_Config* PD_ConfigCreate() {
  return guard([] { return new PD_Config; });
}
void PD_ConfigDestroy(PD_Config* config) { delete config; }

void PD_ConfigSetModel(PD_Config* config, const char* prog_file, const char* params_file) {
  with(config, [&](Config& self) { self.SetModel(text(prog_file), text(params_file)); });
}
void PD_ConfigSetModelDir(PD_Config* config, const char* model_dir) {
  with(config, [&](Config& self) { self.SetModel(text(model_dir)); });
}
void PD_ConfigSetProgFile(PD_Config* config, const char* path) { call<&Config::SetProgFile>(config, path); }
void PD_ConfigSetParamsFile(PD_Config* config, const char* path) {
  call<&Config::SetParamsFile>(config, path);
}
void PD_ConfigSetModelBuffer(PD_Config* config, const char* prog, size_t prog_size, const char* params,
                             size_t params_size) {
  with(config, [&](Config& self) { self.SetModelBuffer(prog, prog_size, params, params_size); });
}
const char* PD_ConfigGetModelDir(PD_Config* config) {
  return with(config, [&](Config& self) { return self.model_dir().c_str(); });
}
const char* PD_ConfigGetProgFile(PD_Config* config) {
  return with(config, [&](Config& self) { return self.prog_file().c_str(); });
}
const char* PD_ConfigGetParamsFile(PD_Config* config) {
  return with(config, [&](Config& self) { return self.params_file().c_str(); });
}
PD_Bool PD_ConfigModelFromMemory(PD_Config* config) { return ask<&Config::model_from_memory>(config); }

void PD_ConfigSetCpuMathLibraryNumThreads(PD_Config* config, int32_t threads) {
  call<&Config::SetCpuMathLibraryNumThreads>(config, threads);
}
int32_t PD_ConfigGetCpuMathLibraryNumThreads(PD_Config* config) {
  return call<&Config::cpu_math_library_num_threads>(config);
}
void PD_ConfigSwitchIrOptim(PD_Config* config, PD_Bool on) { call<&Config::SwitchIrOptim>(config, on); }
PD_Bool PD_ConfigIrOptim(PD_Config* config) { return ask<&Config::ir_optim>(config); }
void PD_ConfigEnableProfile(PD_Config* config) { call<&Config::EnableProfile>(config); }
PD_Bool PD_ConfigProfileEnabled(PD_Config* config) { return ask<&Config::profile_enabled>(config); }
PD_Cstr* PD_ConfigSummary(PD_Config* config) {
  return with(config, [&](Config& self) { return new_cstr(self.Summary()); });
}

void PD_ConfigSetOutputNames(PD_Config* config, size_t count, const char** names) {
  with(config, [&](Config& self) { self.SetOutputNames(texts<NameList>(count, names)); });
}

void PD_ConfigSetMemoryLimit(PD_Config* config, int64_t bytes) {
  call<&Config::SetMemoryLimit>(config, bytes);
}
void PD_ConfigSetTimeLimit(PD_Config* config, double seconds) {
  call<&Config::SetTimeLimit>(config, seconds);
}

void PD_ConfigEnableMemoryOptim(PD_Config* config, PD_Bool on) {
  call<&Config::EnableMemoryOptim>(config, on);
}
PD_Bool PD_ConfigMemoryOptimEnabled(PD_Config* config) { return ask<&Config::enable_memory_optim>(config); }
void PD_ConfigDisableFCPadding(PD_Config* config) { call<&Config::DisableFCPadding>(config); }
PD_Bool PD_ConfigUseFcPadding(PD_Config* config) { return ask<&Config::use_fc_padding>(config); }
void PD_ConfigDisableGlogInfo(PD_Config* config) { call<&Config::DisableGlogInfo>(config); }
PD_Bool PD_ConfigGlogInfoDisabled(PD_Config* config) { return ask<&Config::glog_info_disabled>(config); }
void PD_ConfigSwitchIrDebug(PD_Config* config, PD_Bool on) {
  with(config, [&](Config& self) { self.SwitchIrDebug(on); });
}
void PD_ConfigEnableNewIR(PD_Config* config, PD_Bool on) { call<&Config::EnableNewIR>(config, on); }
PD_Bool PD_ConfigNewIREnabled(PD_Config* config) { return ask<&Config::new_ir_enabled>(config); }
void PD_ConfigEnableNewExecutor(PD_Config* config, PD_Bool on) {
  call<&Config::EnableNewExecutor>(config, on);
}
PD_Bool PD_ConfigNewExecutorEnabled(PD_Config* config) { return ask<&Config::new_executor_enabled>(config); }
void PD_ConfigUseOptimizedModel(PD_Config* config, PD_Bool on) {
  call<&Config::UseOptimizedModel>(config, on);
}
void PD_ConfigSetOptimCacheDir(PD_Config* config, const char* folder) {
  call<&Config::SetOptimCacheDir>(config, folder);
}
void PD_ConfigDeletePass(PD_Config* config, const char* name) { call<&Config::DeletePass>(config, name); }
void PD_ConfigAppendPass(PD_Config* config, const char* name) {
  with(config, [&](Config& self) { self.pass_builder()->AppendPass(text(name)); });
}
void PD_ConfigInsertPass(PD_Config* config, size_t index, const char* name) {
  with(config, [&](Config& self) { self.pass_builder()->InsertPass(index, text(name)); });
}
PD_OneDimArrayCstr* PD_ConfigAllPasses(PD_Config* config) {
  return with(config, [&](Config& self) { return new_texts(self.pass_builder()->AllPasses()); });
}
void PD_ConfigEnableONNXRuntime(PD_Config* config) { call<&Config::EnableONNXRuntime>(config); }
void PD_ConfigDisableONNXRuntime(PD_Config* config) { call<&Config::DisableONNXRuntime>(config); }
PD_Bool PD_ConfigONNXRuntimeEnabled(PD_Config* config) { return ask<&Config::use_onnxruntime>(config); }
void PD_ConfigEnableORTOptimization(PD_Config* config) { call<&Config::EnableORTOptimization>(config); }
void PD_ConfigEnableLiteEngine(PD_Config* config, PD_PrecisionType precision, PD_Bool zero_copy,
                               size_t pass_count, const char** passes, size_t op_count, const char** ops) {
  with(config, [&](Config& self) {
    self.EnableLiteEngine(static_cast<Precision>(precision), zero_copy != 0,
                          texts<NameList>(pass_count, passes), texts<NameList>(op_count, ops));
  });
}
PD_Bool PD_ConfigLiteEngineEnabled(PD_Config* config) { return ask<&Config::lite_engine_enabled>(config); }
void PD_ConfigSetInvalid(PD_Config* config) { call<&Config::SetInValid>(config); }
PD_Bool PD_ConfigIsValid(PD_Config* config) { return ask<&Config::is_valid>(config); }

void PD_ConfigEnableMKLDNN(PD_Config* config) { call<&Config::EnableMKLDNN>(config); }
void PD_ConfigDisableMKLDNN(PD_Config* config) { call<&Config::DisableMKLDNN>(config); }
PD_Bool PD_ConfigMkldnnEnabled(PD_Config* config) { return ask<&Config::mkldnn_enabled>(config); }
void PD_ConfigSetMkldnnCacheCapacity(PD_Config* config, int32_t capacity) {
  call<&Config::SetMkldnnCacheCapacity>(config, capacity);
}
void PD_ConfigSetMkldnnOp(PD_Config* config, size_t count, const char** ops) {
  with(config, [&](Config& self) { self.SetMKLDNNOp(texts<NameSet>(count, ops)); });
}
void PD_ConfigEnableMkldnnBfloat16(PD_Config* config) { call<&Config::EnableMkldnnBfloat16>(config); }
PD_Bool PD_ConfigMkldnnBfloat16Enabled(PD_Config* config) {
  return ask<&Config::mkldnn_bfloat16_enabled>(config);
}
void PD_ConfigSetBfloat16Op(PD_Config* config, size_t count, const char** ops) {
  with(config, [&](Config& self) { self.SetBfloat16Op(texts<NameSet>(count, ops)); });
}
void PD_ConfigEnableMkldnnInt8(PD_Config* config) {
  with(config, [&](Config& self) { self.EnableMkldnnInt8(); });
}
PD_Bool PD_ConfigMkldnnInt8Enabled(PD_Config* config) { return ask<&Config::mkldnn_int8_enabled>(config); }
void PD_ConfigEnableMkldnnQuantizer(PD_Config* config) { call<&Config::EnableMkldnnQuantizer>(config); }
PD_Bool PD_ConfigMkldnnQuantizerEnabled(PD_Config* config) {
  return ask<&Config::mkldnn_quantizer_enabled>(config);
}

void PD_ConfigEnableUseGpu(PD_Config* config, uint64_t memory_pool_mb, int32_t device_id,
                           PD_PrecisionType precision) {
  with(config, [&](Config& self) {
    self.EnableUseGpu(memory_pool_mb, device_id, static_cast<Precision>(precision));
  });
}
void PD_ConfigDisableGpu(PD_Config* config) { call<&Config::DisableGpu>(config); }
PD_Bool PD_ConfigUseGpu(PD_Config* config) { return ask<&Config::use_gpu>(config); }
int32_t PD_ConfigGpuDeviceId(PD_Config* config) { return call<&Config::gpu_device_id>(config); }
int32_t PD_ConfigMemoryPoolInitSizeMb(PD_Config* config) {
  return call<&Config::memory_pool_init_size_mb>(config);
}
float PD_ConfigFractionOfGpuMemoryForPool(PD_Config* config) {
  return call<&Config::fraction_of_gpu_memory_for_pool>(config);
}
void PD_ConfigEnableCudnn(PD_Config* config) { call<&Config::EnableCUDNN>(config); }
PD_Bool PD_ConfigCudnnEnabled(PD_Config* config) { return ask<&Config::cudnn_enabled>(config); }
void PD_ConfigEnableGpuMultiStream(PD_Config* config) { call<&Config::EnableGpuMultiStream>(config); }
PD_Bool PD_ConfigThreadLocalStreamEnabled(PD_Config* config) {
  return ask<&Config::thread_local_stream_enabled>(config);
}
void PD_ConfigSetExecStream(PD_Config* config, void* stream) { call<&Config::SetExecStream>(config, stream); }

void PD_ConfigEnableTensorRtEngine(PD_Config* config, int64_t workspace_size, int32_t max_batch_size,
                                   int32_t min_subgraph_size, PD_PrecisionType precision, PD_Bool use_static,
                                   PD_Bool use_calib_mode) {
  with(config, [&](Config& self) {
    self.EnableTensorRtEngine(workspace_size, max_batch_size, min_subgraph_size,
                              static_cast<Precision>(precision), use_static != 0, use_calib_mode != 0);
  });
}
PD_Bool PD_ConfigTensorRtEngineEnabled(PD_Config* config) {
  return ask<&Config::tensorrt_engine_enabled>(config);
}
void PD_ConfigSetTrtDynamicShapeInfo(PD_Config* config, size_t count, const char** names, size_t* ranks,
                                     int32_t** min_shapes, int32_t** max_shapes, int32_t** optim_shapes,
                                     PD_Bool disable_plugin_fp16) {
  with(config, [&](Config& self) {
    const auto inputs = texts<NameList>(count, names);
    self.SetTRTDynamicShapeInfo(named_shapes(inputs, ranks, min_shapes),
                                named_shapes(inputs, ranks, max_shapes),
                                named_shapes(inputs, ranks, optim_shapes), disable_plugin_fp16 != 0);
  });
}
PD_Bool PD_ConfigTensorRtDynamicShapeEnabled(PD_Config* config) {
  return ask<&Config::tensorrt_dynamic_shape_enabled>(config);
}
void PD_ConfigEnableTunedTensorRtDynamicShape(PD_Config* config, const char* path, PD_Bool build_at_runtime) {
  call<&Config::EnableTunedTensorRtDynamicShape>(config, path, build_at_runtime);
}
PD_Bool PD_ConfigTunedTensorRtDynamicShape(PD_Config* config) {
  return ask<&Config::tuned_tensorrt_dynamic_shape>(config);
}
PD_Bool PD_ConfigTrtAllowBuildAtRuntime(PD_Config* config) {
  return ask<&Config::trt_allow_build_at_runtime>(config);
}
void PD_ConfigCollectShapeRangeInfo(PD_Config* config, const char* path) {
  call<&Config::CollectShapeRangeInfo>(config, path);
}
const char* PD_ConfigShapeRangeInfoPath(PD_Config* config) {
  return with(config, [&](Config& self) { return self.shape_range_info_path().c_str(); });
}
PD_Bool PD_ConfigShapeRangeInfoCollected(PD_Config* config) {
  return ask<&Config::shape_range_info_collected>(config);
}
void PD_ConfigDisableTensorRtOPs(PD_Config* config, size_t count, const char** ops) {
  with(config, [&](Config& self) { self.Exp_DisableTensorRtOPs(texts<NameList>(count, ops)); });
}
void PD_ConfigEnableVarseqlen(PD_Config* config) { call<&Config::EnableVarseqlen>(config); }
PD_Bool PD_ConfigTensorRtOssEnabled(PD_Config* config) {
  return ask<&Config::tensorrt_varseqlen_enabled>(config);
}
void PD_ConfigEnableTensorRtDla(PD_Config* config, int32_t core) {
  call<&Config::EnableTensorRtDLA>(config, core);
}
PD_Bool PD_ConfigTensorRtDlaEnabled(PD_Config* config) { return ask<&Config::tensorrt_dla_enabled>(config); }

void PD_ConfigEnableXpu(PD_Config* config, int32_t l3_size, PD_Bool locked, PD_Bool autotune,
                        const char* autotune_file, const char* precision, PD_Bool adaptive_seqlen,
                        PD_Bool multi_stream) {
  call<&Config::EnableXpu>(config, l3_size, locked, autotune, autotune_file, precision, adaptive_seqlen,
                           multi_stream);
}
PD_Bool PD_ConfigUseXpu(PD_Config* config) { return ask<&Config::use_xpu>(config); }
int32_t PD_ConfigXpuDeviceId(PD_Config* config) { return call<&Config::xpu_device_id>(config); }
void PD_ConfigEnableCustomDevice(PD_Config* config, char* device_type, int32_t device_id,
                                 PD_PrecisionType precision) {
  with(config, [&](Config& self) {
    self.EnableCustomDevice(text(device_type), device_id, static_cast<Precision>(precision));
  });
}
PD_Bool PD_ConfigUseCustomDevice(PD_Config* config) { return ask<&Config::use_custom_device>(config); }
int32_t PD_ConfigCustomDeviceId(PD_Config* config) { return call<&Config::custom_device_id>(config); }

char* PD_ConfigCustomDeviceType(PD_Config* config) {
  return with(config, [&](Config& self) { return strdup(self.custom_device_type().c_str()); });
}
