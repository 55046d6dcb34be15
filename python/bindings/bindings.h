// The parts of the module oarlock._core.
#pragma once

#include <nanobind/nanobind.h>

namespace oarlock::python {

namespace nb = nanobind;

void bind_config(nb::module_& module);
void bind_custom_operators(nb::module_& module);
void bind_predictor(nb::module_& module);

}  // namespace oarlock::python
