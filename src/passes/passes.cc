#include "passes/passes.h"

namespace oarlock {

Values run_passes(const Values& outputs, bool optimize) {
  const Values folded = fold_constants(sink_transposes(outputs));
  return optimize ? fold_constants(skip_unread_rows(simplify(folded))) : folded;
}

}  // namespace oarlock
