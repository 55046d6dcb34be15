// A choice of backends for a model's graphs, in place of the CPU's alone.
#pragma once

#include <string>

#include "backends/backend.h"

namespace oarlock {

// A graph as the operators built it, before any pass.
struct LoweredGraph {
  Values outputs;
  const Symbols& symbols;                // It outlives the executable.
  std::vector<std::string> input_names;  // The model's own, by position.
  bool optimize = true;
};

// It lives as long as the model, and serves any thread.
class Compiler {
 public:
  virtual ~Compiler() = default;
  virtual std::unique_ptr<Executable> compile(const LoweredGraph& graph) const = 0;

  // Frees the blocks of over `kept` bytes that it holds on a device for that workspace, and returns their
  // size.
  virtual int64_t shrink(const Workspace& /*workspace*/, int64_t /*kept*/) const { return 0; }
};

}  // namespace oarlock
