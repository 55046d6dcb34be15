// Reads the JSON programs of Paddle 3.
#pragma once

#include "formats/draft.h"

namespace oarlock {

Draft read_pir_draft(std::string_view text);

}  // namespace oarlock
