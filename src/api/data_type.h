// Between the public element types and the engine's.
#pragma once

#include <optional>

#include "base/dtype.h"
#include "paddle_tensor.h"

namespace oarlock {

// Nothing for a number that is no DataType.
std::optional<DType> engine_type(paddle_infer::DataType type);

paddle_infer::DataType public_type(DType dtype);

}  // namespace oarlock
