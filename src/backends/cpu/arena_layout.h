// Places blocks in one stretch of memory, reusing the room of those that are finished with.
#pragma once

#include <algorithm>
#include <vector>

#include "base/memory.h"
#include "base/sizes.h"

namespace oarlock::cpu {

class ArenaLayout {
 public:
  // The smallest gap that fits, or else the end.
  int64_t take(int64_t bytes) {
    bytes = padded(bytes);
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->bytes >= bytes && (best == gaps_.end() || gap->bytes < best->bytes)) best = gap;
    }
    if (best == gaps_.end()) {
      if (gaps_.empty() || gaps_.back().end() != size_) gaps_.push_back({size_, 0});
      best = gaps_.end() - 1;
      best->bytes = bytes;
      size_ = checked_add(best->offset, bytes);
    }
    const int64_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) gaps_.erase(best);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    auto gap =
        gaps_.insert(std::ranges::upper_bound(gaps_, offset, {}, &Gap::offset), {offset, padded(bytes)});
    if (gap + 1 != gaps_.end() && gap->end() == gap[1].offset) {
      gap->bytes += gap[1].bytes;
      gaps_.erase(gap + 1);
    }
    if (gap != gaps_.begin() && gap[-1].end() == gap->offset) {
      gap[-1].bytes += gap->bytes;
      gaps_.erase(gap);
    }
  }

  int64_t size() const { return size_; }

 private:
  struct Gap {
    int64_t offset, bytes;
    int64_t end() const { return offset + bytes; }
  };

  static int64_t padded(int64_t bytes) { return checked_add(bytes, kAlignment) / kAlignment * kAlignment; }

  std::vector<Gap> gaps_;  // By offset, and never touching.
  int64_t size_ = 0;
};

}  // namespace oarlock::cpu
