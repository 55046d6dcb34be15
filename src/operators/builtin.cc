#include "operators/table.h"

namespace oarlock {

#define FAMILY(name) void add_##name##_operators(OperatorTable& table);
#include "operators/families.inc"
#undef FAMILY

const OperatorTable& builtin_operators() {
  // Never destroyed, since another thread may be loading a model while the process exits.
  static const OperatorTable* const kTable = [] {
    auto table = std::make_unique<OperatorTable>();
#define FAMILY(name)          \
  table->begin_family(#name); \
  add_##name##_operators(*table);
#include "operators/families.inc"
#undef FAMILY
    return table.release();
  }();
  return *kTable;
}

}  // namespace oarlock
