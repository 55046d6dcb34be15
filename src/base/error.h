// The one exception type. A message names the place, the fact and the remedy; callers add the place as it
// rises.
#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace oarlock {

class Error : public std::exception {
 public:
  enum class Kind {
    kInvalid,      // The model or the input is wrong.
    kUnsupported,  // It may be right, but Oarlock cannot run it.
    kExhausted,    // Memory or time ran out, or the run was cancelled.
  };

  Error(Kind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  Kind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

  // "fact" becomes "place: fact".
  void add_place(std::string_view place) { message_ = format("{}: {}", place, message_); }

 private:
  Kind kind_;
  std::string message_;
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view pattern, const Args&... arguments) {
  throw Error(Error::Kind::kInvalid, format(pattern, arguments...));
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void unsupported(std::string_view pattern, const Args&... arguments) {
  throw Error(Error::Kind::kUnsupported, format(pattern, arguments...));
}

// The arguments become text only on failure.
template <class... Args>
void require(bool condition, std::string_view pattern, const Args&... arguments) {
  if (!condition) [[unlikely]] {
    fail(pattern, arguments...);
  }
}

// Runs `body`, and puts `place()` before the message of any Error that it throws.
template <class Place, class Body>
decltype(auto) at_place(const Place& place, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (Error& error) {
    error.add_place(place());
    throw;
  }
}

}  // namespace oarlock
