// The config of Paddle 1.3 and later, also known as paddle_infer::Config. docs/config.md says what each
// setting does in Oarlock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "oarlock_settings.h"
#include "paddle_api.h"
#include "paddle_infer_declare.h"
#include "paddle_pass_builder.h"

namespace paddle {

struct PD_INFER_DECL AnalysisConfig {
  using Precision = oarlock::Precision;

  AnalysisConfig() = default;
  explicit AnalysisConfig(const std::string& model) { SetModel(model); }
  AnalysisConfig(const std::string& prog_file, const std::string& params_file) {
    SetModel(prog_file, params_file);
  }

  // The model.

  // A folder, a prefix or a program file.
  void SetModel(const std::string& model);

  // Two files, or a folder and a prefix. An empty `params_file` has the weights found.
  void SetModel(const std::string& prog_file, const std::string& params_file);

  // Copies both.
  void SetModelBuffer(const char* prog, size_t prog_size, const char* params, size_t params_size);

  void SetProgFile(const std::string& path) { settings_.prog_file = path; }
  void SetParamsFile(const std::string& path) { settings_.params_file = path; }
  const std::string& model_dir() const { return settings_.model_dir; }
  const std::string& prog_file() const { return settings_.prog_file; }
  const std::string& params_file() const { return settings_.params_file; }
  bool model_from_memory() const { return settings_.prog_buffer != nullptr; }

  // How it runs.

  void SetCpuMathLibraryNumThreads(int threads) { settings_.threads = threads; }
  int cpu_math_library_num_threads() const { return settings_.threads; }
  void SwitchIrOptim(int on = true) { settings_.ir_optim = on != 0; }
  bool ir_optim() const { return settings_.ir_optim; }
  void SwitchSpecifyInputNames(bool on = true) { settings_.specify_input_name = on; }
  bool specify_input_name() const { return settings_.specify_input_name; }
  void EnableProfile() { settings_.profile = true; }
  bool profile_enabled() const { return settings_.profile; }

  // Oarlock's own.

  // Any variables of the model, to be computed instead of its outputs. Only what they need is run.
  void SetOutputNames(std::vector<std::string> names) { settings_.output_names = std::move(names); }
  const std::vector<std::string>& output_names() const { return settings_.output_names; }

  // Runs plain loops in place of the tuned kernels: slow, and a second opinion on a doubtful result.
  void UseReferenceInterpreter(bool on = true) { settings_.reference_interpreter = on; }
  bool reference_interpreter_used() const { return settings_.reference_interpreter; }

  // A run fails if it needs more memory than this beside the weights and inputs, or more time. 0 is no limit.
  void SetMemoryLimit(int64_t bytes) { settings_.memory_limit = bytes; }
  int64_t memory_limit() const { return settings_.memory_limit; }
  void SetTimeLimit(double seconds) { settings_.time_limit = seconds; }
  double time_limit() const { return settings_.time_limit; }

  oarlock::Settings& settings() const { return settings_; }

  // A table of every setting.
  std::string Summary() const;
  NativeConfig ToNativeConfig() const;

  // Choices between Paddle's own code paths. All but SetOptimCacheDir are only remembered.

  void EnableMemoryOptim(bool on = true) { settings_.tuning.memory_optim = on; }
  bool enable_memory_optim() const { return settings_.tuning.memory_optim; }
  void SwitchUseFeedFetchOps(int on = true) { settings_.tuning.feed_fetch_ops = on != 0; }
  bool use_feed_fetch_ops_enabled() const { return settings_.tuning.feed_fetch_ops; }
  void DisableFCPadding() { settings_.tuning.fc_padding = false; }
  bool use_fc_padding() const { return settings_.tuning.fc_padding; }
  void DisableGlogInfo() { settings_.tuning.glog_info = false; }
  bool glog_info_disabled() const { return !settings_.tuning.glog_info; }
  void SwitchIrDebug(int on = true, const oarlock::NameList& /*passes*/ = {}) {
    settings_.tuning.ir_debug = on != 0;
  }
  void EnableNewIR(bool on = true) { settings_.tuning.new_ir = on; }
  bool new_ir_enabled() const { return settings_.tuning.new_ir; }
  void EnableNewExecutor(bool on = true) { settings_.tuning.new_executor = on; }
  bool new_executor_enabled() const { return settings_.tuning.new_executor; }
  void EnableCINN() { settings_.tuning.cinn = true; }
  bool cinn_enabled() const { return settings_.tuning.cinn; }
  void SetOptimizationLevel(int level) { settings_.tuning.optimization_level = level; }
  void EnableSaveOptimModel(bool on) { settings_.tuning.save_optim_model = on; }
  void UseOptimizedModel(bool on = true) { settings_.tuning.use_optimized_model = on; }
  void SetOptimCacheDir(const std::string& folder) { settings_.tuning.optim_cache_dir = folder; }
  void EnableCustomPasses(const oarlock::NameList& passes, bool /*only*/ = false) {
    settings_.tuning.custom_passes = passes;
  }
  void DeletePass(const std::string& name) { settings_.passes.DeletePass(name); }
  PassStrategy* pass_builder() const { return &settings_.passes; }
  void EnableONNXRuntime() { settings_.tuning.onnxruntime = true; }
  void DisableONNXRuntime() { settings_.tuning.onnxruntime = false; }
  bool use_onnxruntime() const { return settings_.tuning.onnxruntime; }
  void EnableORTOptimization() { settings_.tuning.ort_optimization = true; }
  bool ort_optimization_enabled() const { return settings_.tuning.ort_optimization; }
  void EnableOpenVINOEngine(Precision /*precision*/ = Precision::kFloat32) {
    settings_.tuning.openvino = true;
  }
  bool openvino_engine_enabled() const { return settings_.tuning.openvino; }
  void EnableAnakinEngine(int /*max_batch_size*/ = 1, const oarlock::NamedShapes& /*max_input_shape*/ = {},
                          int /*min_subgraph_size*/ = 6, Precision /*precision*/ = Precision::kFloat32,
                          const oarlock::NameList& /*passes_filter*/ = {},
                          const oarlock::NameList& /*ops_filter*/ = {}) {
    settings_.tuning.anakin = true;
  }
  bool anakin_engine_enabled() const { return settings_.tuning.anakin; }
  void EnableLiteEngine(Precision /*precision*/ = Precision::kFloat32, bool /*zero_copy*/ = false,
                        const oarlock::NameList& /*passes_filter*/ = {},
                        const oarlock::NameList& /*ops_filter*/ = {}) {
    settings_.tuning.lite = true;
  }
  bool lite_engine_enabled() const { return settings_.tuning.lite; }
  void SetInValid() const { settings_.tuning.valid = false; }
  bool is_valid() const { return settings_.tuning.valid; }

  // oneDNN, under both of its names. All but the switch to bfloat16 are only remembered.

  void EnableONEDNN() { settings_.onednn.enabled = true; }
  void DisableONEDNN() { settings_.onednn.enabled = false; }
  bool onednn_enabled() const { return settings_.onednn.enabled; }
  void SetOnednnCacheCapacity(int capacity) { settings_.onednn.cache_capacity = capacity; }
  void SetONEDNNOp(const oarlock::NameSet& ops) { settings_.onednn.ops = ops; }
  void EnableOnednnBfloat16() { settings_.onednn.bfloat16 = true; }
  bool onednn_bfloat16_enabled() const { return settings_.onednn.bfloat16; }
  void SetBfloat16Op(const oarlock::NameSet& ops) { settings_.onednn.bfloat16_ops = ops; }
  void EnableOnednnInt8(const oarlock::NameSet& ops = {}) {
    settings_.onednn.int8 = true;
    settings_.onednn.int8_ops = ops;
  }
  bool onednn_int8_enabled() const { return settings_.onednn.int8; }
  void DisableOnednnFcPasses() { settings_.onednn.fc_passes = false; }
  bool onednn_fc_passes_disabled() const { return !settings_.onednn.fc_passes; }

  void EnableMKLDNN() { EnableONEDNN(); }
  void DisableMKLDNN() { DisableONEDNN(); }
  bool mkldnn_enabled() const { return onednn_enabled(); }
  void SetMkldnnCacheCapacity(int capacity) { SetOnednnCacheCapacity(capacity); }
  void SetMKLDNNOp(const oarlock::NameSet& ops) { SetONEDNNOp(ops); }
  void EnableMkldnnBfloat16() { EnableOnednnBfloat16(); }
  bool mkldnn_bfloat16_enabled() const { return onednn_bfloat16_enabled(); }
  void EnableMkldnnInt8(const oarlock::NameSet& ops = {}) { EnableOnednnInt8(ops); }
  bool mkldnn_int8_enabled() const { return onednn_int8_enabled(); }
  void EnableMkldnnQuantizer() { EnableOnednnInt8(); }
  bool mkldnn_quantizer_enabled() const { return onednn_int8_enabled(); }
  void DisableMkldnnFcPasses() { DisableOnednnFcPasses(); }
  bool mkldnn_fc_passes_disabled() const { return onednn_fc_passes_disabled(); }

  // The GPU. Asking for a device that is absent logs one line, and the model runs on the CPU.

  void EnableUseGpu(uint64_t memory_pool_init_size_mb, int device_id = 0,
                    Precision precision = Precision::kFloat32);
  void DisableGpu() { settings_.gpu.requested = false; }
  bool use_gpu() const;
  int gpu_device_id() const { return settings_.gpu.device_id; }
  int memory_pool_init_size_mb() const { return static_cast<int>(settings_.gpu.memory_pool_mb); }
  float fraction_of_gpu_memory_for_pool() const { return 0.f; }
  void EnableCUDNN() { settings_.gpu.cudnn = true; }
  bool cudnn_enabled() const { return settings_.gpu.cudnn; }
  void Exp_EnableUseCutlass() { settings_.gpu.cutlass = true; }
  void EnableGpuMultiStream() { settings_.gpu.multi_stream = true; }
  bool thread_local_stream_enabled() const { return settings_.gpu.multi_stream; }
  void SetExecStream(void* stream) { settings_.gpu.stream = stream; }
  void* GetExecStream() const { return settings_.gpu.stream; }
  bool external_stream_enabled() const { return settings_.gpu.stream != nullptr; }
  void EnableLowPrecisionIO(bool on = true) { settings_.gpu.low_precision_io = on; }
  void Exp_DisableMixedPrecisionOps(const oarlock::NameSet& ops) { settings_.gpu.float32_ops = ops; }
  void Exp_EnableMixedPrecisionOps(const oarlock::NameSet& ops) { settings_.gpu.mixed_precision_ops = ops; }

  // TensorRT, which needs the GPU.

  void EnableTensorRtEngine(int64_t workspace_size = 1 << 30, int max_batch_size = 1,
                            int min_subgraph_size = 3, Precision precision = Precision::kFloat32,
                            bool use_static = false, bool use_calib_mode = true, bool use_cuda_graph = false);
  bool tensorrt_engine_enabled() const;
  Precision tensorrt_precision_mode() const { return settings_.tensorrt.precision; }
  void SetTRTDynamicShapeInfo(const oarlock::NamedShapes& min_shapes, const oarlock::NamedShapes& max_shapes,
                              const oarlock::NamedShapes& optim_shapes, bool disable_plugin_fp16 = false);
  bool tensorrt_dynamic_shape_enabled() const { return !settings_.tensorrt.min_shapes.empty(); }
  void CollectShapeRangeInfo(const std::string& path);
  bool shape_range_info_collected() const { return settings_.tensorrt.collect_shape_ranges; }
  const std::string& shape_range_info_path() const { return settings_.tensorrt.shape_range_path; }
  void EnableTunedTensorRtDynamicShape(const std::string& path = "", bool allow_build_at_runtime = true);
  bool tuned_tensorrt_dynamic_shape() const { return settings_.tensorrt.tuned_shapes; }
  bool trt_allow_build_at_runtime() const { return settings_.tensorrt.build_at_runtime; }
  void Exp_DisableTensorRtOPs(const oarlock::NameList& ops);
  void Exp_DisableTensorRtSubgraph(const oarlock::NameList& variables);
  void Exp_SpecifyTensorRTSubgraphPrecision(const oarlock::NameList& float16, const oarlock::NameList& int8,
                                            const oarlock::NameList& bfloat16) {
    settings_.tensorrt.float16_groups = float16;
    settings_.tensorrt.int8_groups = int8;
    settings_.tensorrt.bfloat16_groups = bfloat16;
  }
  void Exp_DisableTensorRTDynamicShapeOPs(bool on) { settings_.tensorrt.forbid_dynamic_ops = on; }
  void MarkTrtEngineOutputs(const oarlock::NameList& names = {}) {
    settings_.tensorrt.marked_outputs = names;
  }
  void EnableTensorRTMemoryOptim(bool sharing = true, int /*sharing_identifier*/ = 0) {
    settings_.tensorrt.memory_sharing = sharing;
  }
  bool trt_engine_memory_sharing() const { return settings_.tensorrt.memory_sharing; }
  void EnableVarseqlen() { settings_.tensorrt.varseqlen = true; }
  void EnableTensorRtOSS() { EnableVarseqlen(); }
  bool tensorrt_varseqlen_enabled() const { return settings_.tensorrt.varseqlen; }
  void EnableTensorRtDLA(int core = 0) { settings_.tensorrt.dla_core = core; }
  bool tensorrt_dla_enabled() const { return settings_.tensorrt.dla_core >= 0; }
  void EnableTensorRtInspector(bool /*serialize*/ = false) { settings_.tensorrt.inspector = true; }
  bool tensorrt_inspector_enabled() const { return settings_.tensorrt.inspector; }
  void EnableTensorRtExplicitQuantization() { settings_.tensorrt.explicit_quantization = true; }
  bool tensorrt_explicit_quantization_enabled() const { return settings_.tensorrt.explicit_quantization; }
  void SetTensorRtOptimizationLevel(int level) { settings_.tensorrt.optimization_level = level; }
  int tensorrt_optimization_level() const { return settings_.tensorrt.optimization_level; }

  // Devices that Oarlock never uses.

  void EnableCustomDevice(const std::string& device_type, int device_id = 0,
                          Precision precision = Precision::kFloat32);
  bool use_custom_device() const { return false; }
  const std::string& custom_device_type() const { return settings_.other_device; }
  int custom_device_id() const { return settings_.other_device_id; }
  void EnableXpu(int l3_size = 0xfffc00, bool l3_locked = false, bool conv_autotune = false,
                 const std::string& conv_autotune_file = "", const std::string& encoder_precision = "int16",
                 bool encoder_adaptive_seqlen = false, bool multi_stream = false);
  bool use_xpu() const { return false; }
  void SetXpuDeviceId(int device_id = 0) { settings_.xpu.device_id = device_id; }
  int xpu_device_id() const { return settings_.xpu.device_id; }
  void SetXpuConfig(const XpuConfig& config) { settings_.xpu = config; }
  XpuConfig xpu_config() const { return settings_.xpu; }
  void EnableNpu(int device_id = 0) { EnableCustomDevice("npu", device_id); }
  bool use_npu() const { return false; }
  void EnableIpu(int /*device_num*/ = 1, int /*micro_batch_size*/ = 1, bool /*pipelining*/ = false,
                 int /*batches_per_step*/ = 1) {
    EnableCustomDevice("ipu");
  }
  bool use_ipu() const { return false; }

 private:
  // Paddle lets a const config change its passes and its validity.
  mutable oarlock::Settings settings_;
};

}  // namespace paddle
