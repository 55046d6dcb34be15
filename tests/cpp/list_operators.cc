// Prints a line of family, dialect and name for each built-in operator. scripts/list_operators.py reads it.
#include <cstdio>

#include "operators/table.h"

int main() {
  constexpr std::array kDialects{"legacy", "pir", "anakin"};
  for (const auto& [key, definition] : oarlock::builtin_operators().entries()) {
    const std::string line = oarlock::format("{} {} {}", definition->family,
                                             kDialects.at(static_cast<size_t>(key.first)), key.second);
    std::puts(line.c_str());
  }
}
