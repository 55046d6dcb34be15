// liboarlock_tensorrt.so. It has been compiled against the headers of TensorRT 10 and 11, and has never run
// on a GPU.
//
// TensorRT's own libraries are loaded by name, so building this needs only their headers.
#include "backends/tensorrt/plugin.h"

#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "backends/gpu/plugin_message.h"

static_assert(NV_TENSORRT_MAJOR >= 10, "Oarlock needs TensorRT 10 or later");

namespace {

using oarlock::gpu::message_of;

namespace trt = nvinfer1;

// Keeps errors for the message of the call that fails. TensorRT also logs from threads of its own.
class Logger final : public trt::ILogger {
 public:
  static Logger& instance() {
    static auto* logger = new Logger;  // It must outlive every object of TensorRT's.
    return *logger;
  }

  void log(Severity severity, const char* message) noexcept override {
    constexpr size_t kMaxLength = 2000;
    if (severity > Severity::kERROR) return;
    const std::lock_guard lock(mutex_);
    if (errors_.size() < kMaxLength) errors_.append("; ").append(message);
  }

  std::string take_errors() {
    const std::lock_guard lock(mutex_);
    return std::exchange(errors_, {});
  }

 private:
  std::mutex mutex_;
  std::string errors_;
};

void require(bool condition, const char* call) {
  if (!condition) throw std::runtime_error(call + (" failed" + Logger::instance().take_errors()));
}

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess)
    throw std::runtime_error(call + (": " + std::string(cudaGetErrorString(status))));
}

template <class T>
std::unique_ptr<T> own(T* object, const char* call) {
  require(object != nullptr, call);
  return std::unique_ptr<T>(object);
}

template <class Function>
Function* find_function(const std::string& file, const char* name) {
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
  return reinterpret_cast<Function*>(function);
}

struct EntryPoints {
  static const EntryPoints& instance() {
    static const EntryPoints entry_points;
    return entry_points;
  }

#define OARLOCK_ENTRY(file, name) find_function<decltype(name)>(file, #name)
  decltype(&cuCtxGetCurrent) get_context = OARLOCK_ENTRY("libcuda.so.1", cuCtxGetCurrent);
  decltype(&cuCtxSetCurrent) set_context = OARLOCK_ENTRY("libcuda.so.1", cuCtxSetCurrent);

  // Each major version is an ABI of its own.
  std::string suffix = ".so." + std::to_string(NV_TENSORRT_MAJOR);
  int32_t (*version)() = OARLOCK_ENTRY("libnvinfer" + suffix, getInferLibVersion);
  void* (*builder)(void*, int32_t) = OARLOCK_ENTRY("libnvinfer" + suffix, createInferBuilder_INTERNAL);
  void* (*runtime)(void*, int32_t) = OARLOCK_ENTRY("libnvinfer" + suffix, createInferRuntime_INTERNAL);
  void* (*parser)(void*, void*, int) = OARLOCK_ENTRY("libnvonnxparser" + suffix, createNvOnnxParser_INTERNAL);
#undef OARLOCK_ENTRY
};

trt::ILogger* logger() { return &Logger::instance(); }

// Leaves the calling thread with the context that it had, or with none. Going back by cudaSetDevice would
// open a context on GPU 0 for a thread that never used it.
class OnDevice {
 public:
  explicit OnDevice(int device) {
    require(EntryPoints::instance().get_context(&previous_) == CUDA_SUCCESS, "cuCtxGetCurrent");
    check(cudaSetDevice(device), "cudaSetDevice");
  }
  ~OnDevice() { EntryPoints::instance().set_context(previous_); }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  CUcontext previous_ = nullptr;
};

trt::Dims to_dims(const int64_t* extents, int32_t rank) {
  require(rank <= trt::Dims::MAX_DIMS, "fitting a shape into nvinfer1::Dims");
  trt::Dims dims{rank, {}};
  std::copy_n(extents, rank, dims.d);
  return dims;
}

const char* identify(int32_t device, const char** identity) {
  return message_of([&] {
    thread_local std::string text;
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, device), "cudaGetDeviceProperties");
    const int32_t version = EntryPoints::instance().version();
    if (version / 100 < NV_TENSORRT_VERSION / 100) {
      throw std::runtime_error("TensorRT " + std::to_string(version) + " is older than the headers, " +
                               std::to_string(NV_TENSORRT_VERSION) + ", that Oarlock was built with");
    }
    text = std::string(gpu.name) + ", sm_" + std::to_string(gpu.major * 10 + gpu.minor) + " x " +
           std::to_string(gpu.multiProcessorCount) + ", TensorRT " + std::to_string(version) + ", CUDA " +
           std::to_string(CUDART_VERSION);
    *identity = text.c_str();
  });
}

class Canceller final : public trt::IProgressMonitor {
 public:
  explicit Canceller(const OarlockBuild& request) : request_(request) {}
  void phaseStart(const char* /*phase*/, const char* /*parent*/, int32_t /*steps*/) noexcept override {}
  void phaseFinish(const char* /*phase*/) noexcept override {}
  bool stepComplete(const char* /*phase*/, int32_t /*step*/) noexcept override {
    return request_.is_cancelled(request_.caller) == 0;
  }

 private:
  const OarlockBuild& request_;
};

bool set_values(trt::IOptimizationProfile& profile, const char* name, trt::OptProfileSelector corner,
                std::span<const int64_t> values) {
  const auto count = static_cast<int32_t>(values.size());
#if NV_TENSORRT_VERSION >= 101100
  return profile.setShapeValuesV2(name, corner, values.data(), count);
#else
  const std::vector<int32_t> narrow(values.begin(), values.end());
  return std::ranges::equal(narrow, values) && profile.setShapeValues(name, corner, narrow.data(), count);
#endif
}

void set_ranges(trt::IOptimizationProfile& profile, const trt::INetworkDefinition& network,
                const OarlockBuild& request) {
  // The parser keeps the model's order of inputs.
  require(std::cmp_equal(network.getNbInputs(), request.input_count), "matching the network's inputs");
  for (int32_t i = 0; i < network.getNbInputs(); ++i) {
    const OarlockInputRange& input = request.inputs[i];
    for (const auto& [corner, values] : {std::pair{trt::OptProfileSelector::kMIN, input.least},
                                         std::pair{trt::OptProfileSelector::kOPT, input.usual},
                                         std::pair{trt::OptProfileSelector::kMAX, input.greatest}}) {
      if (input.holds_extents == 0) {
        require(profile.setDimensions(input.name, corner, to_dims(values, input.count)), "setDimensions");
      } else if (network.getInput(i)->isShapeTensor()) {
        require(set_values(profile, input.name, corner, {values, static_cast<size_t>(input.count)}),
                "setShapeValues");
      }
    }
  }
}

trt::NetworkDefinitionCreationFlags strongly_typed() {
#if NV_TENSORRT_MAJOR == 10
  return 1U << static_cast<uint32_t>(trt::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#else
  return 0;
#endif
}

const char* build(const OarlockBuild* request) {
  return message_of([&] {
    const OnDevice on_device(request->device);
    const EntryPoints& create = EntryPoints::instance();
    Canceller canceller(*request);
    const auto builder =
        own(static_cast<trt::IBuilder*>(create.builder(logger(), NV_TENSORRT_VERSION)), "createInferBuilder");
    const auto network = own(builder->createNetworkV2(strongly_typed()), "createNetworkV2");
    // It holds the weights until the build has ended.
    const auto parser = own(
        static_cast<nvonnxparser::IParser*>(create.parser(network.get(), logger(), NV_ONNX_PARSER_VERSION)),
        "createParser");
    if (!parser->parse(request->onnx, request->onnx_bytes)) {
      for (int i = 0; i < parser->getNbErrors(); ++i)
        logger()->log(trt::ILogger::Severity::kERROR, parser->getError(i)->desc());
      require(false, "parsing the ONNX model");
    }

    const auto config = own(builder->createBuilderConfig(), "createBuilderConfig");
    config->clearFlag(trt::BuilderFlag::kTF32);
    if (request->workspace_bytes > 0)
      config->setMemoryPoolLimit(trt::MemoryPoolType::kWORKSPACE, request->workspace_bytes);
    config->setBuilderOptimizationLevel(request->optimization_level);
    config->setProgressMonitor(&canceller);
    trt::IOptimizationProfile* profile = builder->createOptimizationProfile();  // The builder owns it.
    require(profile != nullptr, "createOptimizationProfile");
    set_ranges(*profile, *network, *request);
    require(config->addOptimizationProfile(profile) >= 0, "addOptimizationProfile");

    const auto plan = own(builder->buildSerializedNetwork(*network, *config), "buildSerializedNetwork");
    request->take_plan(request->caller, plan->data(), plan->size());
  });
}

struct Engine {
  int device;
  std::unique_ptr<trt::IRuntime> runtime;
  std::unique_ptr<trt::ICudaEngine> engine;
};

const char* load_engine(int32_t device, const void* plan, size_t bytes, void** engine) {
  return message_of([&] {
    const OnDevice on_device(device);
    auto runtime =
        own(static_cast<trt::IRuntime*>(EntryPoints::instance().runtime(logger(), NV_TENSORRT_VERSION)),
            "createInferRuntime");
    auto loaded = own(runtime->deserializeCudaEngine(plan, bytes), "deserializeCudaEngine");
    *engine = new Engine{device, std::move(runtime), std::move(loaded)};
  });
}

// Memory on the GPU, which only grows.
class DeviceBuffer {
 public:
  void* reserve(size_t bytes) {
    if (bytes <= bytes_) return memory_.get();
    memory_.reset();
    bytes_ = 0;
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "cudaMalloc");
    memory_.reset(memory);
    bytes_ = bytes;
    return memory;
  }

 private:
  std::unique_ptr<void, decltype(&cudaFree)> memory_{nullptr, cudaFree};
  size_t bytes_ = 0;
};

class Context {
 public:
  const int device;

  explicit Context(const Engine& engine)
      : device(engine.device),
        engine_(*engine.engine),
        context_(own(engine_.createExecutionContext(), "createExecutionContext")) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    stream_.reset(stream);
  }

  void run(std::span<const OarlockHostTensor> inputs, std::span<const OarlockHostTensor> outputs) {
    try {
      enqueue(inputs, outputs);
    } catch (...) {
      cudaStreamSynchronize(stream_.get());  // The caller may now free its tensors.
      throw;
    }
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
  }

 private:
  void enqueue(std::span<const OarlockHostTensor> inputs, std::span<const OarlockHostTensor> outputs) {
    for (const OarlockHostTensor& input : inputs) {
      require(context_->setInputShape(input.name, to_dims(input.shape, input.rank)), "setInputShape");
      void* address = address_of(input);
      require(context_->setTensorAddress(input.name, address), "setTensorAddress");
      copy(address, input.data, input.bytes, cudaMemcpyHostToDevice);
    }
    for (const OarlockHostTensor& output : outputs) {
      const trt::Dims shape = context_->getTensorShape(output.name);
      require(shape.nbDims == output.rank && std::equal(output.shape, output.shape + output.rank, shape.d),
              "matching an output's shape");
      require(context_->setTensorAddress(output.name, address_of(output)), "setTensorAddress");
    }
    require(context_->enqueueV3(stream_.get()), "enqueueV3");
    for (const OarlockHostTensor& output : outputs)
      copy(output.data, address_of(output), output.bytes, cudaMemcpyDeviceToHost);
  }

  // TensorRT reads a tensor of extents on the host.
  void* address_of(const OarlockHostTensor& tensor) {
    if (engine_.getTensorLocation(tensor.name) == trt::TensorLocation::kHOST) return tensor.data;
    return buffers_[tensor.name].reserve(tensor.bytes);
  }

  void copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
    if (target != source)
      check(cudaMemcpyAsync(target, source, bytes, kind, stream_.get()), "cudaMemcpyAsync");
  }

  trt::ICudaEngine& engine_;
  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> stream_{nullptr, cudaStreamDestroy};
  std::map<std::string, DeviceBuffer> buffers_;
  std::unique_ptr<trt::IExecutionContext> context_;
};

const char* open_context(void* engine, void** context) {
  return message_of([&] {
    const Engine& source = *static_cast<Engine*>(engine);
    const OnDevice on_device(source.device);
    *context = new Context(source);
  });
}

const char* run(void* context, const OarlockHostTensor* inputs, size_t input_count,
                const OarlockHostTensor* outputs, size_t output_count) {
  return message_of([&] {
    Context& self = *static_cast<Context*>(context);
    const OnDevice on_device(self.device);
    self.run({inputs, input_count}, {outputs, output_count});
  });
}

// If the device cannot be reached, the object is left.
template <class T>
void destroy(void* object) {
  message_of([&] {
    const OnDevice on_device(static_cast<T*>(object)->device);
    delete static_cast<T*>(object);
  });
}

}  // namespace

const OarlockTensorRt* oarlock_tensorrt() {
  static constexpr OarlockTensorRt kLibrary{
      kOarlockTensorRtInterface, identify, build, load_engine, destroy<Engine>, open_context,
      destroy<Context>,          run};
  return &kLibrary;
}
