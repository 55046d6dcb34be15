// Gives a program's parameters their weights, from Paddle's tensor records. Only the records' headers are
// read here: a weight reads its elements when they are needed.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "formats/byte_source.h"
#include "formats/program.h"

namespace oarlock {

// For each variable, how many operands and yields name it. A parameter that none does needs no weight.
std::vector<int> count_reads(const Program& program);

// Into the order of a combined file's records, which is that of their names.
void sort_as_stored(const Program& program, std::span<VariableId> parameters);

// From one record after another.
void attach_combined_weights(Program& program, std::vector<VariableId> parameters,
                             const std::shared_ptr<const ByteSource>& source);

// From files in `folder` that have the parameters' names.
void attach_separate_weights(Program& program, std::span<const VariableId> parameters,
                             const std::filesystem::path& folder);

// Refuses a name that would lead out of `folder`.
std::filesystem::path separate_weight_path(const std::filesystem::path& folder, const std::string& name);

}  // namespace oarlock
