#include "runtime/model.h"

#include "backends/cpu/isa.h"
#include "base/fork.h"
#include "base/platform.h"
#include "runtime/segment.h"

namespace oarlock {
namespace {

// Stands for a free extent while compiling ahead of the first run. It suits strides up to 256.
constexpr int64_t kLikelyExtent = 256;

// Smaller weights are read once and held, since passes look at them again and again.
constexpr int64_t kLazyWeightBytes = 16 << 10;

Port port_of(const Plan& plan, VariableId id, std::string name) {
  if (id == kUnassigned) return {std::move(name)};
  const Variable& variable = plan.program().variables[id];
  return {std::move(name), variable.dtype.value_or(DType::kFloat32), variable.shape.value_or(Shape()),
          variable.lod_level, plan.is_used(id)};
}

// An input like those that will come, without elements.
LodTensor likely_input(const Port& port) {
  Shape shape = port.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 ? 1 : kLikelyExtent;
  }
  Lod lod(shape.empty() ? 0 : std::clamp(port.lod_level, 0, kMaxRank), {0, 1});
  if (!lod.empty()) lod.back().back() = shape[0];
  return {Tensor(port.dtype, shape, nullptr), lod};
}

// Compiles the first segment, which for most models is the only one.
void compile_ahead(const Plan& plan, const std::vector<Port>& inputs) {
  const PlannedBlock& main = plan.main();
  if (main.instructions.empty() || main.instructions[0].kind != Instruction::kGraph) return;
  try {
    std::vector<Datum> variables(plan.program().variables.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      variables[main.block->arguments[i]].data = likely_input(inputs[i]);
    plan.segment(
        main.instructions[0], [](const Segment&) { return false; },
        [&] { return std::make_shared<const Segment>(plan, main, 0, variables); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The guess did not suit the model. The first run compiles for real inputs, and reports a real fault.
  }
}

}  // namespace

bool has_bfloat16() { return cpu::best_kernels().bfloat16.product.multiply_panel != nullptr; }

Model::Model(Program program, const ModelOptions& options) {
  const DefaultFloatMode mode;
  const DelayFork delay;  // The first model builds tables that all share.
  plan_ = std::make_unique<const Plan>(std::move(program), options);
  const Program& planned = plan_->program();
  for (const VariableId input : planned.main.arguments) {
    inputs_.push_back(port_of(*plan_, input, planned.variables[input].name));
  }
  for (size_t i = 0; i < planned.output_names.size(); ++i) {
    outputs_.push_back(port_of(*plan_, planned.main.yields[i], planned.output_names[i]));
  }
  const auto detach_weights = [&](int64_t up_to_bytes) {
    for (const Variable& variable : planned.variables) {
      const WeightPtr& weight = variable.weight;
      if (weight && byte_size(weight->dtype(), weight->shape()) <= up_to_bytes) weight->detach();
    }
  };
  detach_weights(kLazyWeightBytes);
  compile_ahead(*plan_, inputs_);
  detach_weights(INT64_MAX);
}

Model::~Model() = default;

}  // namespace oarlock
