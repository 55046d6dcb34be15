// What the runtime needs of a backend: compile once, bind when shapes change, run.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/blocks.h"
#include "base/profile.h"
#include "graph/value.h"

namespace oarlock {

// One context's resources, which all of its segments use in turn.
struct Workspace {
  int threads = 1;
  Profile* profile = nullptr;
  BufferPool pool;
  Arena scratch;

  // Its contents last until the next call.
  std::byte* arena(int64_t bytes) { return scratch.reserve(bytes); }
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
