// Lists of integers, as shapes and offsets are written.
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

}  // namespace oarlock
