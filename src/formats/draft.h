// What each format's reader makes: a Program whose variables are still names, which may be assigned many
// times.
#pragma once

#include <span>
#include <string_view>

#include "formats/program.h"

namespace oarlock {

// An input or an output of the model.
struct Terminal {
  int64_t column;
  VariableId variable;
  std::string name;
};

// Beyond what a Program may hold, a block may assign the variables of the blocks around it. Its "if" or
// "while" does not list those as results or loop values.
struct Draft {
  Program program;

  // For each variable, how many blocks enclose the one that declares it.
  std::vector<int> depths;

  // The variables that hold a weight before any operation runs.
  std::vector<VariableId> parameters;

  VariableId declare(Variable variable, int depth);

  // Appends to `block`, within the limits on operations and operands.
  void append(Block& block, Operation operation);

  // Makes `target` stand for the value that `source` has at this point. No operation remains of it.
  void bind(Block& block, VariableId target, VariableId source);

  // Sets the program's inputs and outputs, each in order of its column and then of appearance.
  void set_interface(std::vector<Terminal> inputs, std::vector<Terminal> outputs);

  int64_t operation_count = 0;
  int64_t operand_count = 0;
};

bool is_binding(const Operation& operation);

// The types whose slots and blocks program.h lays down. The runtime trusts a reader to have checked them.
inline bool is_control_flow(std::string_view type) {
  return type == "if" || type == "while" || type == "select_input";
}

using Attributes = decltype(Operation::attributes);

// The values of an attribute; none if it is absent or of another kind.
template <class T>
std::span<const T> values_of(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  const auto* values = found == attributes.end() ? nullptr : std::get_if<std::vector<T>>(&found->second);
  return values ? std::span<const T>(*values) : std::span<const T>();
}

template <class T>
T first_value_of(const Attributes& attributes, std::string_view name, T otherwise) {
  const std::span<const T> values = values_of<T>(attributes, name);
  return values.empty() ? otherwise : values.front();
}

// Whether an attribute only records how Paddle built or would place the operator.
bool is_bookkeeping(std::string_view attribute);

}  // namespace oarlock
