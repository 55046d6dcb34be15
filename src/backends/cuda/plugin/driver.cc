// liboarlock_cuda.so: its table of functions, and its calls to the driver and to NVRTC.
//
// The files of this folder have run only against the simulator in tests/cuda, never on a GPU.
#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "backends/cuda/plugin/libraries.h"
#include "backends/gpu/plugin_message.h"

static_assert(CUDA_VERSION >= 12010, "Oarlock needs CUDA 12.1 or later, for kernels with many arguments");

namespace oarlock::cuda {
namespace {

using oarlock::gpu::message_of;

void check(CUresult status, const char* function) {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  const bool is_known = cuGetErrorString(status, &text) == CUDA_SUCCESS;
  throw std::runtime_error(std::string(function) + ": " +
                           (is_known ? text : "error " + std::to_string(status)));
}

void check(nvrtcResult status, const char* function) {
  if (status != NVRTC_SUCCESS)
    throw std::runtime_error(std::string(function) + ": " + nvrtcGetErrorString(status));
}

struct Gpu {
  int index = 0;
  CUcontext context = nullptr;  // The primary one, which the caller's own CUDA code shares.
  std::vector<std::string> compiler_options;
  std::string identity;
};

struct Stream {
  Owned<CUstream, cuStreamDestroy> handle;
  std::unique_ptr<Library> cublaslt, cudnn;  // Each takes long to open, so it waits for its first use.
};

CUstream handle_of(void* stream) {
  return stream != nullptr ? static_cast<Stream*>(stream)->handle.get() : nullptr;
}
CUdeviceptr as_device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

// Runs a function with the GPU's context current, and leaves the thread with the one that it had.
template <auto kFunction, class... Arguments>
Plugin::Message in_context(void* opened, Arguments... arguments) {
  return message_of([&] {
    const Gpu& gpu = *static_cast<Gpu*>(opened);
    CUcontext popped = nullptr;
    OARLOCK_CHECKED(cuCtxPushCurrent, gpu.context);
    try {
      kFunction(gpu, arguments...);
    } catch (...) {
      static_cast<void>(cuCtxPopCurrent(&popped));  // The first failure is the one to report.
      throw;
    }
    OARLOCK_CHECKED(cuCtxPopCurrent, &popped);
  });
}

int compute_capability(CUdevice device) {
  constexpr int kOldest = 70;
  int major = 0, minor = 0, count = 0;
  OARLOCK_CHECKED(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  OARLOCK_CHECKED(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  OARLOCK_CHECKED(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  OARLOCK_CHECKED(nvrtcGetSupportedArchs, known.data());
  const int capability = 10 * major + minor;
  if (capability < kOldest || std::ranges::count(known, capability) == 0)
    throw std::runtime_error("its kernels cannot be compiled for sm_" + std::to_string(capability) +
                             " by this NVRTC");
  return capability;
}

Plugin::Message open_gpu(int32_t index, void** opened, const char** identity) {
  return message_of([&] {
    CUdevice device = 0;
    int driver = 0, major = 0, minor = 0;
    OARLOCK_CHECKED(cuInit, 0);
    OARLOCK_CHECKED(cuDeviceGet, &device, index);
    OARLOCK_CHECKED(cuDriverGetVersion, &driver);
    OARLOCK_CHECKED(nvrtcVersion, &major, &minor);
    if (driver < std::max(1000 * major, 12010))
      throw std::runtime_error("the driver is too old for CUDA " + std::to_string(major) + "." +
                               std::to_string(minor));
    auto gpu = std::make_unique<Gpu>();
    gpu->index = index;
    gpu->compiler_options = {"--gpu-architecture=sm_" + std::to_string(compute_capability(device)),
                             "--std=c++17", "--device-as-default-execution-space", "--fmad=false"};
    gpu->identity = "NVRTC " + std::to_string(major) + "." + std::to_string(minor);
    for (const std::string& option : gpu->compiler_options) gpu->identity += " " + option;
    OARLOCK_CHECKED(cuDevicePrimaryCtxRetain, &gpu->context, device);
    *identity = gpu->identity.c_str();
    *opened = gpu.release();
  });
}

void allocate(const Gpu& /*gpu*/, MemoryKind kind, size_t bytes, void** address) {
  CUdeviceptr on_device = 0;
  const bool pinned = kind == MemoryKind::kPinned;
  const CUresult status = pinned ? cuMemHostAlloc(address, bytes, 0) : cuMemAlloc(&on_device, bytes);
  if (!pinned) *address = reinterpret_cast<void*>(on_device);  // NOLINT(performance-no-int-to-ptr)
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    *address = nullptr;
  } else {
    check(status, pinned ? "cuMemHostAlloc" : "cuMemAlloc");
  }
}

void free_memory(const Gpu& /*gpu*/, MemoryKind kind, void* address) {
  if (kind == MemoryKind::kPinned) return OARLOCK_CHECKED(cuMemFreeHost, address);
  OARLOCK_CHECKED(cuMemFree, as_device_pointer(address));
}

// This form of the query succeeds for any address, and gives zeros for one that CUDA does not know.
void owns(const Gpu& gpu, const void* address, bool* answer) {
  unsigned type = 0;
  int index = -1;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 2> values{&type, &index};
  OARLOCK_CHECKED(cuPointerGetAttributes, attributes.size(), attributes.data(), values.data(),
                  as_device_pointer(address));
  *answer = type == CU_MEMORYTYPE_DEVICE && index == gpu.index;
}

nvrtcResult destroy_program(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

// Machine code, not PTX, so that the driver has nothing to compile and may be older than NVRTC.
void compile(const Gpu& gpu, const char* source, const char** image, size_t* bytes) {
  thread_local std::string result;
  nvrtcProgram program = nullptr;
  OARLOCK_CHECKED(nvrtcCreateProgram, &program, source, "kernels.cu", 0, nullptr, nullptr);
  const Owned<nvrtcProgram, destroy_program> owner(program);
  std::vector<const char*> options(gpu.compiler_options.size());
  std::ranges::transform(gpu.compiler_options, options.begin(),
                         [](const std::string& each) { return each.c_str(); });
  if (const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
      status != NVRTC_SUCCESS) {
    constexpr size_t kLongestLog = 2000;
    OARLOCK_CHECKED(nvrtcGetProgramLogSize, program, bytes);
    result.resize(*bytes);
    OARLOCK_CHECKED(nvrtcGetProgramLog, program, result.data());
    throw std::runtime_error(std::string(nvrtcGetErrorString(status)) + ": " + result.substr(0, kLongestLog));
  }
  OARLOCK_CHECKED(nvrtcGetCUBINSize, program, bytes);
  result.resize(*bytes);
  OARLOCK_CHECKED(nvrtcGetCUBIN, program, result.data());
  *image = result.data();
}

void load(const Gpu& /*gpu*/, const char* image, void** module) {
  OARLOCK_CHECKED(cuModuleLoadData, reinterpret_cast<CUmodule*>(module), image);
}

void find_kernel(const Gpu& /*gpu*/, void* module, const char* name, void** kernel) {
  OARLOCK_CHECKED(cuModuleGetFunction, reinterpret_cast<CUfunction*>(kernel), static_cast<CUmodule>(module),
                  name);
}

// A stream that waited for the default one would make other threads' use of that one fail during a capture.
void open_stream(const Gpu& /*gpu*/, void** opened) {
  auto stream = std::make_unique<Stream>();
  CUstream handle = nullptr;
  OARLOCK_CHECKED(cuStreamCreate, &handle, CU_STREAM_NON_BLOCKING);
  stream->handle.reset(handle);
  *opened = stream.release();
}

void close_stream(const Gpu& /*gpu*/, void* stream) { delete static_cast<Stream*>(stream); }

// With unified addressing, the addresses give the direction.
void copy(const Gpu& /*gpu*/, void* stream, void* target, const void* source, size_t bytes) {
  OARLOCK_CHECKED(cuMemcpyAsync, as_device_pointer(target), as_device_pointer(source), bytes,
                  handle_of(stream));
}

void wait_for(const Gpu& /*gpu*/, void* stream) { OARLOCK_CHECKED(cuStreamSynchronize, handle_of(stream)); }

void launch(const Gpu& /*gpu*/, void* stream, void* kernel, Grid grid, const int64_t* words) {
  void* parameter = const_cast<int64_t*>(words);
  OARLOCK_CHECKED(cuLaunchKernel, static_cast<CUfunction>(kernel), grid.blocks, 1, 1, grid.lanes, grid.lines,
                  1, 0, handle_of(stream), &parameter, nullptr);
}

void plan(const Gpu& /*gpu*/, void* opened, const Operation* operation, void** chosen,
          int64_t* scratch_bytes) {
  Stream& stream = *static_cast<Stream*>(opened);
  const bool is_product = operation->kind == OperationKind::kProduct;
  std::unique_ptr<Library>& library = is_product ? stream.cublaslt : stream.cudnn;
  if (!library) library = (is_product ? open_cublaslt : open_cudnn)(stream.handle.get());
  std::unique_ptr<ChosenAlgorithm> algorithm = library->choose(*operation);
  *scratch_bytes = algorithm ? algorithm->scratch_bytes : 0;
  *chosen = algorithm.release();
}

void free_plan(const Gpu& /*gpu*/, void* chosen) { delete static_cast<ChosenAlgorithm*>(chosen); }

void execute(const Gpu& /*gpu*/, void* chosen, void* const* tensors, void* scratch) {
  static_cast<ChosenAlgorithm*>(chosen)->execute(tensors, scratch);
}

// In this mode, other threads may allocate and free meanwhile.
void begin_capture(const Gpu& /*gpu*/, void* stream) {
  OARLOCK_CHECKED(cuStreamBeginCapture, handle_of(stream), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

void end_capture(const Gpu& /*gpu*/, void* stream, void** executable) {
  CUgraph graph = nullptr;
  OARLOCK_CHECKED(cuStreamEndCapture, handle_of(stream), &graph);
  const Owned<CUgraph, cuGraphDestroy> owner(graph);
  OARLOCK_CHECKED(cuGraphInstantiateWithFlags, reinterpret_cast<CUgraphExec*>(executable), graph, 0);
}

void replay(const Gpu& /*gpu*/, void* stream, void* graph) {
  OARLOCK_CHECKED(cuGraphLaunch, static_cast<CUgraphExec>(graph), handle_of(stream));
}

void free_graph(const Gpu& /*gpu*/, void* graph) {
  OARLOCK_CHECKED(cuGraphExecDestroy, static_cast<CUgraphExec>(graph));
}

constexpr Plugin kPlugin{.interface_version = kInterfaceVersion,
                         .open = open_gpu,
                         .allocate = in_context<allocate>,
                         .free = in_context<free_memory>,
                         .owns = in_context<owns>,
                         .compile = in_context<compile>,
                         .load = in_context<load>,
                         .find_kernel = in_context<find_kernel>,
                         .open_stream = in_context<open_stream>,
                         .close_stream = in_context<close_stream>,
                         .copy = in_context<copy>,
                         .wait = in_context<wait_for>,
                         .launch = in_context<launch>,
                         .plan = in_context<plan>,
                         .free_plan = in_context<free_plan>,
                         .execute = in_context<execute>,
                         .begin_capture = in_context<begin_capture>,
                         .end_capture = in_context<end_capture>,
                         .replay = in_context<replay>,
                         .free_graph = in_context<free_graph>};

}  // namespace
}  // namespace oarlock::cuda

const void* oarlock_cuda() { return &oarlock::cuda::kPlugin; }
