// A model as its file describes it, in one form for every generation: operators under their own names, with
// each variable assigned once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/weight.h"

namespace oarlock {

enum class Dialect : uint8_t {
  kLegacy,  // ProgramDesc: Fluid and 2.x. Slots have names.
  kPir,     // 3.x JSON. Slots have positions, and types have no dialect prefix.
  kAnakin,  // Slots have positions: the operands, and then each weight.
};

// An index into Program::variables.
using VariableId = int32_t;

// A value that was never assigned. It may be yielded or be a loop's initial value, and it may stand in a
// list.
inline constexpr VariableId kUnassigned = -1;

struct Variable {
  std::string name;  // The model's own; "%12" for a PIR value. Successive assignments share it.

  // As declared, where the file says. Declared shapes are only hints, with -1 for a free extent.
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  int lod_level = 0;

  bool is_array = false;  // A tensor array. One that was never assigned is empty.
  WeightPtr weight;       // Set for a parameter, which no operation assigns.
};

// Every integer and bool is int64, every float double, and a single number is a list of one. A complex number
// is two doubles. Types and layouts that PIR writes as names stay names.
using Attribute = std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;

// One operand or result: a tensor, a list of tensors, or nothing.
struct Slot {
  std::string name;
  std::vector<VariableId> variables;
};

struct Block;

// Three types are the same in every dialect, and use slots without names:
//
// - "if": inputs {condition}. Two blocks without arguments, then and else. outputs {the chosen one's yields}.
// - "while": inputs {condition}, {initial values}. One block, whose arguments are the loop values and which
//   yields the next condition, then the next values. outputs {the final values}.
// - "select_input": inputs {index}, {candidates}. outputs {candidates[index]}.
//
// A block may read any variable that was assigned before its operation. Nothing is changed in place: an
// operator that would do so takes the old value and gives a new variable. (Legacy `write_to_array` gets the
// old array in an added input slot, "Array".) An attribute that refers to variables appears as an input slot
// of its name.
struct Operation {
  std::string type;
  Dialect dialect = Dialect::kLegacy;
  std::vector<Slot> inputs, outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<Block> blocks;
};

struct Block {
  std::vector<VariableId> arguments;
  std::vector<Operation> operations;
  std::vector<VariableId> yields;
};

struct Program {
  std::string format;  // For people: "Fluid", "2.x", "PIR version 3".

  // Of the Paddle that wrote a ProgramDesc, as 2004002; 0 if it did not say. PIR: 3000000.
  int64_t version = 0;

  std::vector<Variable> variables;

  // Its arguments are the model's inputs and its yields the outputs, in the model's order. It has no feed or
  // fetch.
  Block main;
  std::vector<std::string> output_names;
};

}  // namespace oarlock
