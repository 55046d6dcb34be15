#include "backends/tensorrt/tensorrt.h"

#include "backends/mixed/mixed.h"
#include "backends/tensorrt/group.h"
#include "backends/tensorrt/native.h"
#include "passes/named_operators.h"
#include "passes/passes.h"

namespace oarlock::tensorrt {
namespace {

onnx::Translation translate(const Part& part, const Options& options) {
  std::vector<onnx::Input> inputs;
  std::vector<onnx::Output> outputs;
  for (const Value& input : part.inputs) inputs.push_back({format("input{}", inputs.size()), input.type()});
  for (const Value& output : part.outputs) outputs.push_back({format("output{}", outputs.size()), output});
  onnx::Options dialect{.for_tensorrt = true};
  if (options.half)
    dialect.allows_half = [&](const Node& node) { return !is_named(node, options.float32_only); };
  return onnx::translate(inputs, outputs, dialect);
}

class MixedCompiler final : public Compiler {
 public:
  explicit MixedCompiler(Options options)
      : options_(std::make_shared<const Options>(std::move(options))), device_(options_->device) {}

  std::unique_ptr<Executable> compile(const LoweredGraph& graph) const override {
    const SourceRanges ranges(graph, *options_);
    const Cut parts = cut(graph.outputs, static_cast<int>(graph.input_names.size()), *options_);
    return mixed::compile(parts, [&](const Part& group) {
      std::unique_ptr<Executable> native = compile_native(group, graph, *options_);
      if (!group.offloaded) return native;
      return compile_group(group,
                           {options_, device_, ranges, translate(group, *options_), std::move(native)});
    });
  }

  int64_t shrink(const Workspace& workspace, int64_t kept) const override {
    return options_->native ? options_->native->shrink(workspace, kept) : 0;
  }

 private:
  std::shared_ptr<const Options> options_;
  Device device_;
};

}  // namespace

// The other passes suit the CPU's kernels, and would blur the model's own operators. Each native part gets
// them.
Cut cut(const Values& outputs, int input_count, const Options& options) {
  const auto refusal = [&](const Node& node) {
    return is_named(node, options.disabled) ? "it is disabled by name"
                                            : onnx::refusal(node, {.for_tensorrt = true});
  };
  return cut_graph(fold_constants(outputs), input_count, {refusal, options.min_subgraph_size});
}

std::string obstacle(int device) {
  try {
    const Device opened(device);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::shared_ptr<const Compiler> mixed_compiler(Options options) {
  return std::make_shared<const MixedCompiler>(std::move(options));
}

}  // namespace oarlock::tensorrt
