// Reads Anakin's models (.anakin.bin), versions 0.1 to 1.1.
#pragma once

#include "formats/draft.h"

namespace oarlock {

// The variables have their nodes' names, and the parameters have their weights already. No Input, Output,
// Split or fused node remains.
Draft read_anakin_draft(std::string_view bytes);

}  // namespace oarlock
