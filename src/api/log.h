// The few lines that the API writes to standard error.
#pragma once

#include <cstdio>
#include <string>

#include "base/text.h"

namespace oarlock {

inline void log_line(const std::string& message) { std::fprintf(stderr, "oarlock: %s\n", message.c_str()); }

inline void log_absent(std::string_view device) {
  log_line(format("{} was asked for, but this build does not support it; running on the CPU", device));
}

}  // namespace oarlock
