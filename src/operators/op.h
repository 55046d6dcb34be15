// What an operator function sees of its operation, in either dialect, and what it returns.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "formats/program.h"
#include "graph/builder.h"
#include "operators/facts.h"

namespace oarlock {

// An entry that was skipped holds an undefined tensor.
using TensorArray = std::vector<LodTensor>;

// The content of one variable: a tensor with its LoD, a tensor array, or nothing.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand() = default;
  Operand(Value tensor) : value(std::move(tensor)) {}
  Operand(Tensor tensor) : value(constant(std::move(tensor))) {}
  Operand(const LodTensor& tensor);
  Operand(std::shared_ptr<TensorArray> entries) : array(std::move(entries)) {}
  // NOLINTEND(google-explicit-constructor)

  Value value;

  // int64 offsets, outermost level first. A result that leaves this unset has the LoD of the operator's first
  // operand, if it has as many rows.
  std::optional<Values> lod;

  std::shared_ptr<TensorArray> array;
};

Operand with_lod(Value value, Values lod);

// One output of an operator: a single operand or a list.
struct Result {
  // NOLINTBEGIN(google-explicit-constructor)
  Result() = default;
  template <std::convertible_to<Operand> T>
  Result(T one) : operands{Operand(std::move(one))} {}
  Result(const Values& list) : operands(list.begin(), list.end()) {}
  Result(std::vector<Operand> list) : operands(std::move(list)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Operand> operands;
};

// The outputs, in the order of the signature: `return y;` or `return {values, indices};`. One that is left
// out, or given as Value(), is an error only if the model reads it.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::convertible_to<Result> T>
  Results(T only) : outputs{Result(std::move(only))} {}
  Results(std::initializer_list<Result> all) : outputs(all) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Result> outputs;
};

// Where an operation's variables are found.
class Scope {
 public:
  virtual ~Scope() = default;
  virtual const Program& program() const = 0;
  virtual Operand read(VariableId variable) = 0;
  virtual bool is_used(VariableId variable) const = 0;

  // Drops the variable if nothing reads it after the operation in hand.
  virtual void release(VariableId /*variable*/) {}
};

struct Operator;

// An argument is asked for by its first name in the operator's signature; a name that is not there stands for
// itself. The accessors do not care whether it arrives as an attribute, a tensor or a list of tensors, and
// tensors win. Each form without a fallback fails if the argument is absent.
class Op {
 public:
  Op(const Operation& operation, const Operator& definition, Scope& scope)
      : operation_(operation), definition_(definition), scope_(scope) {}

  const std::string& type() const { return operation_.type; }
  bool is_pir() const { return operation_.dialect == Dialect::kPir; }

  // As Program::version: 1008005, 2006002, 3000000 for PIR, and 0 if the file does not say.
  int64_t version() const { return scope_.program().version; }

  bool has(std::string_view name) const { return has_input(name) || attribute(name) != nullptr; }
  bool has_input(std::string_view name) const;

  // ---- Tensors. Halves arrive as float32.
  Value input(std::string_view name) const;
  Value optional_input(std::string_view name) const;
  Values inputs(std::string_view name) const;  // Empty if absent.

  // As stored: halves, LoD and arrays included.
  Operand operand(std::string_view name) const;
  std::vector<Operand> operands(std::string_view name) const;

  // Every level of the input's LoD, perhaps none. Nothing has checked that they fit the tensor.
  Values lod(std::string_view name) const;

  // The last level, which must exist. The run checks that it fits the tensor's rows.
  Value offsets(std::string_view name) const;

  // ---- Numbers that may differ between runs at no cost. Prefer these to the next group.
  Dim dim(std::string_view name) const;
  Dim dim(std::string_view name, Dim fallback) const { return has(name) ? dim(name) : fallback; }
  Dims dims(std::string_view name) const;
  Dims dims(std::string_view name, Dims fallback) const {
    return has(name) ? dims(name) : std::move(fallback);
  }
  Value scalar(std::string_view name, DType dtype) const;  // Of rank 0.
  Value scalar(std::string_view name, DType dtype, const Term& fallback) const;

  // ---- Numbers needed while compiling. One that arrives as a tensor is guarded.
  int64_t integer(std::string_view name) const { return dim(name).pin(); }
  int64_t integer(std::string_view name, int64_t fallback) const { return dim(name, fallback).pin(); }
  Shape integers(std::string_view name) const { return pin(dims(name)); }
  Shape integers(std::string_view name, const Shape& fallback) const {
    return pin(dims(name, to_dims(fallback)));
  }
  double number(std::string_view name) const;
  double number(std::string_view name, double fallback) const { return has(name) ? number(name) : fallback; }
  std::vector<double> numbers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name, std::vector<double> fallback) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }

  std::string text(std::string_view name, std::string_view fallback = "") const;

  // The position of the attribute's text among `choices`; the first is the default. Any other text is an
  // error.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // Nothing if the attribute is absent or unset (-1, "Undefined").
  std::optional<DType> dtype(std::string_view name) const;

  // The attribute alone, even if a tensor has the same name; null if absent.
  const Attribute* attribute(std::string_view name) const;

  // ---- Elements, for eager operators. A graph operator that asks becomes eager for that operation.
  Tensor tensor(std::string_view name) const { return tensor_of(input(name)); }
  LodTensor lod_tensor(std::string_view name) const;
  std::shared_ptr<const TensorArray> array(std::string_view name) const;

  // The array, to change and return. It is copied only if something else will read the old one.
  std::shared_ptr<TensorArray> take_array(std::string_view name) const;

  // ---- Outputs
  int64_t output_count(std::string_view name) const;
  bool wants(std::string_view name) const;  // Whether anything reads it.

  // What the file declares of an output or an input (the first, of a list); null if it is absent.
  const Variable* declared_output(std::string_view name) const;
  const Variable* declared_input(std::string_view name) const;

 private:
  std::span<const VariableId> input_variables(std::string_view name) const;
  std::span<const VariableId> output_variables(std::string_view name) const;
  const Attribute& required_attribute(std::string_view name) const;
  Value checked_value(const Operand& operand, std::string_view name) const;

  const Operation& operation_;
  const Operator& definition_;
  Scope& scope_;
};

// The elements of a constant operand, or of any operand in an eager operator.
LodTensor lod_tensor_of(const Operand& operand);

}  // namespace oarlock
