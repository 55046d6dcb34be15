// Runs the parts of a cut graph in turn: its groups on a second backend, and the rest on the CPU's.
#pragma once

#include "backends/backend.h"
#include "passes/cut.h"

namespace oarlock::mixed {

// A graph that no pass has seen, for the CPU.
std::unique_ptr<Executable> compile_natively(const Values& outputs, bool optimize);

using GroupCompiler = std::function<std::unique_ptr<Executable>(const Part& group)>;

std::unique_ptr<Executable> compile(const Cut& cut, bool optimize, const GroupCompiler& compile_group);

}  // namespace oarlock::mixed
