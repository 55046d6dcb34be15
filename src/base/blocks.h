// Memory from the system, beneath `allocate` and a run's limit.
#pragma once

#include "base/memory.h"

namespace oarlock {

// From here on a block has pages of its own, which go back to the system when it is dropped.
inline constexpr int64_t kOwnPagesBytes = 256 << 10;

// Uninitialised memory with one owner.
class MemoryBlock {
 public:
  MemoryBlock() = default;

  // Throws an Error, before it touches anything, if the machine or the container has no room.
  explicit MemoryBlock(int64_t bytes);
  ~MemoryBlock();
  MemoryBlock(MemoryBlock&& other) noexcept;
  MemoryBlock& operator=(MemoryBlock other) noexcept;

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

  // Gives the system the pages after the first `kept` bytes, and returns how much it gained. They stay
  // usable.
  int64_t discard_after(int64_t kept) const;

 private:
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

// Scratch memory that serves run after run.
class Arena {
 public:
  // The contents last until the next call.
  std::byte* reserve(int64_t bytes);

  // Gives the system all but `kept` bytes, and returns how many.
  int64_t shrink(int64_t kept);

  int64_t used() const { return used_; }

  // Serves from the caller's `used()` bytes until it must grow, so that tests can fence them.
  void move_to(std::byte* memory) { data_ = memory; }

 private:
  MemoryBlock block_;
  std::byte* data_ = nullptr;
  int64_t used_ = 0;  // The most since the last shrink.
};

// Refuses memory that the run's limit or the machine could not give: for a table, before it is made.
void require_room(int64_t count, int64_t bytes_each);

// If `buffer` is ours, and has more than `slack` beyond `used` bytes, the system gets that back.
int64_t trim_buffer(const Buffer& buffer, int64_t used, int64_t slack);

}  // namespace oarlock
