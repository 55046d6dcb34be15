#include "operators/anakin/layer.h"

namespace oarlock::anakin {
namespace {

// The variables of one made-up operation.
class CallScope : public Scope {
 public:
  CallScope() { program_.version = 1'008'005; }

  VariableId add(Operand operand) {
    program_.variables.emplace_back();
    operands_.push_back(std::move(operand));
    return static_cast<VariableId>(operands_.size() - 1);
  }

  const Program& program() const override { return program_; }
  Operand read(VariableId variable) override { return operands_[variable]; }
  bool is_used(VariableId /*variable*/) const override { return true; }

 private:
  Program program_;
  std::vector<Operand> operands_;
};

}  // namespace

Value with_rank(const Value& x, int rank) { return x.rank() < rank ? place_at(x, 0, rank) : x; }

Values operands(const Op& op) {
  require(op.has_input("x"), "it has no input");
  return op.inputs("x");
}

Values operands(const Op& op, size_t count) {
  Values all = op.inputs("x");
  require(all.size() == count, "it needs {} inputs, but it has {}", count, all.size());
  return all;
}

Value weight_vector(const Op& op, std::string_view name) { return flatten(op.input(name)); }

Value channel_weight(const Op& op, std::string_view name, const Value& x) {
  const Value weight = weight_vector(op, name);
  require(weight.size() == 1 || weight.size() == x.dim(1), "{} has {} elements, but {} has {} channels", name,
          weight.size(), x.shape(), x.dim(1));
  return place_at(weight, 1, x.rank());
}

Value add_bias(const Op& op, const Value& y) {
  return op.flag("bias_term") ? y + channel_weight(op, "weight_2", y) : y;
}

std::vector<std::string> texts(const Op& op, std::string_view name) {
  const auto* values = std::get_if<std::vector<std::string>>(op.attribute(name));
  return values != nullptr ? *values : std::vector<std::string>();
}

std::vector<Operand> call_fluid(const FluidCall& call) {
  CallScope scope;
  Operation operation{.type = call.type, .attributes = call.attributes};
  for (const auto& [slot, operand] : call.inputs) operation.inputs.push_back({slot, {scope.add(operand)}});
  for (const std::string& slot : call.outputs) operation.outputs.push_back({slot, {scope.add({})}});

  const Operator* definition = builtin_operators().find(operation);
  if (definition == nullptr) unsupported("it needs the operator {}", call.type);
  std::vector<Operand> results(call.outputs.size());
  for (auto& [variable, operand] : apply(operation, *definition, scope)) {
    results[variable - call.inputs.size()] = std::move(operand);
  }
  return results;
}

}  // namespace oarlock::anakin
