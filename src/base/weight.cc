#include "base/weight.h"

namespace oarlock {

Weight::Weight(Tensor tensor) : dtype_(tensor.dtype()), shape_(tensor.shape()), held_(std::move(tensor)) {}

Weight::Weight(DType dtype, Shape shape, Source source)
    : dtype_(dtype), shape_(std::move(shape)), source_(std::move(source)) {}

Tensor Weight::tensor() const {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  if (held_.defined()) return held_;
  if (Buffer buffer = lent_.lock()) return {dtype_, shape_, std::move(buffer)};
  Tensor tensor = source_().reshaped(shape_);
  lent_ = tensor.buffer();
  return tensor;
}

void Weight::detach() const {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  if (recoverable_) return;
  held_ = tensor();
  source_ = nullptr;
}

void Weight::recover_from(Source source) const {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  source_ = std::move(source);
  recoverable_ = true;
  // Elements that were only lent may have been rearranged where they lay.
  lent_ = std::exchange(held_, {}).buffer();
}

}  // namespace oarlock
