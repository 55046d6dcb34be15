#include "base/text.h"

#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace oarlock {

std::string to_text(double number) { return fmt::to_string(number); }
std::string to_text(float number) { return fmt::to_string(number); }
std::string to_fixed(double number, int digits) { return fmt::format("{:.{}f}", number, digits); }

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string fill_pattern(std::string_view pattern, std::span<const std::string> arguments) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const std::string& argument : arguments) store.push_back(std::cref(argument));
  return fmt::vformat(pattern, store);
}

}  // namespace oarlock
