#include "passes/passes.h"

namespace oarlock {

Values run_passes(const Values& outputs, bool /*optimize*/) {
  return fold_constants(sink_transposes(outputs));
}

}  // namespace oarlock
