// A constant that is held once, in whichever form its users need.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/fork.h"
#include "base/tensor.h"

namespace oarlock {

// The elements come from a source: at first the model's file, later perhaps a backend's packed copy.
// All methods are thread-safe.
class Weight {
 public:
  using Source = std::function<Tensor()>;

  explicit Weight(Tensor tensor);

  // `source` is called when the elements are first needed, and again if every user has dropped them.
  Weight(DType dtype, Shape shape, Source source);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  Tensor tensor() const;

  // Ends any reliance on the first source, by holding the elements unless `recover_from` has replaced it.
  void detach() const;

  // Stops holding the elements, since `source` can rebuild them exactly.
  void recover_from(Source source) const;

  // The form called `name`, which `make` builds once for all who ask.
  template <class Form, class Make>
  std::shared_ptr<const Form> form(const std::string& name, const Make& make) const {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void>& slot = forms_[name];
    if (!slot) slot = std::make_shared<const Form>(make());
    return std::static_pointer_cast<const Form>(slot);
  }

 private:
  DType dtype_;
  Shape shape_;
  mutable std::recursive_mutex mutex_;
  mutable Source source_;
  mutable bool recoverable_ = false;
  mutable Tensor held_;
  mutable std::weak_ptr<std::byte> lent_;
  mutable std::map<std::string, std::shared_ptr<const void>> forms_;
};

using WeightPtr = std::shared_ptr<const Weight>;

}  // namespace oarlock
