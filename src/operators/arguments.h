// Finds an operation's slots and attributes by the names in a signature.
#pragma once

#include "operators/table.h"

namespace oarlock {

// Empty if absent.
std::span<const VariableId> find_input(const Operation& operation, const Signature& signature,
                                       std::string_view name);
std::span<const VariableId> find_output(const Operation& operation, const Signature& signature,
                                        std::string_view name);

const Attribute* find_attribute(const Operation& operation, const Signature& signature,
                                std::string_view name);

}  // namespace oarlock
