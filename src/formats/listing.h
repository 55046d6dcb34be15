// A program as text, one operation a line.
#pragma once

#include <string>

#include "formats/program.h"

namespace oarlock {

// A name's second assignment is shown as "name'1", and kUnassigned as "_".
std::string to_text(const Program& program);

}  // namespace oarlock
