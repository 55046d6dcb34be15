// The offsets that divide a tensor's rows into sequences or pictures, as values of a graph.
#pragma once

#include "operators/op.h"

namespace oarlock {

// Refuses an operand of the input `name` that is not a tensor with a LoD.
void require_lod(const Operand& operand, std::string_view name);

// One int64 level of a LoD. The run checks that it fits that many rows.
Value checked_offsets(const Value& level, Dim rows);

// As Op::offsets, for one operand of the input `name`.
Value offsets_of(const Operand& operand, std::string_view name);

// The sequence that holds each row. The offsets must have been checked against `rows`.
Value owners_of_rows(const Value& offsets, Dim rows);

}  // namespace oarlock
