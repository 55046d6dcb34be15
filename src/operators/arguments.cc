#include "operators/arguments.h"

#include <algorithm>

namespace oarlock {
namespace {

// "OutSize" is "out_size".
bool same_name(std::string_view a, std::string_view b) {
  const auto next = [](std::string_view& name) {
    while (name.starts_with('_')) name.remove_prefix(1);
    if (name.empty()) return 0;
    const int letter = name.front() | 0x20;
    name.remove_prefix(1);
    return letter;
  };
  for (int letter = next(a); letter == next(b); letter = next(a)) {
    if (letter == 0) return true;
  }
  return false;
}

const Aliases* find_aliases(const std::vector<Aliases>& all, std::string_view name) {
  const auto found =
      std::ranges::find_if(all, [&](const Aliases& aliases) { return aliases.front() == name; });
  return found == all.end() ? nullptr : &*found;
}

std::span<const VariableId> find_slot(const std::vector<Slot>& slots, Dialect dialect,
                                      const std::vector<Aliases>& listed, std::string_view name) {
  const Aliases* aliases = find_aliases(listed, name);
  if (dialect != Dialect::kLegacy) {
    const size_t position = aliases != nullptr ? aliases - listed.data() : slots.size();
    return position < slots.size() ? std::span(slots[position].variables) : std::span<const VariableId>();
  }
  for (const std::string_view alias :
       aliases != nullptr ? std::span(*aliases) : std::span(&std::as_const(name), 1)) {
    for (const Slot& slot : slots) {
      if (!slot.variables.empty() && same_name(slot.name, alias)) return slot.variables;
    }
  }
  return {};
}

}  // namespace

std::span<const VariableId> find_input(const Operation& operation, const Signature& signature,
                                       std::string_view name) {
  const bool attribute =
      find_aliases(signature.attributes, name) != nullptr && operation.dialect == Dialect::kLegacy;
  return find_slot(operation.inputs, operation.dialect, attribute ? signature.attributes : signature.operands,
                   name);
}

std::span<const VariableId> find_output(const Operation& operation, const Signature& signature,
                                        std::string_view name) {
  return find_slot(operation.outputs, operation.dialect, signature.outputs, name);
}

const Attribute* find_attribute(const Operation& operation, const Signature& signature,
                                std::string_view name) {
  const Aliases* aliases = find_aliases(signature.attributes, name);
  if (aliases == nullptr) aliases = find_aliases(signature.operands, name);
  for (const std::string_view alias :
       aliases != nullptr ? std::span(*aliases) : std::span(&std::as_const(name), 1)) {
    // An exact name wins: some operators have both `Scale_x` and `scale_x`.
    if (const auto exact = operation.attributes.find(alias); exact != operation.attributes.end())
      return &exact->second;
    for (const auto& [key, attribute] : operation.attributes) {
      if (same_name(key, alias)) return &attribute;
    }
  }
  return nullptr;
}

}  // namespace oarlock
