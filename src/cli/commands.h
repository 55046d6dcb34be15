// The subcommands. main.cc alone knows the flags, since their parser is slow to compile; each subcommand is a
// struct of options here and a file of its own.
#pragma once

#include <string>
#include <vector>

#include "cli/inputs.h"
#include "oarlock_settings.h"

namespace oarlock {

// What every subcommand that takes a model has.
struct CommonOptions {
  Settings settings;
  InputOptions inputs;
  bool json = false;

  Program read_program() const;
  ModelOptions model_options() const;
};

struct RunOptions : CommonOptions {
  std::string output_folder;
};

void run_command(const RunOptions& options);

struct InspectOptions : CommonOptions {};

void inspect_command(const InspectOptions& options);

}  // namespace oarlock
