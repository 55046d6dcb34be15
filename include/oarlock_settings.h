// What a config remembers. Programs reach it through the methods of paddle::AnalysisConfig.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "paddle_pass_builder.h"

namespace paddle {

struct XpuConfig {
  int device_id = 0;
  size_t l3_size = 0;
  void* l3_ptr = nullptr;
  size_t l3_autotune_size = 0;
  void* context = nullptr;
  void* stream = nullptr;
  int conv_autotune_level = 0;
  std::string conv_autotune_file;
  bool conv_autotune_file_writeback = false;
  int fc_autotune_level = 0;
  std::string fc_autotune_file;
  bool fc_autotune_file_writeback = false;
  int gemm_compute_precision = 1;
  int transformer_softmax_optimize_level = 0;
  bool transformer_encoder_adaptive_seqlen = true;
};

}  // namespace paddle

namespace oarlock {

enum class Precision { kFloat32 = 0, kInt8, kHalf, kBf16 };

using NameList = std::vector<std::string>;
using NameSet = std::unordered_set<std::string>;
using NamedShapes = std::map<std::string, std::vector<int>>;

struct Settings {
  std::string model_dir, prog_file, params_file;
  std::shared_ptr<const std::string> prog_buffer, params_buffer;
  NameList output_names;
  int threads = 1;
  bool ir_optim = true;
  bool reference_interpreter = false;
  bool profile = false;
  bool specify_input_name = false;
  int64_t memory_limit = 0;
  double time_limit = 0;

  // Choices between Paddle's own code paths.
  struct Tuning {
    bool memory_optim = false;
    bool feed_fetch_ops = true;
    bool fc_padding = true;
    bool glog_info = true;
    bool ir_debug = false;
    bool new_ir = false;
    bool new_executor = false;
    bool cinn = false;
    int optimization_level = 2;
    bool save_optim_model = false;
    bool use_optimized_model = false;
    std::string optim_cache_dir;
    NameList custom_passes;
    bool onnxruntime = false;
    bool ort_optimization = false;
    bool openvino = false;
    bool anakin = false;
    bool lite = false;
    bool valid = true;
  } tuning;

  paddle::PassStrategy passes;

  struct OneDnn {
    bool enabled = true;
    int cache_capacity = 10;
    bool bfloat16 = false;
    bool int8 = false;
    bool fc_passes = true;
    NameSet ops, bfloat16_ops, int8_ops;
  } onednn;

  struct Gpu {
    bool requested = false;
    int device_id = 0;
    uint64_t memory_pool_mb = 100;
    Precision precision = Precision::kFloat32;
    bool cudnn = false;
    bool cutlass = false;
    bool multi_stream = false;
    bool low_precision_io = false;
    NameSet float32_ops, mixed_precision_ops;
    void* stream = nullptr;
  } gpu;

  struct TensorRt {
    bool requested = false;
    int64_t workspace_size = 1 << 30;
    int max_batch_size = 1;
    int min_subgraph_size = 3;
    Precision precision = Precision::kFloat32;
    bool use_static = false;
    bool use_calib_mode = true;
    bool use_cuda_graph = false;
    NamedShapes min_shapes, max_shapes, optim_shapes;
    std::string shape_range_path;
    bool collect_shape_ranges = false;
    bool tuned_shapes = false;
    bool build_at_runtime = false;
    NameList disabled_ops, disabled_variables, marked_outputs;
    NameList float16_groups, int8_groups, bfloat16_groups;  // Each by the name of a weight.
    bool forbid_dynamic_ops = false;
    bool memory_sharing = true;
    bool varseqlen = false;
    int dla_core = -1;
    bool inspector = false;
    bool explicit_quantization = false;
    int optimization_level = 3;
  } tensorrt;

  // "xpu", "ipu", or the name of a custom device.
  std::string other_device;
  int other_device_id = 0;
  paddle::XpuConfig xpu;
};

}  // namespace oarlock
