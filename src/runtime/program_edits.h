// Changes to a Program before it is planned.
#pragma once

#include <functional>

#include "formats/program.h"

namespace oarlock {

// Calls `visit` for each variable that the operation or its blocks read.
void for_each_read(const Operation& operation, const std::function<void(VariableId)>& visit);

// Calls `visit` for each variable that the operation itself assigns.
void for_each_result(const Operation& operation, const std::function<void(VariableId)>& visit);

// Makes the named variables of the main block the program's outputs. A name means its last assignment.
void choose_outputs(Program& program, const std::vector<std::string>& names);

using OperationTest = std::function<bool(const Operation&)>;

// Drops the operations that the outputs do not depend on, unless `has_effect`. Returns which variables are
// read.
std::vector<bool> remove_unused(Program& program, const OperationTest& has_effect);

// Moves each operation that `is_pure` and gives the same result on every turn of a loop to just before the
// loop, under a test that the loop runs at all.
void hoist_loop_invariants(Program& program, const OperationTest& is_pure);

}  // namespace oarlock
