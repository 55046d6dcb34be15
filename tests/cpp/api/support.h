// The fixtures of scripts/fixtures/make_api.py, and what the API's tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "paddle_inference_api.h"

namespace api_test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

inline std::string fixture(const std::string& path) { return OARLOCK_FIXTURES "/api/" + path; }

inline std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// A tensor of the dense model as Paddle computed it, for a batch of two.
template <class T = float>
std::vector<T> recorded(const std::string& name) {
  std::ifstream file(fixture("dense/values.txt"));
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name + " ")) continue;
    std::istringstream values(line.substr(name.size()));
    return {std::istream_iterator<T>(values), {}};
  }
  throw std::invalid_argument("no values for " + name);
}

// The message of the API's exception, or nothing if `body` returns.
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const paddle::platform::EnforceNotMet& error) {
    return error.what();
  }
  return "";
}

template <class Body>
std::string log_of(const Body& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

// Calls `body(index)` on that many threads at once.
template <class Body>
void on_threads(int count, const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

}  // namespace api_test
