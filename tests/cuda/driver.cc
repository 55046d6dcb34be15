// The driver's devices, memory, streams and graphs.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "simulator.h"

using Works = std::vector<std::function<void()>>;

struct CUstream_st {
  Works queued;
  std::optional<Works> captured;
};
struct CUgraph_st {
  Works works;
};
struct CUgraphExec_st {
  std::shared_ptr<Works> works;
};

namespace simulator {
namespace {

constexpr uintptr_t kDeviceTag = uintptr_t{0x5d3b}
                                 << 48;  // With it, an address is not one that a CPU can use.
constexpr size_t kAlignment = 256;

struct Allocation {
  size_t bytes;
  void* pages;
  size_t mapped;
};

struct State {
  std::map<uintptr_t, Allocation> allocations;  // Pinned ones have no tag.
  std::map<std::string, int64_t> counts;
  std::map<std::string, std::pair<int, int>> failures;  // The status, and how many more calls get it.
  CUstream_st default_stream;
};

State& state() {
  static auto* const kState = new State;
  return *kState;
}

thread_local int pushed_contexts = 0;
thread_local bool is_capturing = false;

bool is_on_device(uintptr_t address) { return address >> 48 == kDeviceTag >> 48; }

bool is_allocated(uintptr_t address, size_t bytes) {
  auto next = state().allocations.upper_bound(address);
  return next != state().allocations.begin() && (--next, address + bytes <= next->first + next->second.bytes);
}

void expect_outside_capture() {
  expect(pushed_contexts > 0, "a context is current");
  expect(!is_capturing, "a thread that captures neither allocates, frees nor waits");
}

CUresult allocate(size_t bytes, uintptr_t tag, uintptr_t& address) {
  expect_outside_capture();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  const size_t page = getpagesize(), used = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  const size_t usable = (used + page - 1) / page * page;
  void* pages = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, usable, PROT_READ | PROT_WRITE) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(pages, 0xff, usable);
  madvise(pages, usable, MADV_DONTFORK);  // As the driver does with pinned memory.
  address = (reinterpret_cast<uintptr_t>(pages) + usable - used) | tag;
  state().allocations[address] = {bytes, pages, usable + page};
  return CUDA_SUCCESS;
}

CUresult release(uintptr_t address) {
  expect_outside_capture();
  const auto allocation = state().allocations.extract(address);
  expect(!allocation.empty(), "only an allocation is freed");
  munmap(allocation.mapped().pages, allocation.mapped().mapped);
  return CUDA_SUCCESS;
}

CUstream_st& stream_of(CUstream stream) { return stream != nullptr ? *stream : state().default_stream; }

void drain(CUstream stream) {
  for (const auto& work : std::exchange(stream_of(stream).queued, {})) work();
}

// NOLINTNEXTLINE(performance-no-int-to-ptr)
std::byte* on_host(uintptr_t address) { return reinterpret_cast<std::byte*>(address ^ kDeviceTag); }

}  // namespace

std::recursive_mutex& mutex() {
  static auto* const kMutex = new std::recursive_mutex;
  return *kMutex;
}

int enter(const std::string& function) {
  ++state().counts[function];
  const auto failure = state().failures.find(function);
  return failure != state().failures.end() && failure->second.second-- > 0 ? failure->second.first : 0;
}

void expect(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "The simulated GPU expects that %s.\n", rule);
  std::abort();
}

CUresult submit(CUstream stream, std::function<void()> work) {
  expect(pushed_contexts > 0, "a context is current");
  CUstream_st& target = stream_of(stream);
  (target.captured ? *target.captured : target.queued).push_back(std::move(work));
  return CUDA_SUCCESS;
}

std::byte* resolve(const void* address, size_t bytes) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  expect(is_on_device(number) && is_allocated(number, bytes),
         "work reads and writes only live device memory");
  return on_host(number);
}

}  // namespace simulator

using namespace simulator;

SIMULATOR_EXPORT int64_t simulator_count(const char* event) {
  const std::lock_guard lock(mutex());
  return state().counts[event];
}

// The next calls of that function give the status, and do nothing.
SIMULATOR_EXPORT void simulator_fail(const char* function, int status, int calls) {
  const std::lock_guard lock(mutex());
  state().failures[function] = {status, calls};
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  thread_local std::string message;
  message = error == CUDA_ERROR_INVALID_DEVICE ? "invalid device ordinal"
                                               : "simulated error " + std::to_string(error);
  *text = message.c_str();
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuInit(unsigned /*flags*/) {
  SIMULATED_CALL(CUresult);
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

// Device 1 is too old.
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 || ordinal == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute != CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 0 : device == 0 ? 9 : 6;
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  SIMULATED_CALL(CUresult);
  *context = reinterpret_cast<CUcontext>(&state());
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuCtxPushCurrent(CUcontext context) {
  SIMULATED_CALL(CUresult);
  expect(context == reinterpret_cast<CUcontext>(&state()), "the context is the primary one");
  ++pushed_contexts;
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  expect(pushed_contexts-- > 0, "a context is popped only after it was pushed");
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  SIMULATED_CALL(CUresult);
  uintptr_t address = 0;
  const CUresult result = allocate(bytes, kDeviceTag, address);
  *pointer = address;
  return result;
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  SIMULATED_CALL(CUresult);
  uintptr_t address = 0;
  const CUresult result = allocate(bytes, 0, address);
  *pointer = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  return result;
}

SIMULATOR_EXPORT CUresult cuMemFree(CUdeviceptr pointer) {
  SIMULATED_CALL(CUresult);
  return release(pointer);
}

CUresult cuMemFreeHost(void* pointer) {
  SIMULATED_CALL(CUresult);
  return release(reinterpret_cast<uintptr_t>(pointer));
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr pointer) {
  SIMULATED_CALL(CUresult);
  const int type = !is_allocated(pointer, 1) ? 0
                   : is_on_device(pointer)   ? CU_MEMORYTYPE_DEVICE
                                             : CU_MEMORYTYPE_HOST;
  for (unsigned i = 0; i < count; ++i)
    *static_cast<int*>(values[i]) = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? type : 0;
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes,
                                        CUstream stream) {
  SIMULATED_CALL(CUresult);
  expect(stream == nullptr || (is_allocated(target, bytes) && is_allocated(source, bytes)),
         "a run copies only pinned and device memory");
  if (is_on_device(source)) enter(is_on_device(target) ? "copy within device" : "copy from device");
  return submit(stream, [=] {
    const auto place = [&](uintptr_t address) {
      auto* pointer = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
      return is_on_device(address) ? resolve(pointer, bytes) : pointer;
    };
    std::memcpy(place(target), place(source), bytes);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  SIMULATED_CALL(CUresult);
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  SIMULATED_CALL(CUresult);
  expect(stream->queued.empty() && !stream->captured, "a stream is idle when it is destroyed");
  delete stream;
  return CUDA_SUCCESS;
}

// As on a GPU, the work is over even if the wait reports a failure.
SIMULATOR_EXPORT CUresult cuStreamSynchronize(CUstream stream) {
  const std::lock_guard lock(mutex());
  expect_outside_capture();
  drain(stream);
  return static_cast<CUresult>(enter(__func__));
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned x,
                        unsigned y, unsigned z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** /*extra*/) {
  SIMULATED_CALL(CUresult);
  expect(grid_y == 1 && grid_z == 1 && z == 1 && shared_bytes == 0, "a grid has one axis, and a block two");
  expect(blocks > 0 && x * y > 0 && x * y <= 512,
         "a launch has threads, and keeps to the kernels' launch bounds");
  const Kernel& kernel = *reinterpret_cast<Kernel*>(function);
  const auto* first = static_cast<const uintptr_t*>(parameters[0]);
  return submit(stream, [=, given = std::vector(first, first + kernel.words)] {
    std::vector<uintptr_t> words = given;
    for (uintptr_t& word : words) {
      // An empty tensor may lie at the very end. Freed memory keeps its tag, and crashes the kernel.
      if (!is_allocated(word, 0)) continue;
      expect(is_on_device(word), "a kernel is given no host memory");
      word = reinterpret_cast<uintptr_t>(on_host(word));
    }
    run_grid(kernel, words.data(), blocks, {x, y});
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  SIMULATED_CALL(CUresult);
  expect(stream != nullptr && !stream->captured, "a capture begins on a stream that has none");
  stream->captured.emplace();
  is_capturing = true;
  return CUDA_SUCCESS;
}

// A capture that has been spoilt ends all the same.
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  expect(is_capturing && stream->captured, "the thread that began a capture ends it");
  is_capturing = false;
  Works works = *std::exchange(stream->captured, std::nullopt);
  SIMULATED_CALL(CUresult);
  *graph = new CUgraph_st{std::move(works)};
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  SIMULATED_CALL(CUresult);
  *executable = new CUgraphExec_st{std::make_shared<Works>(graph->works)};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  SIMULATED_CALL(CUresult);
  return submit(stream, [works = executable->works] {
    for (const auto& work : *works) work();
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  SIMULATED_CALL(CUresult);
  delete executable;
  return CUDA_SUCCESS;
}
