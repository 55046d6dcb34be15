// One GPU, reached through the optional library, and what all models on it share. Every failure is an Error.
#pragma once

#include <map>
#include <mutex>

#include "backends/cuda/options.h"
#include "backends/cuda/plugin.h"
#include "base/tensor.h"

namespace oarlock::cuda {

// Owns something of the plug-in's: memory, a stream, a plan or a graph.
using Resource = std::shared_ptr<void>;

// What follows the name in a kernel's definition.
struct KernelSource {
  size_t words;
  std::string body;
};

class Device {
 public:
  // It lasts as long as the process.
  static Device& open(int index);

  // In a forked child, not even the pinned memory may be touched: it is not there.
  static void require_callable();

  template <class... Parameters, class... Arguments>
  void call(Plugin::Message (*Plugin::*function)(void*, Parameters...), Arguments... arguments) const {
    require_callable();
    check((plugin_.*function)(gpu_, arguments...));
  }

  Resource own(void* object, Plugin::Message (*Plugin::*free)(void*, void*), Resource needed = {}) const;
  Resource allocate(MemoryKind kind, int64_t bytes) const;

  // Between any two kinds of memory, on the default stream. It returns when the copy is complete.
  void copy_now(void* target, const void* source, int64_t bytes) const;

  void wait_for_default_stream() const { call(&Plugin::wait, nullptr); }

  // Whether both ends of the range are in this GPU's memory.
  bool holds(const void* first, int64_t bytes) const;

  // Equal weights are held once, whichever model or variant they belong to.
  Resource upload(const Tensor& weight);

  // Those that the process does not have yet are compiled together, or read from the cache.
  std::vector<void*> kernels(std::span<const KernelSource> sources, const Options& options);

 private:
  Device(const Plugin& plugin, int index);

  void check(Plugin::Message message) const;
  void* load_module(const std::string& source, const Options& options) const;

  const Plugin& plugin_;
  int index_;
  void* gpu_ = nullptr;
  std::string identity_;

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<void>> weights_;  // By digest.
  std::map<std::string, void*> kernels_;                // By name.
};

}  // namespace oarlock::cuda
