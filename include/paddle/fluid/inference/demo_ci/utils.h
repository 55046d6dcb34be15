// The two helpers that Paddle 0.15's demos expect to find installed.
#pragma once

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "paddle/include/paddle_inference_api.h"

namespace paddle {
namespace demo {

inline void split(const std::string& text, char separator, std::vector<std::string>* pieces) {
  pieces->clear();
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) pieces->push_back(piece);
}

template <typename T>
std::string FirstValues(const PaddleBuf& buffer) {
  std::ostringstream text;
  const size_t count = std::min<size_t>(buffer.length() / sizeof(T), 10);
  for (size_t i = 0; i < count; ++i) text << static_cast<const T*>(buffer.data())[i] << ' ';
  return text.str();
}

// The first ten values of a float32 or int64 tensor.
inline std::string SummaryTensor(const PaddleTensor& tensor) {
  if (tensor.dtype == FLOAT32) return FirstValues<float>(tensor.data);
  return tensor.dtype == INT64 ? FirstValues<int64_t>(tensor.data) : std::string();
}

}  // namespace demo
}  // namespace paddle
