// Users' own operators: one registry for the process, consulted whenever a model is loaded.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/program.h"

namespace oarlock {

struct Operator;

// An input's name, taken apart from the marks that Paddle's extension API puts after it.
struct CustomInput {
  std::string name;
  bool is_list = false;      // "@VECTOR"
  bool is_optional = false;  // "@OPTIONAL"
};

CustomInput parse_custom_input(std::string_view declared);

// In the order of the declaration. The tensors must not be changed, or kept after the call.
struct CustomArguments {
  std::vector<std::vector<Tensor>> inputs;   // None for an absent input.
  std::vector<const Attribute*> attributes;  // Null for an absent one.
};

struct CustomOperator {
  std::string name;
  std::vector<std::string> inputs, outputs, attributes;

  // Returns one tensor for each output. It is called in every run, on the thread of the run.
  std::function<std::vector<Tensor>(const CustomArguments&)> function;
};

// Safe on any thread. Models that are already loaded keep the definition that they found.
void register_custom_operator(CustomOperator custom);

// The user's definition or the built-in one, valid until the process ends; null if there is neither.
const Operator* find_operator(const Operation& operation);

}  // namespace oarlock
