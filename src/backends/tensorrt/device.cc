#include "backends/tensorrt/device.h"

#include "backends/gpu/optional_library.h"
#include "backends/gpu/process.h"
#include "base/error.h"

namespace oarlock::tensorrt {
namespace {

constexpr gpu::OptionalLibrary kLibrary{"TensorRT", "oarlock_tensorrt", "OARLOCK_TENSORRT_LIBRARY",
                                        kOarlockTensorRtInterface};

void check(const char* message) {
  if (message != nullptr) unsupported("{}", message);
}

}  // namespace

Device::Device(int index)
    : library_(static_cast<const OarlockTensorRt*>(gpu::load_table(kLibrary))), index_(index) {
  const char* identity = "";
  check(library_->identify(index, &identity));
  identity_ = identity;
  gpu::note_gpu_in_use();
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
  gpu::renew_exit_handler();
  return {engine, [library = library_](void* self) {
            if (gpu::may_call_gpu()) library->free_engine(self);
          }};
}

Device::Handle Device::open_context(const Handle& engine) const {
  void* context = nullptr;
  check(library_->open_context(engine.get(), &context));
  return {context, [library = library_, engine](void* self) {
            if (gpu::may_call_gpu()) library->close_context(self);
          }};
}

void Device::run(const Handle& context, std::span<const OarlockHostTensor> inputs,
                 std::span<const OarlockHostTensor> outputs) const {
  check(library_->run(context.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
}

}  // namespace oarlock::tensorrt
