// Text for messages. Any type with a `to_text` overload can fill a "{}".
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

inline std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(double number);
std::string to_text(float number);

template <std::integral T>
std::string to_text(T number) {
  return std::to_string(number);
}

std::string join(std::span<const std::string> parts, std::string_view separator);

// "[1,3,224,224]"
template <class T>
std::string to_text(const std::vector<T>& items) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const auto& item : items) parts.push_back(to_text(item));
  return "[" + join(parts, ",") + "]";
}

// The arguments arrive as text so that fmt is compiled once, not in every file.
std::string fill_pattern(std::string_view pattern, std::span<const std::string> arguments);

// `number` with that many digits after the point, whatever the locale.
std::string to_fixed(double number, int digits);

// fmt's syntax. Widths and alignment apply, as to strings.
template <class... Args>
std::string format(std::string_view pattern, const Args&... arguments) {
  return fill_pattern(pattern, std::array<std::string, sizeof...(Args)>{to_text(arguments)...});
}

}  // namespace oarlock
