// A dense row-major array. Copies share the elements.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/sizes.h"

namespace oarlock {

class Tensor {
 public:
  // No tensor at all: `defined()` is false.
  Tensor() = default;

  // Uninitialised.
  Tensor(DType dtype, Shape shape);

  // Over `buffer`, which must be large enough.
  Tensor(DType dtype, Shape shape, Buffer buffer);

  // Over memory that the caller keeps alive.
  static Tensor borrow(DType dtype, Shape shape, const void* data);

  static Tensor zeros(DType dtype, Shape shape);

  template <class T>
  static Tensor of(const std::vector<T>& values, Shape shape) {
    Tensor tensor(kDTypeOf<T>, std::move(shape));
    require(std::ssize(values) == tensor.size(), "{} values cannot fill the shape {}", values.size(),
            tensor.shape());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of(values, {std::ssize(values)});
  }

  bool defined() const { return defined_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int64_t axis) const { return shape_[normalize_axis(axis, rank())]; }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * size_of(dtype_); }

  std::byte* bytes() const { return buffer_.get(); }
  const Buffer& buffer() const { return buffer_; }

  // Makes this a borrowed tensor over other memory.
  void point_at(std::byte* data) { buffer_ = Buffer(Buffer(), data); }

  // Whether writing to the elements can disturb nobody else. A borrowed tensor never qualifies.
  bool is_sole_owner() const { return buffer_.use_count() == 1; }

  // Refuses a T that is not the element type.
  template <class T>
  T* data() const {
    require(kDTypeOf<T> == dtype_, "a tensor is {} where {} is needed", dtype_, kDTypeOf<T>);
    return reinterpret_cast<T*>(bytes());
  }

  template <class T>
  std::span<T> elements() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }

  // The elements, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> values(size_);
    convert_elements(bytes(), dtype_, values.data(), kDTypeOf<T>, size_);
    return values;
  }

  // The only element, converted to T.
  template <class T>
  T item() const {
    require(size_ == 1, "a tensor of shape {} stands where one number is needed", shape_);
    T value{};
    convert_elements(bytes(), dtype_, &value, kDTypeOf<T>, 1);
    return value;
  }

  // Shares the elements.
  Tensor reshaped(Shape shape) const;

  // Shares the elements if the type is already `dtype`.
  Tensor converted(DType dtype) const;

  Tensor clone() const;

  // Takes the elements of a tensor with as many, converting them.
  void assign(const Tensor& source) const;

 private:
  Buffer buffer_;
  Shape shape_;
  int64_t size_ = 0;
  DType dtype_ = DType::kFloat32;
  bool defined_ = false;
};

// "float32[1,3,224,224]"
std::string to_text(const Tensor& tensor);

// Refuses a size past 64 bits.
int64_t byte_size(DType dtype, std::span<const int64_t> shape);

// Offsets that group a tensor's rows into sequences, outermost level first: {{0,3,5}} is 3 rows, then 2.
using Lod = std::vector<std::vector<int64_t>>;

struct LodTensor {
  Tensor tensor;
  Lod lod;
};

// Refuses offsets that do not start at 0, that fall, or that do not end at the size of the level below.
void check_lod(const Lod& lod, const Shape& shape);

}  // namespace oarlock
