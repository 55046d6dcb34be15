#include <algorithm>
#include <cstring>

#include "backends/reference/loops.h"
#include "backends/reference/reference.h"
#include "base/run_guard.h"
#include "graph/graph.h"

namespace oarlock::reference {
namespace {

void compute(const core::Input& /*op*/, const Call& /*call*/) {
  fail("a value that a run supplies is not a constant");
}
void compute(const core::Constant& op, const Call& call) { call.outputs[0].assign(op.weight->tensor()); }
void compute(const core::FromDims& op, const Call& call) { store(call.extents(op.values), call.outputs[0]); }
void compute(const core::Reshape& /*op*/, const Call& call) { call.outputs[0].assign(call.inputs[0]); }

void compute(const core::Host& op, const Call& call) {
  for (const Tensor& output : call.outputs) {
    if (output.size() > 0) std::memset(output.bytes(), 0, output.byte_size());
  }
  op.function(call.inputs, call.outputs);
}

class Interpreter final : public Executable {
 public:
  explicit Interpreter(const Values& outputs) : outputs_(outputs), order_(topological_order(outputs)) {
    for (const Node* node : order_) {
      for (const Value& input : node->inputs) last_reader_[&input.node()] = node;
    }
    for (const Value& output : outputs) last_reader_[&output.node()] = nullptr;
  }

  std::unique_ptr<Session> start() const override;

  std::vector<Tensor> run(const Extents& extents, std::span<const Tensor> graph_inputs,
                          Profile* profile) const {
    std::unordered_map<const Node*, std::vector<Tensor>> results;
    const auto read = [&](const Values& values) {
      std::vector<Tensor> tensors;
      for (const Value& value : values) tensors.push_back(results.at(&value.node())[value.index()]);
      return tensors;
    };
    for (const Node* node : order_) {
      RunGuard::checkpoint();
      const Stopwatch stopwatch;
      const auto step = [&] { return run_node(*node, extents, read(node->inputs), graph_inputs); };
      results[node] = node->origin ? at_place([&] { return node->place(); }, step) : step();
      if (profile != nullptr) profile->record(name_of(*node), node->place(), stopwatch.seconds(), 0);
      for (const Value& input : node->inputs) {
        if (last_reader_.at(&input.node()) == node) results.erase(&input.node());
      }
    }
    return read(outputs_);
  }

 private:
  static std::vector<Tensor> run_node(const Node& node, const Extents& extents,
                                      const std::vector<Tensor>& inputs,
                                      std::span<const Tensor> graph_inputs) {
    const auto* input = node.as<core::Input>();
    if (input != nullptr && !graph_inputs.empty()) return {graph_inputs[input->position]};
    if (const auto* constant = node.as<core::Constant>()) return {constant->weight->tensor()};
    if (only_reshapes(node)) return {inputs[0].reshaped(extents(node.outputs[0].shape))};
    std::vector<Tensor> outputs;
    for (const TensorType& type : node.outputs) outputs.emplace_back(type.dtype, extents(type.shape));
    reference::compute(node, extents, inputs, outputs);
    return outputs;
  }

  Values outputs_;
  std::vector<Node*> order_;
  std::unordered_map<const Node*, const Node*> last_reader_;
};

class InterpreterSession final : public Session {
 public:
  explicit InterpreterSession(const Interpreter& interpreter) : interpreter_(interpreter) {}

  void bind(const Extents& extents, const Workspace& /*workspace*/) override { extents_ = &extents; }

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) override {
    outputs = interpreter_.run(*extents_, inputs, workspace.profile);
  }

 private:
  const Interpreter& interpreter_;
  const Extents* extents_ = nullptr;
};

std::unique_ptr<Session> Interpreter::start() const { return std::make_unique<InterpreterSession>(*this); }

}  // namespace

void compute(const Node& node, const Extents& extents, std::span<const Tensor> inputs,
             std::span<const Tensor> outputs) {
  std::visit([&](const auto& op) { compute(op, Call{extents, inputs, outputs}); }, node.op);
}

std::vector<Tensor> evaluate(const Values& values) { return Interpreter(values).run(Extents(), {}, nullptr); }

Tensor evaluate(const Value& value) {
  value.type();
  if (const auto* constant = value.node().as<core::Constant>()) return constant->weight->tensor();
  return evaluate(Values{value}).front();
}

std::unique_ptr<Executable> compile(const Values& outputs) { return std::make_unique<Interpreter>(outputs); }

}  // namespace oarlock::reference
