// Pictures of a model, through Graphviz.
#pragma once

#include <filesystem>
#include <set>

#include "runtime/core_graphs.h"

namespace oarlock {

// The operators of the model's file, in Graphviz's language. Those of the `unsupported` types stand out.
std::string draw_program(const Program& program, const std::set<std::string>& unsupported);

// The core operators that a backend receives.
std::string draw_optimized(const CoreGraphs& core);

// As it is for .dot or .gv; otherwise through `dot`, in the format that the extension names.
void save_drawing(const std::string& drawing, const std::filesystem::path& path);

}  // namespace oarlock
