// What Paddle's optimiser folds onto the end of an operator, and records in that operator's attributes.
#pragma once

#include "operators/op.h"

namespace oarlock {

// An activation under one of the names that fused operators use; an empty name is none. The two numbers are
// oneDNN's: a slope, or the bounds of a clip.
Value named_activation(std::string_view name, const Value& x, double alpha = 0, double beta = 0);

// x after fuse_activation, fused_output_scale, fused_unsqueeze2_axes and fused_reshape2_shape.
Value fused_epilogue(const Op& op, const Value& x);

// In `shape`, 0 copies an extent and -1 is inferred. An empty one changes nothing.
Value fused_reshape(const Value& x, const Shape& shape);

// The input `input` as rows, times the matrix `w`, plus `bias`. Its first `row_axes` axes stay.
Value fully_connected(const Op& op, const Value& weight, int64_t row_axes);

}  // namespace oarlock
