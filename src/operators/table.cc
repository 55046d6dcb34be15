#include "operators/table.h"

#include "operators/arguments.h"

namespace oarlock {
namespace {

// Leaves out empty parts.
std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

Signature parse_signature(std::string_view text) {
  Signature signature;
  std::vector<Aliases>* section = &signature.operands;
  for (const std::string_view word : split_at(text, ' ')) {
    if (word == ";") {
      section = &signature.attributes;
    } else if (word == "->") {
      section = &signature.outputs;
    } else {
      section->push_back(split_at(word, '|'));
    }
  }
  return signature;
}

std::vector<OperatorTable::Key> parse_names(std::string_view names) {
  std::vector<OperatorTable::Key> keys;
  const auto add = [&](Dialect dialect, std::string_view list) {
    for (const std::string_view name : split_at(list, ',')) keys.emplace_back(dialect, name);
  };
  constexpr std::string_view kAnakin = "anakin:";
  if (names.starts_with(kAnakin)) {
    add(Dialect::kAnakin, names.substr(kAnakin.size()));
    return keys;
  }
  const size_t arrow = names.find('>');
  add(Dialect::kLegacy, names.substr(0, arrow));
  add(Dialect::kPir, arrow == std::string_view::npos ? names : names.substr(arrow + 1));
  return keys;
}

// The LoD that a result has unless its operator says otherwise.
Values inherited_lod(const Operation& operation, const Signature& signature, Scope& scope,
                     const Value& result) {
  if (signature.operands.empty() || result.rank() == 0) return {};
  const auto first = find_input(operation, signature, signature.operands[0][0]);
  if (first.empty() || first[0] == kUnassigned) return {};
  const Operand source = scope.read(first[0]);
  const bool as_many_rows =
      source.value && source.value.rank() > 0 && same(source.value.dim(0), result.dim(0));
  return as_many_rows ? source.lod.value_or(Values()) : Values();
}

}  // namespace

void OperatorTable::add(std::string_view names, std::string_view signature, OperatorFunction function,
                        Evaluation evaluation) {
  operators_.push_back({parse_signature(signature), std::move(function), evaluation, family_});
  for (const Key& key : parse_names(names)) {
    require(entries_.emplace(key, &operators_.back()).second, "the operator {} is defined twice", key.second);
  }
}

void OperatorTable::refuse(std::string_view names, std::string_view reason) {
  for (const Key& key : parse_names(names)) refusals_.emplace(key, reason);
}

const Operator* OperatorTable::find(const Operation& operation) const {
  const auto found = entries_.find({operation.dialect, operation.type});
  return found == entries_.end() ? nullptr : found->second;
}

std::string_view OperatorTable::refusal(const Operation& operation) const {
  const auto found = refusals_.find({operation.dialect, operation.type});
  return found == refusals_.end() ? std::string_view() : found->second;
}

std::string describe(const Operation& operation, const Operator* definition, const Program& program) {
  std::span<const VariableId> outputs;
  if (definition != nullptr && !definition->signature.outputs.empty()) {
    outputs = find_output(operation, definition->signature, definition->signature.outputs[0][0]);
  }
  if (outputs.empty() && !operation.outputs.empty()) outputs = operation.outputs[0].variables;
  if (outputs.empty() || outputs[0] == kUnassigned) return operation.type;
  return operation.type + " -> \"" + program.variables[outputs[0]].name + '"';
}

std::vector<std::pair<VariableId, Operand>> apply(const Operation& operation, const Operator& definition,
                                                  Scope& scope) {
  const Signature& signature = definition.signature;
  Results results = definition.function(Op(operation, definition, scope));
  std::vector<std::pair<VariableId, Operand>> assigned;
  for (size_t i = 0; i < std::min(results.outputs.size(), signature.outputs.size()); ++i) {
    const auto variables = find_output(operation, signature, signature.outputs[i][0]);
    std::vector<Operand>& operands = results.outputs[i].operands;
    for (size_t j = 0; j < std::min(variables.size(), operands.size()); ++j) {
      Operand& operand = operands[j];
      if (variables[j] == kUnassigned || !scope.is_used(variables[j])) continue;
      if (operand.value && !operand.lod)
        operand.lod = inherited_lod(operation, signature, scope, operand.value);
      if (operand.value || operand.array || operand.lod)
        assigned.emplace_back(variables[j], std::move(operand));
    }
  }
  size_t used = 0;
  for (const Slot& slot : operation.outputs) {
    for (const VariableId variable : slot.variables)
      used += variable != kUnassigned && scope.is_used(variable) ? 1 : 0;
  }
  if (assigned.size() < used) {
    unsupported("the model reads {} of its outputs, but only {} of those are computed in inference", used,
                assigned.size());
  }
  return assigned;
}

}  // namespace oarlock
