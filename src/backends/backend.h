// What the runtime needs of a backend: compile once, bind when shapes change, run.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/profile.h"
#include "graph/value.h"

namespace oarlock {

// One context's resources, which all of its segments use in turn.
struct Workspace {
  int threads = 1;
  Profile* profile = nullptr;
  BufferPool pool;

  // Scratch memory, which only grows. Its contents last until the next call.
  std::byte* arena(int64_t bytes) {
    if (bytes > arena_bytes) {
      release_arena();
      arena_buffer = allocate(bytes);
      arena_bytes = bytes;
    }
    return arena_buffer.get();
  }

  int64_t release_arena() {
    arena_buffer.reset();
    return std::exchange(arena_bytes, 0);
  }

  Buffer arena_buffer;
  int64_t arena_bytes = 0;
};

// One context's state for one compiled graph.
class Session {
 public:
  virtual ~Session() = default;

  // `extents` lives until the next bind.
  virtual void bind(const Extents& extents, const Workspace& workspace) = 0;

  // An output may share its elements with an input, a constant or another output.
  virtual void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, Workspace& workspace) = 0;
};

// A compiled graph. It is immutable, and outlives its sessions.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual std::unique_ptr<Session> start() const = 0;
};

}  // namespace oarlock
