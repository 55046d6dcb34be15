// What a model file may hold. Each limit is far above any real model, and bounds the work of reading one.
#pragma once

#include <cstdint>

#include "base/sizes.h"

namespace oarlock {

inline constexpr int64_t kMaxProgramBytes = int64_t{1} << 31;  // Protobuf's own limit.
inline constexpr int64_t kMaxOperations = 1'000'000;
inline constexpr int64_t kMaxVariables = 4'000'000;
inline constexpr int64_t kMaxOperands = 16'000'000;  // Of all operations together.
inline constexpr int64_t kMaxNameBytes = 4096;
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;
inline constexpr int kMaxNesting = 64;
inline constexpr int kMaxLodLevels = 8;

inline void require_within(int64_t count, int64_t limit, std::string_view what) {
  require(count <= limit, "the model has {} {}, which is past the limit of {}", count, what, limit);
}

// Negative extents are free ones, and become -1.
inline Shape declared_shape(Shape shape) {
  require_within(std::ssize(shape), kMaxRank, "axes in one tensor");
  for (int64_t& extent : shape) {
    require_within(extent, kMaxExtent, "elements along one axis");
    if (extent < 0) extent = -1;
  }
  return shape;
}

}  // namespace oarlock
