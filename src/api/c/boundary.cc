#include "api/c/boundary.h"

#include <array>

#include "api/log.h"

namespace oarlock::c {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = nullptr;

char* new_characters(const std::string& value) {
  char* characters = new char[value.size() + 1];
  std::copy_n(value.c_str(), value.size() + 1, characters);
  return characters;
}

template <class Array>
void destroy(Array* array) {
  if (array != nullptr) delete[] array->data;
  delete array;
}

}  // namespace

void set_last_error(const char* message) noexcept {
  last_error = nullptr;
  if (message == nullptr) return;
  try {
    last_message = message;
    last_error = last_message.c_str();
    log_line(last_message);
  } catch (const std::bad_alloc&) {
    last_error = "there is no more memory";
  }
}

PD_DataType c_type(paddle_infer::DataType dtype) {
  // In the order of paddle_infer::DataType.
  constexpr std::array kTypes{PD_DATA_FLOAT32, PD_DATA_INT64, PD_DATA_INT32, PD_DATA_UINT8, PD_DATA_INT8};
  return static_cast<size_t>(dtype) < kTypes.size() ? kTypes[dtype] : PD_DATA_UNK;
}

PD_Cstr* new_cstr(const std::string& value) {
  return new_array<PD_Cstr>(std::vector(value.c_str(), value.c_str() + value.size() + 1));
}

PD_OneDimArrayCstr* new_texts(const std::vector<std::string>& values) {
  Owned<PD_OneDimArrayCstr> texts(new_array<PD_OneDimArrayCstr>(std::vector<char*>(values.size())),
                                  PD_OneDimArrayCstrDestroy);
  std::ranges::transform(values, texts->data, new_characters);
  return texts.release();
}

}  // namespace oarlock::c

using oarlock::c::destroy;

const char* PD_GetLastError() { return oarlock::c::last_error; }

void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array) { destroy(array); }
void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array) { destroy(array); }
void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array) { destroy(array); }
void PD_CstrDestroy(PD_Cstr* text) { destroy(text); }

void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array) {
  if (array == nullptr) return;
  for (char* text : std::span(array->data, array->size)) delete[] text;
  destroy(array);
}

void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array) {
  if (array == nullptr) return;
  for (PD_OneDimArraySize* level : std::span(array->data, array->size)) destroy(level);
  destroy(array);
}

void PD_IOInfoDestroy(PD_IOInfo* info) {
  if (info == nullptr) return;
  destroy(info->name);
  destroy(info->shape);
  delete info;
}

void PD_IOInfosDestroy(PD_IOInfos* infos) {
  if (infos == nullptr) return;
  for (PD_IOInfo* info : std::span(infos->io_info, infos->size)) PD_IOInfoDestroy(info);
  delete[] infos->io_info;
  delete infos;
}
