// Between NumPy's arrays and the engine's tensors. bfloat16 travels as uint16, as in Paddle. Everything here
// needs the GIL.
#pragma once

#include <nanobind/ndarray.h>

#include "base/tensor.h"
#include "bindings.h"

namespace oarlock::python {

using NumpyArray = nb::ndarray<nb::numpy>;

// Shares the elements and keeps them alive.
NumpyArray to_numpy(const Tensor& tensor);

// An array of any strides and byte order, which cannot be freed or resized while this lives.
class ArrayView {
 public:
  explicit ArrayView(nb::handle array);
  ~ArrayView() { PyBuffer_Release(&view_); }
  ArrayView(const ArrayView&) = delete;
  ArrayView& operator=(const ArrayView&) = delete;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  // Whether the engine can read the elements where they lie.
  bool is_dense() const { return dense_; }

  // Only if `is_dense`.
  const void* data() const { return view_.buf; }

  // `target` has this type and shape.
  void copy_to(const Tensor& target, int threads = 1) const;

 private:
  Py_buffer view_{};
  DType dtype_ = DType::kFloat32;
  Shape shape_;
  bool dense_ = false;
};

}  // namespace oarlock::python
