// Between the C++ API's types and the engine's.
#pragma once

#include <limits>
#include <mutex>
#include <new>
#include <stdexcept>
#include <vector>

#include "api/session.h"
#include "paddle_infer_declare.h"

namespace oarlock {

// Runs `body`, and turns the engine's exceptions into the public one.
template <class Body>
decltype(auto) at_boundary(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw paddle::platform::EnforceNotMet(error.what());
  } catch (const std::bad_alloc&) {
    throw paddle::platform::EnforceNotMet(kNoMemory);
  } catch (const std::length_error&) {
    throw paddle::platform::EnforceNotMet(kNoMemory);
  }
}

// The same, once no other thread is using the session.
template <class Body>
decltype(auto) in_turn(Session& session, const Body& body) {
  return at_boundary([&]() -> decltype(auto) {
    const std::lock_guard turn(session);
    return body();
  });
}

inline int narrow_to_int(int64_t size) {
  require(size <= std::numeric_limits<int>::max(), "the size {} does not fit this API's int", size);
  return static_cast<int>(size);
}

inline Shape engine_shape(const std::vector<int>& shape) { return {shape.begin(), shape.end()}; }

inline std::vector<int> public_shape(const Shape& shape) {
  std::vector<int> extents(shape.size());
  std::ranges::transform(shape, extents.begin(), narrow_to_int);
  return extents;
}

// The engine's offsets are signed, the API's are not.
template <class To, class From>
std::vector<std::vector<To>> convert_lod(const std::vector<std::vector<From>>& lod) {
  std::vector<std::vector<To>> levels;
  levels.reserve(lod.size());
  for (const std::vector<From>& offsets : lod) levels.emplace_back(offsets.begin(), offsets.end());
  return levels;
}

}  // namespace oarlock
