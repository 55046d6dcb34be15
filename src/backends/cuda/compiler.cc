#include "backends/cuda/compiler.h"

#include "backends/cuda/group.h"
#include "backends/cuda/prepare.h"
#include "backends/mixed/mixed.h"

namespace oarlock::cuda {
namespace {

// A group that only renames its tensors, or only counts a loop's turns, is not worth two copies and a wait.
bool is_trivial(const Part& group) {
  const auto is_counter = [](const Value& value) {
    return !is_float(value.dtype()) && value.size().hint() == 1;
  };
  return std::ranges::all_of(group.nodes, [&](const Node* node) {
    return only_reshapes(*node) ||
           (node->as<core::Map>() != nullptr && std::ranges::all_of(node->inputs, is_counter));
  });
}

class CudaCompiler final : public Compiler {
 public:
  explicit CudaCompiler(Options options)
      : options_(std::move(options)),
        device_(Device::open(options_.device)),
        lanes_(std::make_shared<Lanes>(device_)) {}

  std::unique_ptr<Executable> compile(const LoweredGraph& graph) const override {
    Cut cut = cut_graph(prepare(graph.outputs, graph.optimize, options_),
                        static_cast<int>(graph.input_names.size()), {refusal});
    for (Part& part : cut.parts) part.offloaded = part.offloaded && !is_trivial(part);
    return mixed::compile(cut, [&](const Part& part) {
      if (!part.offloaded) return mixed::compile_natively(part.outputs, graph.optimize);
      return make_group(make_plan(part.outputs, device_, options_), lanes_, options_.captures_graphs);
    });
  }

  int64_t shrink(const Workspace& workspace, int64_t kept) const override {
    return lanes_->shrink(workspace, kept);
  }

 private:
  Options options_;
  Device& device_;
  std::shared_ptr<Lanes> lanes_;
};

}  // namespace

std::string obstacle(int device) {
  try {
    Device::open(device);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::shared_ptr<const Compiler> make_compiler(Options options) {
  return std::make_shared<const CudaCompiler>(std::move(options));
}

}  // namespace oarlock::cuda
