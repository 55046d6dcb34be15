// Up to Paddle 2.4, the optimiser for oneDNN left an operator's name as it was and noted in its attributes
// what it had fused into it. Later versions name the result fused_matmul, fused_transpose and so on.
#pragma once

#include "formats/program_desc.h"

namespace oarlock {

// Gives an operator of the old form its later name. Any other stays as it is, and so does a convolution,
// which reads those attributes under either name.
void rename_if_fused(OpDesc& op);

}  // namespace oarlock
