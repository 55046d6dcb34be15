#include "base/memory.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/blocks.h"
#include "base/fork.h"
#include "base/run_guard.h"

namespace oarlock {
namespace {

// Dropped blocks, in a fixed number of places, since a deleter cannot report a failed allocation.
class Shelf {
 public:
  void put(MemoryBlock block) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    std::swap(block, *std::ranges::min_element(blocks_, {}, &MemoryBlock::size));
  }

  // The smallest block that is large enough. Otherwise the largest is dropped, as the new one will replace
  // it.
  MemoryBlock take(int64_t bytes) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    MemoryBlock* best = nullptr;
    for (MemoryBlock& block : blocks_) {
      if (block.size() >= bytes && (best == nullptr || block.size() < best->size())) best = &block;
    }
    if (best != nullptr) return std::move(*best);
    *std::ranges::max_element(blocks_, {}, &MemoryBlock::size) = {};
    return {};
  }

  int64_t clear() {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    int64_t bytes = 0;
    for (MemoryBlock& block : blocks_) bytes += std::exchange(block, {}).size();
    return bytes;
  }

 private:
  std::array<MemoryBlock, 32> blocks_;
  std::mutex mutex_;
};

// The deleter of every Buffer that is made here.
struct Owner {
  MemoryBlock block;
  Charge charge;
  std::weak_ptr<Shelf> shelf;

  void operator()(std::byte* /*data*/) {
    RunGuard::give_back(charge);
    if (const auto home = shelf.lock()) home->put(std::move(block));
    block = {};
  }
};

Buffer own(Owner owner) {
  std::byte* data = owner.block.data();
  return {data, std::move(owner)};
}

}  // namespace

Buffer allocate(int64_t bytes) {
  const Charge charge = RunGuard::charge(bytes);
  return own({MemoryBlock(bytes), charge});
}

int64_t trim_buffer(const Buffer& buffer, int64_t used, int64_t slack) {
  const auto* owner = std::get_deleter<Owner>(buffer);
  if (owner == nullptr || buffer.get() != owner->block.data() || owner->block.size() - used <= slack)
    return 0;
  return owner->block.discard_after(used);
}

struct BufferPool::Idle : Shelf {};

BufferPool::BufferPool() : idle_(std::make_shared<Idle>()) {}

Buffer BufferPool::take(int64_t bytes) {
  if (bytes < kOwnPagesBytes) return allocate(bytes);
  const Charge charge = RunGuard::charge(bytes);
  MemoryBlock block = idle_->take(bytes);
  return own({block.data() != nullptr ? std::move(block) : MemoryBlock(bytes), charge, idle_});
}

int64_t BufferPool::release() { return idle_->clear(); }

}  // namespace oarlock
