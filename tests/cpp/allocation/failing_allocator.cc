#include "failing_allocator.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>

namespace {

std::atomic<int64_t> blocks = 0;
std::atomic<int64_t> mapped = 0;

struct {
  bool armed, lasting;
  int64_t left;
} thread_local failure;

bool refuses() {
  if (!failure.armed || (failure.left-- != 0 && !(failure.lasting && failure.left < 0))) return false;
  errno = ENOMEM;
  return true;
}

void* counted(void* block) {
  if (block != nullptr) ++blocks;
  return block;
}

int64_t whole_pages(size_t bytes) {
  return static_cast<int64_t>((bytes + getpagesize() - 1) / getpagesize() * getpagesize());
}

}  // namespace

namespace allocation_test {

int64_t live_blocks() { return blocks; }
int64_t mapped_bytes() { return mapped; }

Failure::Failure(int64_t first, bool lasting) { failure = {true, lasting, first}; }
Failure::~Failure() { failure.armed = false; }
bool Failure::has_happened() { return failure.left < 0; }

}  // namespace allocation_test

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t size) noexcept { return refuses() ? nullptr : counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept {
  return refuses() ? nullptr : counted(__libc_calloc(count, size));
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return refuses() ? nullptr : counted(__libc_memalign(alignment, size));
}

void* realloc(void* block, size_t size) noexcept {
  if (block == nullptr) return malloc(size);
  return refuses() ? nullptr : __libc_realloc(block, size);
}

void free(void* block) noexcept {
  if (block != nullptr) --blocks;
  __libc_free(block);
}

void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) noexcept {
  const auto pages = refuses() ? -1 : syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
  if (pages != -1) mapped += whole_pages(bytes);
  return reinterpret_cast<void*>(pages);
}

int munmap(void* pages, size_t bytes) noexcept {
  mapped -= whole_pages(bytes);
  return static_cast<int>(syscall(SYS_munmap, pages, bytes));
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
