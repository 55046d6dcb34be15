// The checks that programs written for Paddle 0.15 and 1.0 use. A failure throws EnforceNotMet, whose message
// quotes the check as it was written.
#pragma once

#include <cmath>
#include <string>

#include "paddle/include/paddle_infer_declare.h"

namespace paddle {
namespace platform {

template <typename Condition, typename... Remarks>
void Enforce(const char* check, const char* file, int line, const Condition& condition, const Remarks&...) {
  if (!condition) throw EnforceNotMet(std::string(file) + ":" + std::to_string(line) + ": failed: " + check);
}

template <typename First, typename... Remarks>
const First& FirstOf(const First& first, const Remarks&...) {
  return first;
}

}  // namespace platform
}  // namespace paddle

#define PADDLE_ENFORCE(...) ::paddle::platform::Enforce(#__VA_ARGS__, __FILE__, __LINE__, __VA_ARGS__)
#define PADDLE_THROW(...) throw ::paddle::platform::EnforceNotMet(#__VA_ARGS__)

#define PADDLE_ENFORCE_COMPARE(left, relation, ...)                                     \
  ::paddle::platform::Enforce(#left " " #relation " " #__VA_ARGS__, __FILE__, __LINE__, \
                              (left)relation ::paddle::platform::FirstOf(__VA_ARGS__))

#define PADDLE_ENFORCE_EQ(left, ...) PADDLE_ENFORCE_COMPARE(left, ==, __VA_ARGS__)
#define PADDLE_ENFORCE_NE(left, ...) PADDLE_ENFORCE_COMPARE(left, !=, __VA_ARGS__)
#define PADDLE_ENFORCE_LT(left, ...) PADDLE_ENFORCE_COMPARE(left, <, __VA_ARGS__)
#define PADDLE_ENFORCE_LE(left, ...) PADDLE_ENFORCE_COMPARE(left, <=, __VA_ARGS__)
#define PADDLE_ENFORCE_GT(left, ...) PADDLE_ENFORCE_COMPARE(left, >, __VA_ARGS__)
#define PADDLE_ENFORCE_GE(left, ...) PADDLE_ENFORCE_COMPARE(left, >=, __VA_ARGS__)
#define PADDLE_ENFORCE_NOT_NULL(...) PADDLE_ENFORCE(__VA_ARGS__)
