// Describes an Operation to cuDNN's graph interface.
#pragma once

#include <cudnn.h>

#include <span>
#include <vector>

#include "backends/cuda/plugin/libraries.h"

namespace oarlock::cuda {

// cuDNN does not take the graph, or an engine does not.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void check(cudnnStatus_t status, const char* function);

// Copies share the one descriptor.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  Descriptor& set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  template <class T>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, 1, &value);
  }
  Descriptor& set(Name name, std::span<const int64_t> numbers) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(numbers), numbers.data());
  }
  Descriptor& set(Name name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
  }
  Descriptor& finalize();

  // Returns how many there are.
  int64_t read(Name name, cudnnBackendAttributeType_t type, int64_t room, void* values) const;

 private:
  std::shared_ptr<void> handle_;
};

// A tensor's identifier is its Role plus one. Attention's scale, which is passed in host memory, has the
// next.
inline constexpr int64_t kScaleId = kRoles + 1;

struct OperationGraph {
  Descriptor graph;
  std::vector<Descriptor> parts;  // All that it refers to.
};

// `for_any_shape` asks for engines whose compiled kernels serve other shapes too.
OperationGraph describe(const Operation& operation, cudnnHandle_t library, bool for_any_shape);

}  // namespace oarlock::cuda
