// The module oarlock._core: its exceptions, enumerations and free functions.
#include <nanobind/stl/string.h>

#include <cstring>

#include "api/session.h"
#include "base/error.h"
#include "base/platform.h"
#include "bindings.h"
#include "gil.h"
#include "paddle_api.h"

namespace oarlock::python {
namespace {

const char* exception_name(Error::Kind kind) {
  if (kind == Error::Kind::kUnsupported) return "UnsupportedError";
  return kind == Error::Kind::kExhausted ? "ExhaustedError" : "Error";
}

void set_error(const char* name, const char* text) {
  // A message may quote any bytes of a damaged file.
  const nb::object message = nb::bytes(text, std::strlen(text)).attr("decode")("utf-8", "backslashreplace");
  PyErr_SetObject(nb::module_::import_("oarlock._errors").attr(name).ptr(), message.ptr());
}

void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Stopped& error) {
    set_error("StoppedError", error.what());
  } catch (const Error& error) {
    set_error(exception_name(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    set_error("ExhaustedError", kNoMemory);
  } catch (const std::length_error&) {
    set_error("ExhaustedError", kNoMemory);
  }
}

void bind_enumerations(nb::module_& module) {
  using paddle_infer::DataType;
  using paddle_infer::PlaceType;
  nb::enum_<DataType>(module, "DataType")
      .value("FLOAT32", DataType::FLOAT32)
      .value("INT64", DataType::INT64)
      .value("INT32", DataType::INT32)
      .value("UINT8", DataType::UINT8)
      .value("INT8", DataType::INT8)
      .value("FLOAT16", DataType::FLOAT16)
      .value("BOOL", DataType::BOOL)
      .value("FLOAT64", DataType::FLOAT64)
      .value("BFLOAT16", DataType::BFLOAT16)
      .value("INT16", DataType::INT16)
      .value("COMPLEX64", DataType::COMPLEX64)
      .value("COMPLEX128", DataType::COMPLEX128);
  nb::enum_<PlaceType>(module, "PlaceType")
      .value("UNK", PlaceType::kUNK)
      .value("CPU", PlaceType::kCPU)
      .value("GPU", PlaceType::kGPU)
      .value("XPU", PlaceType::kXPU)
      .value("CUSTOM", PlaceType::kCUSTOM);
}

}  // namespace
}  // namespace oarlock::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace oarlock::python;

  // Programs keep predictors in globals until they exit, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  find_main_thread();
  bind_enumerations(module);
  bind_config(module);
  bind_predictor(module);
  bind_custom_operators(module);
  module.attr("VERSION") = OARLOCK_VERSION;
  module.def("get_version", &paddle::get_version);
  module.def("get_num_bytes_of_data_type", &paddle_infer::GetNumBytesOfDataType, nb::arg("dtype"));
  module.def("cpu_quota", &oarlock::cpu_quota, "The number of cores that this process may use.");
}
