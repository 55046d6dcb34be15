// Reads a model of any generation. The format is told from the bytes.
#pragma once

#include <filesystem>
#include <string_view>

#include "formats/program.h"

namespace oarlock {

// `model` is a program file, a prefix or a folder. `params` is the combined weights file, or empty to have it
// found; beside a folder it may be a prefix, as in Paddle 3. Weights keep reading from the open files until
// detached.
Program read_program(const std::filesystem::path& model, const std::filesystem::path& params = {});

// From the bytes of a program and of its combined weights, which must live until the weights are detached.
Program read_program_from_memory(std::string_view model, std::string_view params);

}  // namespace oarlock
