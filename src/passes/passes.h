// Rewrites that hold on any device. Each takes a graph's outputs and returns those of an equivalent graph.
#pragma once

#include "graph/value.h"

namespace oarlock {

// Whether a constant value is better stored than computed: not if it mostly repeats a few numbers.
bool worth_folding(const Value& value);

Values fold_constants(const Values& outputs);
Values sink_transposes(const Values& outputs);
Values simplify(const Values& outputs);
Values skip_unread_rows(const Values& outputs);
Values join_views(const Values& outputs);

// All of the passes, in order. Without `optimize`, only those that the tuned kernels depend on.
Values run_passes(const Values& outputs, bool optimize);

}  // namespace oarlock
