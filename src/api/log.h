// The few lines that the API writes to standard error.
#pragma once

#include <cstdio>
#include <string>

namespace oarlock {

inline void log_line(const std::string& message) { std::fprintf(stderr, "oarlock: %s\n", message.c_str()); }

}  // namespace oarlock
