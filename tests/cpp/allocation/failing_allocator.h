// Stands between the whole program and glibc's malloc and mmap, to count blocks and to refuse them.
#pragma once

#include <cstdint>

namespace allocation_test {

// Those of malloc and its relatives, on any thread.
int64_t live_blocks();
int64_t mapped_bytes();

// While it lives, this thread's allocation number `first` fails. If `lasting`, so do all after it.
class Failure {
 public:
  Failure(int64_t first, bool lasting);
  ~Failure();
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;

  static bool has_happened();
};

}  // namespace allocation_test
