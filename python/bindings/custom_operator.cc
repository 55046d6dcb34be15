// Users' own operators. oarlock/_operators.py gives this its public form.
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "operators/custom.h"

namespace oarlock::python {
namespace {

// Copies, since Python may change an array or keep it.
nb::list input_arrays(const CustomArguments& arguments) {
  nb::list inputs;
  for (const std::vector<Tensor>& tensors : arguments.inputs) {
    nb::list arrays;
    for (const Tensor& tensor : tensors) arrays.append(to_numpy(tensor.clone()));
    inputs.append(arrays);
  }
  return inputs;
}

nb::list attribute_values(const CustomArguments& arguments) {
  nb::list values;
  for (const Attribute* attribute : arguments.attributes) {
    values.append(attribute != nullptr ? nb::cast(*attribute) : nb::none());
  }
  return values;
}

std::vector<Tensor> call_python(nb::handle function, const CustomArguments& arguments) {
  const nb::gil_scoped_acquire locked;
  try {
    std::vector<Tensor> outputs;
    const nb::object arrays = function(input_arrays(arguments), attribute_values(arguments));
    for (const nb::handle array : arrays) {
      const ArrayView view(array);
      view.copy_to(outputs.emplace_back(view.dtype(), view.shape()));
    }
    return outputs;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C and sys.exit() stay what they are.
    fail("{}", error.what());
  } catch (const nb::builtin_exception& error) {
    fail("{}", error.what());
  }
}

void register_python_operator(std::string name, std::vector<std::string> inputs,
                              std::vector<std::string> outputs, std::vector<std::string> attributes,
                              nb::callable function) {
  const nb::handle kept = function;
  register_custom_operator(
      {std::move(name), std::move(inputs), std::move(outputs), std::move(attributes),
       [kept](const CustomArguments& arguments) { return call_python(kept, arguments); }});
  function.release();  // The registry holds it until the process ends.
}

}  // namespace

void bind_custom_operators(nb::module_& module) {
  using namespace nb::literals;
  module.def("register_operator", &register_python_operator, "name"_a, "inputs"_a, "outputs"_a,
             "attributes"_a, "function"_a);
}

}  // namespace oarlock::python
