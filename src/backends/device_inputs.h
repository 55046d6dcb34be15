// Inputs that a caller has left in a GPU's memory.
//
// To the runtime each is an ordinary tensor, its twin, whose elements are filled in only if something on the
// host is about to read them. A backend on that GPU reads the original instead.
#pragma once

#include <functional>

#include "base/tensor.h"

namespace oarlock {

// Governs the run on this thread while it lives. The static functions do nothing outside one.
class DeviceInputs {
 public:
  using Download = std::function<void(const Tensor& twin, const void* original)>;

  explicit DeviceInputs(Download download);
  ~DeviceInputs();
  DeviceInputs(const DeviceInputs&) = delete;
  DeviceInputs& operator=(const DeviceInputs&) = delete;

  void add(const Tensor& twin, const void* original);

  // The original, or null if the tensor's own elements are good.
  static const void* find(const Tensor& tensor);

  static void fetch(std::span<const Tensor> tensors);
  static void fetch_all();

 private:
  struct Input {
    Tensor twin;
    const void* original;
  };

  Download download_;
  std::vector<Input> unfetched_;
  DeviceInputs* outer_;
};

}  // namespace oarlock
