// Numbers as people write and read them.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace oarlock {

// "1,3,224", with any spaces and perhaps a last comma.
inline std::vector<int64_t> parse_integers(std::string_view text) {
  std::vector<int64_t> numbers;
  for (size_t at = text.find_first_not_of(' '); at < text.size(); at = text.find_first_not_of(' ', at)) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), numbers.emplace_back());
    at = text.find_first_not_of(' ', end - text.data());
    require(error == std::errc() && (at >= text.size() || text[at++] == ','),
            "\"{}\" is not a list of whole numbers with commas between them", text);
  }
  return numbers;
}

inline std::string to_percent(double share, int digits) { return to_fixed(100 * share, digits) + "%"; }

// "4.69 MB" for 4,692,937 and "B".
inline std::string with_prefix(double amount, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  const int digits = prefix == 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  const std::string suffix = format("{}{}", kPrefixes[prefix], unit);
  return to_fixed(amount, digits) + (suffix.empty() ? "" : " ") + suffix;
}

}  // namespace oarlock
