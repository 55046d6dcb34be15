#include "base/memory.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

#include "base/error.h"
#include "base/platform.h"
#include "base/sizes.h"

namespace oarlock {
namespace {

// From here on a block has pages of its own, which go back to the system when it is dropped.
constexpr int64_t kOwnPagesBytes = 256 << 10;

[[noreturn]] void out_of_memory(int64_t bytes) {
  throw Error(Error::Kind::kExhausted,
              format("there is no room for {} MB of memory; use a smaller input or batch", bytes >> 20));
}

}  // namespace

Buffer allocate(int64_t bytes) {
  if (bytes >= kOwnPagesBytes) {
    std::byte* pages = bytes <= memory_limit() ? map_pages(bytes) : nullptr;
    if (pages == nullptr) out_of_memory(bytes);
    return {pages, [bytes](std::byte* block) { unmap_pages(block, bytes); }};
  }
  // Aligning by hand keeps to the allocator's fast path, which its aligned form leaves.
  auto* block = new std::byte[bytes + kAlignment];
  std::byte* aligned = block + (kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment);
  return {aligned, [block](std::byte*) { delete[] block; }};
}

struct BufferPool::Idle {
  struct Block {
    Buffer buffer;
    int64_t bytes = 0;
  };

  // A fixed number of places, since a deleter cannot report a failed allocation.
  std::array<Block, 32> blocks;
  std::mutex mutex;

  void put(Block block) {
    const std::lock_guard lock(mutex);
    std::swap(block, *std::ranges::min_element(blocks, {}, &Block::bytes));
  }

  // The smallest block that is large enough. Otherwise the largest is dropped, as the new one will replace
  // it.
  Block take(int64_t bytes) {
    const std::lock_guard lock(mutex);
    Block* best = nullptr;
    for (Block& block : blocks) {
      if (block.bytes >= bytes && (best == nullptr || block.bytes < best->bytes)) best = &block;
    }
    if (best != nullptr) return std::exchange(*best, {});
    *std::ranges::max_element(blocks, {}, &Block::bytes) = {};
    return {};
  }
};

BufferPool::BufferPool() : idle_(std::make_shared<Idle>()) {}

Buffer BufferPool::take(int64_t bytes) {
  if (bytes < kOwnPagesBytes) return allocate(bytes);
  Idle::Block block = idle_->take(bytes);
  if (!block.buffer) block = {allocate(bytes), bytes};
  std::byte* data = block.buffer.get();
  return {data, [pool = std::weak_ptr(idle_), block = std::move(block)](std::byte*) mutable {
            if (const auto idle = pool.lock()) idle->put(std::move(block));
          }};
}

int64_t BufferPool::release() {
  const std::lock_guard lock(idle_->mutex);
  int64_t bytes = 0;
  for (Idle::Block& block : idle_->blocks) bytes += std::exchange(block, {}).bytes;
  return bytes;
}

}  // namespace oarlock
