// Renames a draft's variables so that each is assigned once.
#pragma once

#include "formats/draft.h"

namespace oarlock {

// What a block assigns outside itself becomes a result of its "if", or a loop value of its "while". The
// draft's parameters keep their ids.
Program to_single_assignment(Draft draft);

}  // namespace oarlock
