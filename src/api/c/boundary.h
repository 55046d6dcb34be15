// What the C API's functions share: its objects, the guard that stops exceptions, and its arrays.
#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "paddle_inference_api.h"
#include "pd_inference_api.h"

struct PD_Config {
  paddle_infer::Config object;
};

struct PD_Predictor {
  paddle_infer::Predictor object;
};

struct PD_Tensor {
  paddle_infer::Tensor object;
};

namespace oarlock::c {

// Null clears it.
void set_last_error(const char* message) noexcept;

// The result of `body`, or zero if it throws.
template <class Body>
auto guard(const Body& body) noexcept -> decltype(body()) {
  set_last_error(nullptr);
  try {
    return body();
  } catch (const std::exception& error) {
    set_last_error(error.what());
    return decltype(body())();
  }
}

// Guards a call of `body` on the C++ object.
template <class Wrapper, class Body>
auto with(Wrapper* wrapper, const Body& body) noexcept {
  return guard([&] {
    if (wrapper == nullptr) fail("a config, predictor or tensor is a null pointer");
    return body(wrapper->object);
  });
}

// Null is empty.
inline std::string text(const char* characters) { return characters == nullptr ? "" : characters; }

template <class T>
std::span<T> elements(T* data, size_t count) {
  if (data == nullptr && count > 0) fail("an array of {} elements is a null pointer", count);
  return {data, count};
}

PD_DataType c_type(paddle_infer::DataType dtype);

// Holds a result while it is filled, in case an allocation fails on the way.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// These results belong to the caller.

template <class Array, class T>
Array* new_array(const std::vector<T>& values) {
  auto array = std::make_unique<Array>();
  array->data = new T[values.size()];
  array->size = values.size();
  std::ranges::copy(values, array->data);
  return array.release();
}

PD_Cstr* new_cstr(const std::string& value);
PD_OneDimArrayCstr* new_texts(const std::vector<std::string>& values);

}  // namespace oarlock::c
