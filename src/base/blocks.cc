#include "base/blocks.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "base/fork.h"
#include "base/platform.h"
#include "base/run_guard.h"
#include "base/sizes.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size)
#define ASAN_UNPOISON_MEMORY_REGION(data, size)
#endif

namespace oarlock {
namespace {

// Asking the system what is left takes about as long as touching 1 MB, so a thread asks only each time that
// it has grown by this much, and leaves as much free.
int64_t unasked_bytes() {
  static const int64_t kBytes = std::min<int64_t>(32 << 20, memory_limit() / 32);
  return kBytes;
}

thread_local int64_t growth = 0;

[[noreturn]] void out_of_memory(int64_t bytes, std::string_view reason) {
  throw Error(Error::Kind::kExhausted,
              format("there is no room for {} MB of memory, {}; use a smaller input or batch",
                     (bytes >> 20) + 1, reason));
}

// The system hands out pages that it does not have, and kills the process when they are touched. So the
// untouched pages of large blocks count as taken.
class LargeBlocks {
 public:
  static LargeBlocks& instance() {
    static auto* const kInstance = new LargeBlocks;
    return *kInstance;
  }

  void require_room(int64_t bytes) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    check(bytes);
  }

  void add(std::byte* pages, int64_t bytes) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    check(bytes);
    sizes_[pages] = bytes;
  }

  void remove(std::byte* pages) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    sizes_.erase(pages);
  }

 private:
  void check(int64_t bytes) const {
    int64_t room = available_memory() - unasked_bytes();
    for (const auto& [pages, size] : sizes_) room -= size;
    for (const auto& [pages, size] : sizes_) {
      if (room < bytes) room += resident_bytes(pages, size);
    }
    if (room < bytes) out_of_memory(bytes, format("since {} MB is left", std::max<int64_t>(room, 0) >> 20));
    growth = 0;
  }

  std::mutex mutex_;
  std::map<std::byte*, int64_t> sizes_;
};

void require_within_machine(int64_t bytes) {
  if (bytes > memory_limit())
    out_of_memory(bytes, format("since the machine or container has {} MB", memory_limit() >> 20));
}

}  // namespace

MemoryBlock::MemoryBlock(int64_t bytes) : MemoryBlock() {
  require_within_machine(bytes);
  const bool large = bytes >= std::max(unasked_bytes(), kOwnPagesBytes);
  if (!large && growth + bytes >= unasked_bytes()) LargeBlocks::instance().require_room(bytes);
  if (bytes < kOwnPagesBytes) {
    // Aligning by hand keeps to the allocator's fast path, which its aligned form leaves.
    auto* start = new std::byte[bytes + kAlignment];
    const auto offset = static_cast<int64_t>(kAlignment - reinterpret_cast<uintptr_t>(start) % kAlignment);
    data_ = start + offset;
    data_[-1] = static_cast<std::byte>(offset);
    ASAN_POISON_MEMORY_REGION(start, offset);
    ASAN_POISON_MEMORY_REGION(data_ + bytes, kAlignment - offset);
  } else {
    data_ = map_pages(bytes);
    if (data_ == nullptr) out_of_memory(bytes, "which the system refused");
  }
  size_ = bytes;
  growth += bytes;
  if (large) LargeBlocks::instance().add(data_, bytes);
}

MemoryBlock::~MemoryBlock() {
  if (data_ == nullptr) return;
  growth = std::max<int64_t>(growth - size_, 0);
  if (size_ < kOwnPagesBytes) {
    ASAN_UNPOISON_MEMORY_REGION(data_ - 1, 1);
    delete[](data_ - static_cast<int>(data_[-1]));
    return;
  }
  if (size_ >= unasked_bytes()) LargeBlocks::instance().remove(data_);
  unmap_pages(data_, size_);
}

MemoryBlock::MemoryBlock(MemoryBlock&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

MemoryBlock& MemoryBlock::operator=(MemoryBlock other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

int64_t MemoryBlock::discard_after(int64_t kept) const {
  return size_ >= kOwnPagesBytes && kept < size_ ? discard_pages(data_ + kept, size_ - kept) : 0;
}

std::byte* Arena::reserve(int64_t bytes) {
  RunGuard::charge_arena(bytes);
  // Discarded pages are asked for anew, since the system may have given their room to others.
  if (bytes > block_.size() || bytes - used_ >= unasked_bytes()) {
    block_ = {};  // First, so that the old and the new are never both held.
    data_ = nullptr;
    used_ = 0;
    block_ = MemoryBlock(bytes);
    data_ = block_.data();
  }
  used_ = std::max(used_, bytes);
  return data_;
}

int64_t Arena::shrink(int64_t kept) {
  if (used_ <= kept) return 0;
  block_.discard_after(kept);
  return std::exchange(used_, kept) - kept;
}

void require_room(int64_t count, int64_t bytes_each) {
  const int64_t bytes = checked_multiply(count, bytes_each);
  RunGuard::require_room(bytes);
  require_within_machine(bytes);
  if (bytes >= unasked_bytes()) LargeBlocks::instance().require_room(bytes);
}

}  // namespace oarlock
