// What the plug-in's driver calls need of cuBLASLt and cuDNN. The GPU's context is current in every call, and
// a failure is a std::runtime_error.
#pragma once

#include <cuda.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "backends/cuda/plugin.h"

namespace oarlock::cuda {

// An operation that is ready to be put on its stream.
class ChosenAlgorithm {
 public:
  virtual ~ChosenAlgorithm() = default;
  virtual void execute(void* const* tensors, void* scratch) = 0;

  int64_t scratch_bytes = 0;
};

// A library's state for one stream. It outlives its algorithms.
class Library {
 public:
  virtual ~Library() = default;

  // Null if the library cannot do it.
  virtual std::unique_ptr<ChosenAlgorithm> choose(const Operation& operation) = 0;
};

std::unique_ptr<Library> open_cublaslt(CUstream stream);
std::unique_ptr<Library> open_cudnn(CUstream stream);

// Owns a handle that `kDestroy` frees. Freeing fails only on a GPU that has failed, which other calls report.
template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    static_cast<void>(kDestroy(handle));
  }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

}  // namespace oarlock::cuda

// Calls one of NVIDIA's functions, and gives its status and its name to the file's own `check`.
#define OARLOCK_CHECKED(function, ...) check(function(__VA_ARGS__), #function)
