#include "arrays.h"

#include <optional>
#include <string_view>

#include "base/thread_pool.h"

namespace oarlock::python {
namespace {

// From the notation of Python's struct module, without its byte order.
std::optional<DType> dtype_coded(std::string_view code, Py_ssize_t item_size) {
  static constexpr std::pair<std::string_view, DType> kCodes[] = {
      {"f", DType::kFloat32},    {"l", DType::kInt64},      {"q", DType::kInt64},    {"i", DType::kInt32},
      {"l", DType::kInt32},      {"B", DType::kUInt8},      {"b", DType::kInt8},     {"h", DType::kInt16},
      {"?", DType::kBool},       {"e", DType::kFloat16},    {"H", DType::kBFloat16}, {"d", DType::kFloat64},
      {"Zf", DType::kComplex64}, {"Zd", DType::kComplex128}};
  for (const auto& [known, dtype] : kCodes) {
    if (known == code && size_of(dtype) == item_size) return dtype;
  }
  return std::nullopt;
}

nb::dlpack::dtype numpy_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_complex(dtype) ? Code::Complex : is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::kBool) code = Code::Bool;
  if (dtype == DType::kUInt8 || dtype == DType::kBFloat16) code = Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

[[noreturn]] void refuse(nb::handle array) {
  const nb::str given = nb::str(nb::getattr(array, "dtype", array.type().attr("__name__")));
  throw nb::type_error(
      format("a tensor's data must be a NumPy array of bool, uint8, signed integers, floats or "
             "complex numbers, not {}",
             given.c_str())
          .c_str());
}

}  // namespace

NumpyArray to_numpy(const Tensor& tensor) {
  const nb::capsule owner(new Buffer(tensor.buffer()),
                          [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); });
  const auto* shape = reinterpret_cast<const size_t*>(tensor.shape().data());
  return {tensor.bytes(), tensor.shape().size(), shape, owner, nullptr, numpy_type(tensor.dtype())};
}

ArrayView::ArrayView(nb::handle array) {
  if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    refuse(array);
  }
  std::string_view code = view_.format;
  // NumPy gives an order only to elements that are swapped or misaligned.
  const bool native = code.find_first_of("<>=!^") != 0;
  if (!native) code.remove_prefix(1);
  const std::optional<DType> dtype = dtype_coded(code, view_.itemsize);
  if (!dtype) {
    PyBuffer_Release(&view_);
    refuse(array);
  }
  dtype_ = *dtype;
  shape_.assign(view_.shape, view_.shape + view_.ndim);
  dense_ = native && PyBuffer_IsContiguous(&view_, 'C') != 0;
}

void ArrayView::copy_to(const Tensor& target, int threads) const {
  if (target.size() == 0) return;
  if (dense_) {
    parallel_copy(threads, view_.buf, target.bytes(), target.byte_size());
  } else {
    nb::module_::import_("numpy").attr("copyto")(to_numpy(target).cast(), nb::handle(view_.obj));
  }
}

}  // namespace oarlock::python
