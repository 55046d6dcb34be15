// A trial is a valid model with some edits, written on one line:
//
//     math/cumsum-1.legacy; set 0 axis int -9; shape X 0 3; mode plain
//
// OP is an operation's number, and VAR a variable's name.
//
// - `mode plain|reference|threads`: how the model is run.
// - `then CASE`: appends another model, which reads this one's first output.
// - `become OP TYPE`: changes the operator.
// - `set OP NAME int|float|text ...`: sets an attribute to these values.
// - `unset OP NAME`: removes it.
// - `wire OP SLOT VAR...`: sets an input slot, given by number or name. "-" is an unassigned value.
// - `results OP SLOT COUNT`: gives an output slot that many more variables, which become outputs.
// - `declare VAR EXTENT...`: changes a declared shape.
// - `freeze VAR`: turns an input into a weight.
// - `shape VAR EXTENT...`, `type VAR DTYPE`, `element VAR INDEX VALUE`, `fill VAR VALUE`: change an input or
//   a weight.
// - `lod VAR LEVEL OFFSET...`: likewise. Without offsets, drops that level and those after it.
// - `extent OLD NEW inputs|all`: changes an extent wherever it occurs, which often keeps a model valid.
#pragma once

#include <string>
#include <vector>

#include "cases.h"
#include "runtime/context.h"

namespace oarlock::fuzz {

std::vector<std::string> split(std::string_view text, char separator);

inline constexpr double kShortTimeLimit = 0.05;

class Trial {
 public:
  // Throws an Error if an edit names something that is not there.
  explicit Trial(std::string_view line);

  // Loads the model, and runs it on the case's inputs and then on the edited ones. Returns the message of the
  // Error that refused them, or nothing. Any other exception, and any crash, is a fault.
  std::string run(double seconds = kShortTimeLimit) const;

  Program& program() { return edited_.program; }
  const std::map<VariableId, LodTensor>& inputs() const { return edited_.inputs; }

  // The inputs and weights.
  std::vector<VariableId> sources() const;
  Tensor tensor_of(VariableId source) const;

  // What an operation may read.
  std::vector<VariableId> in_scope(const Operation& operation) const;

 private:
  using Words = std::span<const std::string>;

  void apply(const std::string& verb, Words words);
  void edit_operation(const std::string& verb, Operation& operation, Words words);
  void edit_source(const std::string& verb, VariableId source, Words words);
  void append(const Case& next);
  void change_extent(int64_t from, int64_t to, bool weights_too);
  void replace(VariableId source, Tensor tensor);
  VariableId named(const std::string& name, const std::vector<VariableId>& candidates) const;

  Case edited_;
  std::map<VariableId, LodTensor> valid_inputs_;
  bool has_edited_inputs_ = false;
  ModelOptions options_;
  int threads_ = 1;
};

}  // namespace oarlock::fuzz
