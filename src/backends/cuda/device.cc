#include "backends/cuda/device.h"

#include <set>

#include "backends/gpu/disk_cache.h"
#include "backends/gpu/optional_library.h"
#include "backends/gpu/process.h"
#include "base/fork.h"

namespace oarlock::cuda {
namespace {

constexpr gpu::OptionalLibrary kLibrary{"CUDA", "oarlock_cuda", "OARLOCK_CUDA_LIBRARY", kInterfaceVersion};

// The files of kernels/, which CMake joins into one string.
constexpr const char* kKernelLibrary =
#include "cuda_kernels.inc"
    ;

}  // namespace

Device& Device::open(int index) {
  const DelayFork delay;
  const auto* plugin = static_cast<const Plugin*>(gpu::load_table(kLibrary));
  static std::mutex mutex;
  static auto* devices = new std::map<std::pair<const Plugin*, int>, std::unique_ptr<Device>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Device>& device = (*devices)[{plugin, index}];
  if (!device) device.reset(new Device(*plugin, index));
  return *device;
}

Device::Device(const Plugin& plugin, int index) : plugin_(plugin), index_(index) {
  const char* identity = "";
  check(plugin.open(index, &gpu_, &identity));
  identity_ = identity;
  gpu::note_gpu_in_use();
}

void Device::require_callable() {
  if (gpu::may_call_gpu()) return;
  unsupported(
      "CUDA cannot run in a process that was forked after it had asked for the GPU, or that is ending; fork "
      "first, or spawn the process");
}

void Device::check(Plugin::Message message) const {
  if (message != nullptr) unsupported("GPU {}: {}", index_, message);
}

// A destructor has nobody to tell. Freeing fails only on a GPU that has failed, which the next run reports.
Resource Device::own(void* object, Plugin::Message (*Plugin::*free)(void*, void*), Resource needed) const {
  return {object, [this, free, needed = std::move(needed)](void* self) {
            if (gpu::may_call_gpu()) (plugin_.*free)(gpu_, self);
          }};
}

Resource Device::allocate(MemoryKind kind, int64_t bytes) const {
  void* address = nullptr;
  call(&Plugin::allocate, kind, std::max<size_t>(bytes, 1), &address);
  if (address == nullptr) {
    throw Error(Error::Kind::kExhausted,
                format("GPU {} has no room for {} bytes{}; use a smaller input or batch", index_, bytes,
                       kind == MemoryKind::kPinned ? " of pinned host memory" : ""));
  }
  return {address, [this, kind](void* self) {
            if (gpu::may_call_gpu()) plugin_.free(gpu_, kind, self);
          }};
}

void Device::copy_now(void* target, const void* source, int64_t bytes) const {
  if (bytes == 0) return;
  call(&Plugin::copy, nullptr, target, source, bytes);
  wait_for_default_stream();
}

bool Device::holds(const void* first, int64_t bytes) const {
  bool has_first = false, has_last = false;
  call(&Plugin::owns, first, &has_first);
  if (has_first) call(&Plugin::owns, static_cast<const std::byte*>(first) + bytes - 1, &has_last);
  return has_last;
}

Resource Device::upload(const Tensor& weight) {
  const std::string key =
      gpu::digest({reinterpret_cast<const char*>(weight.bytes()), static_cast<size_t>(weight.byte_size())});
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  if (const auto known = weights_.find(key); known != weights_.end()) {
    if (Resource memory = known->second.lock()) return memory;
  }
  Resource memory = allocate(MemoryKind::kDevice, weight.byte_size());
  copy_now(memory.get(), weight.bytes(), weight.byte_size());
  constexpr size_t kSweepEvery = 1024;
  if (weights_.size() % kSweepEvery == 0)
    std::erase_if(weights_, [](const auto& each) { return each.second.expired(); });
  weights_[key] = memory;
  return memory;
}

std::vector<void*> Device::kernels(std::span<const KernelSource> sources, const Options& options) {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  std::set<std::string> missing;
  std::string definitions;
  for (const auto& [words, body] : sources) {
    const std::string& name = names.emplace_back("k" + gpu::digest(to_text(words) + body));
    if (!kernels_.contains(name) && missing.insert(name).second)
      definitions += format("\nKERNEL({}, {}) {{\n{}}}\n", name, words, body);
  }
  void* module = missing.empty() ? nullptr : load_module(kKernelLibrary + definitions, options);
  for (const std::string& name : missing) {
    void* kernel = nullptr;
    call(&Plugin::find_kernel, module, name.c_str(), &kernel);
    kernels_[name] = kernel;
  }
  std::vector<void*> kernels;
  kernels.reserve(names.size());
  for (const std::string& name : names) kernels.push_back(kernels_.at(name));
  return kernels;
}

void* Device::load_module(const std::string& source, const Options& options) const {
  const std::filesystem::path file = gpu::cache_file(options.cache_folder, gpu::kKernels, source, identity_);
  void* module = nullptr;
  if (const std::optional<std::string> cached = gpu::read_cached(file)) {
    call(&Plugin::load, cached->c_str(), &module);
    return module;
  }
  const char* image = nullptr;
  size_t bytes = 0;
  call(&Plugin::compile, source.c_str(), &image, &bytes);
  call(&Plugin::load, image, &module);
  gpu::write_cached(file, {image, bytes}, options.log);
  return module;
}

}  // namespace oarlock::cuda
