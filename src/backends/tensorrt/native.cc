#include "backends/tensorrt/native.h"

#include "backends/gpu/process.h"
#include "backends/mixed/mixed.h"

namespace oarlock::tensorrt {
namespace {

// The CPU's is compiled beforehand, since compiling adds to the symbols that sessions have already evaluated.
struct GpuOrCpu final : Executable {
  std::unique_ptr<Session> start() const override;

  std::unique_ptr<Executable> on_gpu, on_cpu;
};

class GpuOrCpuSession final : public Session {
 public:
  explicit GpuOrCpuSession(const GpuOrCpu& both)
      : on_gpu_(both.on_gpu->start()), on_cpu_(both.on_cpu->start()) {}

  // An engine may answer instead, so neither is bound until it must run.
  void bind(const Extents& extents, const Workspace& /*workspace*/) override {
    extents_ = &extents;
    bound_ = nullptr;
  }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    Session& session = gpu::may_call_gpu() ? *on_gpu_ : *on_cpu_;
    if (bound_ != &session) session.bind(*extents_, workspace);
    bound_ = &session;
    session.run(inputs, outputs, workspace);
  }

 private:
  std::unique_ptr<Session> on_gpu_, on_cpu_;
  const Extents* extents_ = nullptr;
  const Session* bound_ = nullptr;
};

std::unique_ptr<Session> GpuOrCpu::start() const { return std::make_unique<GpuOrCpuSession>(*this); }

}  // namespace

std::unique_ptr<Executable> compile_native(const Part& part, const LoweredGraph& whole,
                                           const Options& options) {
  if (!options.native || !gpu::may_call_gpu()) return mixed::compile_natively(part.outputs, whole.optimize);
  auto both = std::make_unique<GpuOrCpu>();
  both->on_gpu = options.native->compile(
      {part.outputs, whole.symbols, std::vector<std::string>(part.inputs.size()), whole.optimize});
  both->on_cpu = mixed::compile_natively(part.outputs, whole.optimize);
  return both;
}

}  // namespace oarlock::tensorrt
