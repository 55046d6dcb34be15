// One GPU, reached through the optional library. Every failure is an Error.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "backends/tensorrt/plugin.h"

namespace oarlock::tensorrt {

class Device {
 public:
  // An engine, or a context, which keeps its engine alive.
  using Handle = std::shared_ptr<void>;

  // The library is the file that OARLOCK_TENSORRT_LIBRARY names; else it lies beside this one, or on the
  // loader's path.
  explicit Device(int index);

  // The GPU and the versions of its libraries.
  const std::string& identity() const { return identity_; }

  // Gives the plan. `request` needs neither its device nor its callbacks.
  std::string build(OarlockBuild request, const std::function<bool()>& is_cancelled) const;

  Handle load_engine(std::string_view plan) const;
  Handle open_context(const Handle& engine) const;
  void run(const Handle& context, std::span<const OarlockHostTensor> inputs,
           std::span<const OarlockHostTensor> outputs) const;

 private:
  const OarlockTensorRt* library_;
  int index_;
  std::string identity_;
};

}  // namespace oarlock::tensorrt
