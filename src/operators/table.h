// Which function serves each operator name.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "operators/op.h"

namespace oarlock {

using OperatorFunction = std::function<Results(const Op&)>;

enum class Evaluation : uint8_t {
  // The function is called while compiling, and builds core operators.
  kGraph,
  // The function is called in every run, on constants: for results whose shapes depend on the data, and for
  // random
  // ones. It ends a segment. An operation on a tensor array is always eager.
  kEager,
  // Eager, and kept even if nothing reads its results.
  kEffect,
};

// The names of one argument or output, the function's own first. Case and underscores do not count.
using Aliases = std::vector<std::string_view>;

struct Signature {
  std::vector<Aliases> operands, attributes, outputs;
};

struct Operator {
  Signature signature;
  OperatorFunction function;
  Evaluation evaluation;
  std::string_view family;
};

class OperatorTable {
 public:
  // `names` is "relu" for both dialects, or "legacy>pir" with either side empty or a list:
  // "top_k,top_k_v2>topk". "anakin:Pooling" is one of Anakin's.
  //
  // `signature` is "operands ; attributes -> outputs", with "|" between the names of one argument, best
  // first:
  //
  //     "x shape|ShapeTensor|Shape -> out"        "x axis|dim ; keepdim|keep_dim -> out"
  //
  // Operands and outputs are listed in PIR's order. In a legacy operation they are slots or attributes, found
  // by name. An attribute needs listing only if it has several names. Both strings must outlive the table.
  void add(std::string_view names, std::string_view signature, OperatorFunction function,
           Evaluation evaluation = Evaluation::kGraph);

  // For an operator that a model may hold but that Oarlock will never run. `reason` follows "it".
  void refuse(std::string_view names, std::string_view reason);

  // Labels the operators added from here on.
  void begin_family(std::string_view family) { family_ = family; }

  using Key = std::pair<Dialect, std::string_view>;
  const Operator* find(const Operation& operation) const;
  std::string_view refusal(const Operation& operation) const;
  const std::map<Key, const Operator*>& entries() const { return entries_; }

 private:
  std::deque<Operator> operators_;
  std::map<Key, const Operator*> entries_;
  std::map<Key, std::string_view> refusals_;
  std::string_view family_;
};

// Every family. Built on first use.
const OperatorTable& builtin_operators();

// The operation's first output, as: conv2d -> "conv2d_12.tmp_0"
std::string describe(const Operation& operation, const Operator* definition, const Program& program);

// Calls the operator's function and pairs its results with the variables that they assign, LoD included.
std::vector<std::pair<VariableId, Operand>> apply(const Operation& operation, const Operator& definition,
                                                  Scope& scope);

}  // namespace oarlock
