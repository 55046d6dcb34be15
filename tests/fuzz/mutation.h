// Random edits for trials.
#pragma once

#include <cstdint>
#include <string>

namespace oarlock::fuzz {

// The trial with an edit more, and now and then one less. A line that is no trial gives a new one. The same
// arguments give the same result.
std::string mutate(const std::string& line, uint64_t seed);

}  // namespace oarlock::fuzz
