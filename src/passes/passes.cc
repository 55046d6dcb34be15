#include "passes/passes.h"

namespace oarlock {

Values run_passes(const Values& outputs, bool optimize) {
  const Values arranged = sink_transposes(fold_constants(outputs));
  return fold_constants(optimize ? join_views(skip_unread_rows(simplify(arranged))) : arranged);
}

}  // namespace oarlock
