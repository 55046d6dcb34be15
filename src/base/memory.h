// Blocks of memory, aligned for any vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace oarlock {

inline constexpr int64_t kAlignment = 64;

using Buffer = std::shared_ptr<std::byte>;

// Uninitialised. Throws an Error that gives the size if the system cannot supply it.
Buffer allocate(int64_t bytes);

// Keeps large blocks that their users have dropped, so that a repeated run touches no new pages.
// Blocks may outlive the pool, and may be dropped on any thread.
class BufferPool {
 public:
  BufferPool();
  Buffer take(int64_t bytes);

  // Frees the idle blocks, and returns their size.
  int64_t release();

 private:
  struct Idle;
  std::shared_ptr<Idle> idle_;
};

}  // namespace oarlock
