#include "backends/tensorrt/device.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "backends/tensorrt/process.h"
#include "base/error.h"

namespace oarlock::tensorrt {
namespace {

constexpr const char* kLibraryName = "liboarlock_tensorrt.so";

void check(const char* message) {
  if (message != nullptr) unsupported("{}", message);
}

std::string library_path() {
  const char* chosen = std::getenv("OARLOCK_TENSORRT_LIBRARY");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != 0) return chosen;
  Dl_info self{};
  if (dladdr(kLibraryName, &self) == 0 || !std::filesystem::path(self.dli_fname).has_parent_path())
    return kLibraryName;
  std::error_code error;
  const auto beside = std::filesystem::canonical(self.dli_fname, error).replace_filename(kLibraryName);
  return !error && std::filesystem::exists(beside, error) ? beside.string() : kLibraryName;
}

// It is never unloaded.
const OarlockTensorRt* load_library() {
  if (!may_call_gpu()) unsupported("the process was forked from one that had used the GPU");
  const std::string path = library_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) unsupported("{}", dlerror());  // NOLINT(concurrency-mt-unsafe)
  const auto entry = reinterpret_cast<decltype(&oarlock_tensorrt)>(dlsym(library, "oarlock_tensorrt"));
  if (entry == nullptr || entry()->interface_version != kOarlockTensorRtInterface)
    unsupported("{} is not the TensorRT library of this version of Oarlock", path);
  return entry();
}

}  // namespace

Device::Device(int index) : library_(load_library()), index_(index) {
  const char* identity = "";
  check(library_->identify(index, &identity));
  identity_ = identity;
  note_gpu_in_use();
}

std::string Device::build(OarlockBuild request, const std::function<bool()>& is_cancelled) const {
  struct Caller {
    const std::function<bool()>& is_cancelled;
    std::string plan;
  } caller{is_cancelled};
  request.device = index_;
  request.caller = &caller;
  request.is_cancelled = [](void* self) -> int32_t {
    return static_cast<Caller*>(self)->is_cancelled() ? 1 : 0;
  };
  request.take_plan = [](void* self, const void* plan, size_t bytes) {
    static_cast<Caller*>(self)->plan.assign(static_cast<const char*>(plan), bytes);
  };
  check(library_->build(&request));
  return std::move(caller.plan);
}

Device::Handle Device::load_engine(std::string_view plan) const {
  void* engine = nullptr;
  check(library_->load_engine(index_, plan.data(), plan.size(), &engine));
  return {engine, [library = library_](void* self) {
            if (may_call_gpu()) library->free_engine(self);
          }};
}

Device::Handle Device::open_context(const Handle& engine) const {
  void* context = nullptr;
  check(library_->open_context(engine.get(), &context));
  return {context, [library = library_, engine](void* self) {
            if (may_call_gpu()) library->close_context(self);
          }};
}

void Device::run(const Handle& context, std::span<const OarlockHostTensor> inputs,
                 std::span<const OarlockHostTensor> outputs) const {
  check(library_->run(context.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
}

}  // namespace oarlock::tensorrt
