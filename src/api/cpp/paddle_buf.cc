// PaddleBuf. Its length may be less than its capacity, so that outputs have exact lengths in reused memory.
#include <algorithm>
#include <utility>

#include "api/cpp/boundary.h"
#include "paddle_api.h"

namespace paddle {

PaddleBuf::PaddleBuf(size_t length) { SetLength(length); }

PaddleBuf::PaddleBuf(void* data, size_t length) { Reset(data, length); }

PaddleBuf::PaddleBuf(const PaddleBuf& other) { *this = other; }

PaddleBuf::PaddleBuf(PaddleBuf&& other) noexcept { *this = std::move(other); }

PaddleBuf& PaddleBuf::operator=(const PaddleBuf& other) {
  if (this == &other) return *this;
  if (!other.owned_) {
    Reset(other.data_, other.capacity_);
    length_ = other.length_;
    return *this;
  }
  if (!owned_) Reset(nullptr, 0);
  SetLength(other.length_);
  std::copy_n(static_cast<const std::byte*>(other.data_), length_, static_cast<std::byte*>(data_));
  return *this;
}

PaddleBuf& PaddleBuf::operator=(PaddleBuf&& other) noexcept {
  owned_ = std::exchange(other.owned_, nullptr);
  data_ = std::exchange(other.data_, nullptr);
  length_ = std::exchange(other.length_, 0);
  capacity_ = std::exchange(other.capacity_, 0);
  return *this;
}

void PaddleBuf::Resize(size_t length) { SetLength(std::max(length, length_)); }

void PaddleBuf::Reset(void* data, size_t length) {
  // Borrowing one's own memory must not free it.
  if (data != data_) owned_ = nullptr;
  data_ = data;
  length_ = length;
  capacity_ = data == nullptr ? 0 : length;
}

void PaddleBuf::SetLength(size_t length) {
  if (length > capacity_) {
    oarlock::at_boundary([&] {
      oarlock::require(owned_ || capacity_ == 0,
                       "a PaddleBuf borrows {} bytes, but {} are needed; lend it more, or leave it empty",
                       capacity_, length);
      owned_ = oarlock::allocate(static_cast<int64_t>(std::min<size_t>(length, INT64_MAX)));
    });
    data_ = owned_.get();
    capacity_ = length;
  }
  length_ = length;
}

}  // namespace paddle
