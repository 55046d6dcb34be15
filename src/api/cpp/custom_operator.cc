// The C++ face of users' own operators.
#include "api/cpp/boundary.h"
#include "api/data_type.h"
#include "oarlock_operator.h"
#include "operators/custom.h"

namespace oarlock {
namespace {

template <class View>
std::vector<View> views_of(const std::vector<Tensor>& tensors) {
  std::vector<View> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    views.push_back({{public_type(tensor.dtype()), tensor.shape()}, tensor.size(), tensor.bytes()});
  }
  return views;
}

custom::Attribute public_attribute(const Attribute& attribute) {
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&attribute)) {
    return {.integers = *integers, .numbers = std::vector<double>(integers->begin(), integers->end())};
  }
  if (const auto* numbers = std::get_if<std::vector<double>>(&attribute)) return {.numbers = *numbers};
  return {.texts = std::get<std::vector<std::string>>(attribute)};
}

custom::Arguments public_arguments(const custom::Operator& definition, const CustomArguments& given) {
  custom::Arguments arguments;
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    arguments.inputs[parse_custom_input(definition.inputs[i]).name] =
        views_of<custom::Input>(given.inputs[i]);
  }
  for (size_t i = 0; i < given.attributes.size(); ++i) {
    if (given.attributes[i] == nullptr) continue;
    arguments.attributes[definition.attributes[i]] = public_attribute(*given.attributes[i]);
  }
  return arguments;
}

template <class Body>
auto call_user(std::string_view what, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    fail("its {} threw: {}", what, error.what());
  } catch (...) {
    fail("its {} threw something that is no std::exception", what);
  }
}

std::vector<custom::Type> output_types(const custom::Operator& definition,
                                       const custom::Arguments& arguments) {
  if (definition.shape_rule) return call_user("shape rule", [&] { return definition.shape_rule(arguments); });
  const auto& first = arguments.inputs.at(parse_custom_input(definition.inputs[0]).name);
  require(!first.empty(), "its first input is absent, so it needs a shape rule");
  return std::vector(definition.outputs.size(), first[0].type);
}

Tensor new_output(const custom::Type& type) {
  const std::optional<DType> dtype = engine_type(type.dtype);
  require(dtype.has_value(), "its shape rule gave {}, which is no DataType", static_cast<int>(type.dtype));
  return at_place([] { return "its shape rule"; }, [&] { return Tensor::zeros(*dtype, type.shape); });
}

std::vector<Tensor> compute(const custom::Operator& definition, const CustomArguments& given) {
  const custom::Arguments arguments = public_arguments(definition, given);
  std::vector<Tensor> outputs;
  for (const custom::Type& type : output_types(definition, arguments)) outputs.push_back(new_output(type));
  require(outputs.size() == definition.outputs.size(), "its shape rule gave {} types for the outputs {}",
          outputs.size(), definition.outputs);
  call_user("function", [&] { definition.function(arguments, views_of<custom::Output>(outputs)); });
  return outputs;
}

}  // namespace

void register_operator(const custom::Operator& definition) {
  at_boundary([&] {
    require(definition.function != nullptr, "the operator {} has no function", definition.name);
    require(definition.shape_rule || !definition.inputs.empty(),
            "the operator {} has no inputs, so it needs a shape rule", definition.name);
    register_custom_operator(
        {definition.name, definition.inputs, definition.outputs, definition.attributes,
         [definition](const CustomArguments& given) { return compute(definition, given); }});
  });
}

}  // namespace oarlock
