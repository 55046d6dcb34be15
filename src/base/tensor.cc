#include "base/tensor.h"

#include <cstring>

namespace oarlock {

int64_t byte_size(DType dtype, std::span<const int64_t> shape) {
  return checked_multiply(element_count(shape), size_of(dtype));
}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  buffer_ = allocate(checked_multiply(size_, size_of(dtype)));
}

Tensor::Tensor(DType dtype, Shape shape, Buffer buffer)
    : buffer_(std::move(buffer)),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      dtype_(dtype),
      defined_(true) {}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data) {
  return {dtype, std::move(shape), Buffer(Buffer(), static_cast<std::byte*>(const_cast<void*>(data)))};
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::memset(tensor.bytes(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == size_, "the shape {} cannot become {}", shape_, shape);
  return {dtype_, std::move(shape), buffer_};
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  result.assign(*this);
  return result;
}

Tensor Tensor::clone() const {
  Tensor result(dtype_, shape_);
  result.assign(*this);
  return result;
}

void Tensor::assign(const Tensor& source) const {
  require(source.size_ == size_, "a tensor of shape {} cannot fill one of shape {}", source.shape_, shape_);
  if (source.dtype_ != dtype_) {
    convert_elements(source.bytes(), source.dtype_, bytes(), dtype_, size_);
  } else if (size_ > 0 && source.bytes() != bytes()) {
    std::memcpy(bytes(), source.bytes(), byte_size());
  }
}

std::string to_text(const Tensor& tensor) { return format("{}{}", tensor.dtype(), tensor.shape()); }

void check_lod(const Lod& lod, const Shape& shape) {
  if (lod.empty()) return;
  require(!shape.empty(), "a tensor of rank 0 has no rows, so it cannot have a LoD");
  for (size_t level = 0; level < lod.size(); ++level) {
    const std::vector<int64_t>& offsets = lod[level];
    require(!offsets.empty() && offsets.front() == 0 && std::ranges::is_sorted(offsets),
            "the LoD level {} must start at 0 and never fall: it holds offsets, not lengths", offsets);
    const bool last = level + 1 == lod.size();
    const int64_t below = last ? shape[0] : std::ssize(lod[level + 1]) - 1;
    require(offsets.back() == below, "the LoD level {} ends at {}, but {} has {} {}", offsets, offsets.back(),
            last ? "the tensor" : "the next level", below, last ? "rows" : "sequences");
  }
}

}  // namespace oarlock
