// How an optional library reports a failure, since no exception may cross its interface.
#pragma once

#include <exception>
#include <string>

namespace oarlock::gpu {

// Null, or the message of what `body` threw, which lasts until this thread's next call from the same place.
template <class Body>
const char* message_of(const Body& body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace oarlock::gpu
