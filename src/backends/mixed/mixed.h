// Runs the parts of a cut graph in turn: each on the backend that it was compiled for.
#pragma once

#include "backends/backend.h"
#include "passes/cut.h"

namespace oarlock::mixed {

// A graph that no pass has seen, for the CPU.
std::unique_ptr<Executable> compile_natively(const Values& outputs, bool optimize);

using PartCompiler = std::function<std::unique_ptr<Executable>(const Part& part)>;

std::unique_ptr<Executable> compile(const Cut& cut, const PartCompiler& compile_part);

}  // namespace oarlock::mixed
