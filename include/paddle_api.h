// The API of 2018: tensors as values, PaddlePredictor, and the configs that are plain structs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "paddle_infer_declare.h"
#include "paddle_tensor.h"

namespace oarlock {
class ValuePredictor;
}  // namespace oarlock

namespace paddle {

using PaddleDType = paddle_infer::DataType;
using PaddlePlace = paddle_infer::PlaceType;
using PaddleDataLayout = paddle_infer::DataLayout;
using paddle_infer::FLOAT32;
using paddle_infer::INT32;
using paddle_infer::INT64;
using paddle_infer::UINT8;

inline int PaddleDtypeSize(PaddleDType dtype) { return paddle_infer::GetNumBytesOfDataType(dtype); }

// Bytes that are either owned or borrowed. A copy of an owning buffer has its own bytes; a copy of a
// borrowing one borrows the same.
class PD_INFER_DECL PaddleBuf {
 public:
  PaddleBuf() = default;

  // Owns `length` uninitialised bytes.
  explicit PaddleBuf(size_t length);

  // Borrows.
  PaddleBuf(void* data, size_t length);

  PaddleBuf(const PaddleBuf& other);
  PaddleBuf(PaddleBuf&& other) noexcept;
  PaddleBuf& operator=(const PaddleBuf& other);
  PaddleBuf& operator=(PaddleBuf&& other) noexcept;
  ~PaddleBuf() = default;

  // Only grows, and may lose the contents when it does. Throws if borrowed memory is too small.
  void Resize(size_t length);

  // Frees what is owned, and borrows.
  void Reset(void* data, size_t length);

  bool empty() const { return length_ == 0; }
  void* data() const { return data_; }
  size_t length() const { return length_; }

 private:
  friend class oarlock::ValuePredictor;

  // Keeps the memory, whatever the length.
  void SetLength(size_t length);

  std::shared_ptr<void> owned_;
  void* data_ = nullptr;
  size_t length_ = 0;
  size_t capacity_ = 0;
};

// Has no constructor and no initialisers, so that {.name = ...} compiles from C++11 to C++20.
struct PaddleTensor {
  std::string name;
  std::vector<int> shape;
  PaddleBuf data;  // Dense and row-major. An input's may be longer than its shape needs.
  PaddleDType dtype;
  std::vector<std::vector<size_t>> lod;  // Offsets: {{0, 3, 5}} is two sequences, of 3 and 2 rows.
};

// The handle under the names of Paddle 1.x.
class PD_INFER_DECL ZeroCopyTensor : public paddle_infer::Tensor {
 public:
  using Tensor::Tensor;

  template <typename T>
  void copy_from_cpu(const T* data) {
    CopyFromCpu(data);
  }

  template <typename T>
  void copy_to_cpu(T* data) const {
    CopyToCpu(data);
  }
};

// Calls from several threads take turns. To run side by side, give each thread a Clone().
class PD_INFER_DECL PaddlePredictor {
 public:
  struct Config {
    std::string model_dir;
  };

  PaddlePredictor() = default;
  PaddlePredictor(const PaddlePredictor&) = delete;
  PaddlePredictor& operator=(const PaddlePredictor&) = delete;
  virtual ~PaddlePredictor() = default;

  // Reuses the memory in `output_data`. A wrong number of inputs or an unknown dtype is logged and gives
  // false; any other failure throws.
  virtual bool Run(const std::vector<PaddleTensor>& inputs, std::vector<PaddleTensor>* output_data,
                   int batch_size = -1) = 0;

  // Shares the weights. Any thread may call it at any time, and the clone may outlive its parent.
  virtual std::unique_ptr<PaddlePredictor> Clone() = 0;
  std::unique_ptr<PaddlePredictor> Clone(void* /*stream*/) { return Clone(); }

  // These have bodies so that a program's own subclass needs only Run and Clone.
  virtual std::vector<std::string> GetInputNames() { return {}; }
  virtual std::vector<std::string> GetOutputNames() { return {}; }
  virtual std::map<std::string, std::vector<int64_t>> GetInputTensorShape() { return {}; }
  virtual std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() { return {}; }
  virtual std::map<std::string, PaddleDType> GetInputTypes() { return {}; }
  virtual std::map<std::string, PaddleDType> GetOutputTypes() { return {}; }
  virtual std::unique_ptr<ZeroCopyTensor> GetInputTensor(const std::string& /*name*/) { return nullptr; }
  virtual std::unique_ptr<ZeroCopyTensor> GetOutputTensor(const std::string& /*name*/) { return nullptr; }
  virtual bool ZeroCopyRun() { return false; }
  virtual void ClearIntermediateTensor() {}
  virtual uint64_t TryShrinkMemory() { return 0; }
  virtual std::string GetSerializedProgram() const { return {}; }

  // Oarlock's own. Any thread may call it: the run in progress fails, and false says that there is none.
  virtual bool Cancel() { return false; }
};

// The model is `model_dir` if that is set, and otherwise `prog_file` with `param_file`.
struct NativeConfig : PaddlePredictor::Config {
  bool use_gpu = false;
  int device = 0;
  float fraction_of_gpu_memory = -1.f;
  std::string prog_file;
  std::string param_file;

  // Matches inputs by PaddleTensor::name, not by position.
  bool specify_input_name = false;

  // Oarlock's own: any variables of the model, to be computed instead of its outputs.
  std::vector<std::string> output_names;

  void SetCpuMathLibraryNumThreads(int threads) { threads_ = threads; }
  int cpu_math_library_num_threads() const { return threads_; }

 private:
  int threads_ = 1;
};

struct TensorRTConfig : NativeConfig {
  int min_subgraph_size = 1;
  int max_batch_size = 1;
  int workspace_size = 1 << 30;
};

// The model is `model_buf_p` if that is set, and otherwise `model_file`. Any batch size runs, so the other
// fields set no limits.
struct AnakinConfig : PaddlePredictor::Config {
  enum TargetType { NVGPU = 0, X86, MLU, BM };

  int device = 0;
  std::string model_file;
  int max_batch_size = -1;
  TargetType target_type = X86;

  int device_id = 0;
  std::map<std::string, std::vector<int>> init_inputs_shape;
  int init_batch_size = -1;
  bool re_allocable = true;
  int max_stream = 4;
  int data_stream_id = 0;
  int compute_stream_id = 0;
  char* model_buf_p = nullptr;
  size_t model_buf_len = 0;
};

namespace contrib {

using paddle::AnakinConfig;

struct MixedRTConfig : TensorRTConfig {
  int minimum_subgraph_size = 3;
  std::string precision_mode = "FP32";
};

// As in Paddle 1.0 to 1.2.
struct AnalysisConfig : NativeConfig {
  enum class IrPassMode { kSystem, kInclude, kExclude };

  explicit AnalysisConfig(bool gpu = false) { use_gpu = gpu; }

  bool enable_ir_optim = true;
  IrPassMode ir_mode = IrPassMode::kExclude;
  std::vector<std::string> ir_passes;
  bool _use_mkldnn = false;
  bool use_feed_fetch_ops = true;
};

}  // namespace contrib

struct AnalysisConfig;

enum class PaddleEngineKind { kNative = 0, kAnakin, kAutoMixedTensorRT, kAnalysis, kONNXRuntime };

// Three lines. The first gives the version of Paddle that Oarlock stands in for, the second Oarlock's own.
PD_INFER_DECL std::string get_version();

}  // namespace paddle

namespace oarlock {

PD_INFER_DECL std::unique_ptr<paddle::PaddlePredictor> create_predictor(const paddle::NativeConfig& config);
PD_INFER_DECL std::unique_ptr<paddle::PaddlePredictor> create_predictor(const paddle::TensorRTConfig& config);
PD_INFER_DECL std::unique_ptr<paddle::PaddlePredictor> create_predictor(
    const paddle::contrib::MixedRTConfig& config);
PD_INFER_DECL std::unique_ptr<paddle::PaddlePredictor> create_predictor(const paddle::AnakinConfig& config);
PD_INFER_DECL std::unique_ptr<paddle::PaddlePredictor> create_predictor(const paddle::AnalysisConfig& config);
PD_INFER_DECL std::unique_ptr<paddle::PaddlePredictor> create_predictor(
    const paddle::contrib::AnalysisConfig& config);

}  // namespace oarlock

namespace paddle {

// The config's type chooses the engine. A NativeConfig that names no model is logged and gives null; a model
// that cannot be loaded throws.
template <typename ConfigT, PaddleEngineKind engine = PaddleEngineKind::kNative>
std::unique_ptr<PaddlePredictor> CreatePaddlePredictor(const ConfigT& config) {
  return oarlock::create_predictor(config);
}

}  // namespace paddle
