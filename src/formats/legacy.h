// Reads the protobuf programs of Fluid and Paddle 2.x.
#pragma once

#include "formats/draft.h"

namespace oarlock {

Draft read_legacy_draft(std::string_view bytes);

}  // namespace oarlock
