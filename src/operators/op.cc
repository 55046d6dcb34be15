#include "operators/op.h"

#include <algorithm>

#include "operators/arguments.h"
#include "operators/offsets.h"

namespace oarlock {
namespace {

// The numbers of an attribute as a tensor, which converts them safely.
Tensor attribute_numbers(const Attribute& attribute, std::string_view name) {
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&attribute)) return Tensor::of(*integers);
  if (const auto* floats = std::get_if<std::vector<double>>(&attribute)) return Tensor::of(*floats);
  require(std::get<std::vector<std::string>>(attribute).empty(), "the attribute {} is text, not a number",
          name);
  return Tensor::of<int64_t>({});
}

template <class T>
T only(const std::vector<T>& values, std::string_view name) {
  require(values.size() == 1, "{} must be one value, but it holds {}", name, values.size());
  return values.front();
}

}  // namespace

Operand::Operand(const LodTensor& tensor) : lod(std::in_place) {
  if (tensor.tensor.defined()) value = constant(tensor.tensor);
  for (const std::vector<int64_t>& level : tensor.lod) lod->push_back(constant(Tensor::of(level)));
}

Operand with_lod(Value value, Values lod) {
  Operand operand(std::move(value));
  for (Value& level : lod) level = cast(flatten(level), DType::kInt64);
  operand.lod = std::move(lod);
  return operand;
}

LodTensor lod_tensor_of(const Operand& operand) {
  if (!operand.value) return {};
  LodTensor result{tensor_of(operand.value), {}};
  for (const Value& level : operand.lod.value_or(Values()))
    result.lod.push_back(tensor_of(level).to_vector<int64_t>());
  return result;
}

std::span<const VariableId> Op::input_variables(std::string_view name) const {
  return find_input(operation_, definition_.signature, name);
}

std::span<const VariableId> Op::output_variables(std::string_view name) const {
  return find_output(operation_, definition_.signature, name);
}

const Attribute* Op::attribute(std::string_view name) const {
  return find_attribute(operation_, definition_.signature, name);
}

const Attribute& Op::required_attribute(std::string_view name) const {
  const Attribute* found = attribute(name);
  require(found != nullptr, "the argument {} is missing", name);
  return *found;
}

bool Op::has_input(std::string_view name) const { return !input_variables(name).empty(); }

std::vector<Operand> Op::operands(std::string_view name) const {
  std::vector<Operand> all;
  for (const VariableId variable : input_variables(name)) {
    all.push_back(variable == kUnassigned ? Operand() : scope_.read(variable));
  }
  return all;
}

Operand Op::operand(std::string_view name) const {
  require(has_input(name), "the input {} is missing", name);
  return only(operands(name), name);
}

Value Op::checked_value(const Operand& operand, std::string_view name) const {
  require(!operand.array, "the input {} is a tensor array, not a tensor", name);
  require(static_cast<bool>(operand.value), "the input {} has no value: nothing that ran has assigned it",
          name);
  return widen(operand.value);
}

Value Op::input(std::string_view name) const { return checked_value(operand(name), name); }

Value Op::optional_input(std::string_view name) const { return has_input(name) ? input(name) : Value(); }

Values Op::inputs(std::string_view name) const {
  Values values;
  for (const Operand& each : operands(name)) values.push_back(checked_value(each, name));
  return values;
}

Values Op::lod(std::string_view name) const { return operand(name).lod.value_or(Values()); }

Value Op::offsets(std::string_view name) const { return offsets_of(operand(name), name); }

Dims Op::dims(std::string_view name) const {
  if (!has_input(name))
    return to_dims(attribute_numbers(required_attribute(name), name).to_vector<int64_t>());
  Dims all;
  for (const Value& value : inputs(name)) std::ranges::copy(dims_of(value), std::back_inserter(all));
  return all;
}

Dim Op::dim(std::string_view name) const { return only(dims(name), name); }

std::vector<double> Op::numbers(std::string_view name) const {
  if (!has_input(name)) return attribute_numbers(required_attribute(name), name).to_vector<double>();
  std::vector<double> all;
  for (const Value& value : inputs(name)) std::ranges::copy(numbers_of(value), std::back_inserter(all));
  return all;
}

std::vector<double> Op::numbers(std::string_view name, std::vector<double> fallback) const {
  return has(name) ? numbers(name) : std::move(fallback);
}

double Op::number(std::string_view name) const { return only(numbers(name), name); }

Value Op::scalar(std::string_view name, DType dtype) const {
  if (has_input(name)) {
    const Value value = input(name);
    require(value.size() == 1, "{} must be one value, but it is {}", name, value);
    return oarlock::scalar(value, dtype);
  }
  Tensor numbers = attribute_numbers(required_attribute(name), name);
  if (numbers.size() == 2 && is_complex(dtype)) {
    numbers = Tensor(DType::kComplex128, {}, numbers.converted(DType::kFloat64).buffer());
  }
  require(numbers.size() == 1, "{} must be one value, but it holds {}", name, numbers.size());
  return constant(numbers.reshaped({}).converted(dtype));
}

Value Op::scalar(std::string_view name, DType dtype, const Term& fallback) const {
  return has(name) ? scalar(name, dtype) : oarlock::scalar(fallback, dtype);
}

std::string Op::text(std::string_view name, std::string_view fallback) const {
  const Attribute* found = attribute(name);
  if (found == nullptr) return std::string(fallback);
  const auto* texts = std::get_if<std::vector<std::string>>(found);
  require(texts != nullptr, "the attribute {} is a number, not text", name);
  return only(*texts, name);
}

int Op::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string given = text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end()) unsupported("{}=\"{}\" is not one of {}", name, given, std::vector(choices));
  return static_cast<int>(found - choices.begin());
}

std::optional<DType> Op::dtype(std::string_view name) const {
  const Attribute* found = attribute(name);
  if (found == nullptr) return std::nullopt;
  const bool named = std::holds_alternative<std::vector<std::string>>(*found);
  const std::string given = named ? text(name) : to_text(integer(name));
  if (given == "-1" || given.starts_with("Undefined")) return std::nullopt;
  const std::optional<DType> result = named ? dtype_named(given) : dtype_numbered(integer(name));
  if (!result) unsupported("{}={} is not a supported element type", name, given);
  return result;
}

LodTensor Op::lod_tensor(std::string_view name) const {
  Operand found = operand(name);
  found.value = checked_value(found, name);
  return lod_tensor_of(found);
}

std::shared_ptr<const TensorArray> Op::array(std::string_view name) const {
  const Operand found = has_input(name) ? operand(name) : Operand();
  require(!found.value, "the input {} is a tensor, not a tensor array", name);
  return found.array ? found.array : std::make_shared<TensorArray>();
}

std::shared_ptr<TensorArray> Op::take_array(std::string_view name) const {
  const auto entries = std::const_pointer_cast<TensorArray>(array(name));
  for (const VariableId variable : input_variables(name)) scope_.release(variable);
  return entries.use_count() == 1 ? entries : std::make_shared<TensorArray>(*entries);
}

int64_t Op::output_count(std::string_view name) const { return std::ssize(output_variables(name)); }

bool Op::wants(std::string_view name) const {
  return std::ranges::any_of(output_variables(name), [&](VariableId variable) {
    return variable != kUnassigned && scope_.is_used(variable);
  });
}

const Variable* Op::declared_output(std::string_view name) const {
  const auto variables = output_variables(name);
  return variables.empty() || variables[0] == kUnassigned ? nullptr
                                                          : &scope_.program().variables[variables[0]];
}

const Variable* Op::declared_input(std::string_view name) const {
  const auto variables = input_variables(name);
  return variables.empty() || variables[0] == kUnassigned ? nullptr
                                                          : &scope_.program().variables[variables[0]];
}

}  // namespace oarlock
