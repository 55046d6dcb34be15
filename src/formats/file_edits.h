// Changes to the main block of a program file, and the writer of each format.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "formats/model_editor.h"

namespace oarlock {

struct AddedOperator {
  Link::Kind kind;
  int axis;

  // Names of added variables. An empty one stands for the operand or result as it was.
  std::string input, output;
  std::vector<std::string> parameters;  // The numbers, and then any zero points.
};

// An operator of the file comes to read, or to assign, an added variable.
struct Rewiring {
  // The operator: among those of its type whose first result has this name, which one.
  std::string type, result;
  int64_t occurrence;

  bool is_result;
  size_t slot;
  std::string slot_name, variable;
  std::vector<AddedOperator> operators;  // They go just before the operator, or for a result just after it.
};

struct FileEdits {
  std::vector<Variable> variables;  // Those with a weight are parameters.
  std::vector<Rewiring> rewirings;
  std::set<std::string, std::less<>> dropped_parameters;
};

// Each takes a program that its reader has accepted.
std::string edit_legacy_program(std::string_view bytes, const FileEdits& edits);
std::string edit_pir_program(std::string_view text, const FileEdits& edits);

// What precedes a tensor's elements in a weights file.
std::string record_header(DType dtype, const Shape& shape);

}  // namespace oarlock
