// What one clone has on the GPU, and all of its graphs use in turn: a stream, an arena, pinned memory for the
// copies, and the libraries' plans.
#pragma once

#include <unordered_map>

#include "backends/backend.h"
#include "backends/cuda/device.h"

namespace oarlock::cuda {

struct LibraryPlan {
  Resource handle;  // Null if the library declined.
  int64_t scratch_bytes = 0;
};

class Lane {
 public:
  explicit Lane(const Device& device);

  const Device& device() const { return device_; }
  void* stream() const { return stream_.get(); }

  // These move when they grow, and the contents are lost.
  std::byte* arena(int64_t bytes) { return reserve(arena_, MemoryKind::kDevice, bytes); }
  std::byte* staging(int64_t bytes) { return reserve(staging_, MemoryKind::kPinned, bytes); }

  // It expires when the arena is freed, even if the next one has the same address.
  std::weak_ptr<void> watch_arena() const { return arena_.memory; }

  // Frees whichever of the two has over `kept` bytes, and returns their size.
  int64_t shrink(int64_t kept);

  LibraryPlan plan(const Operation& operation);

 private:
  struct Block {
    Resource memory;
    int64_t bytes = 0;
  };

  std::byte* reserve(Block& block, MemoryKind kind, int64_t bytes);

  const Device& device_;
  Resource stream_;
  Block arena_, staging_;
  std::unordered_map<std::string, LibraryPlan> plans_;  // By the bytes of the operation.
};

// Gives all the groups that run in one workspace, which is one clone's, the same lane.
class Lanes {
 public:
  explicit Lanes(const Device& device) : device_(device) {}
  std::shared_ptr<Lane> of(const Workspace& workspace);
  int64_t shrink(const Workspace& workspace, int64_t kept);

 private:
  const Device& device_;
  std::mutex mutex_;
  std::map<const Workspace*, std::weak_ptr<Lane>> lanes_;
};

}  // namespace oarlock::cuda
