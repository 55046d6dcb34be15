// The subcommands. main.cc alone knows the flags, since their parser is slow to compile; each subcommand is a
// struct of options here and a file of its own.
#pragma once

#include <string>
#include <vector>

#include "api/session.h"
#include "oarlock_settings.h"

namespace oarlock {

// As they were typed.
struct InputOptions {
  std::vector<std::string> files;  // "NAME=FILE.npy", or "FILE.npy" for the next input in the model's order.
  std::vector<std::string> lods;   // "NAME=0,5,12"; a name repeats for each further level.
};

// In the model's order.
std::vector<LodTensor> read_inputs(const Session& session, const InputOptions& options);

struct RunOptions {
  Settings settings;
  InputOptions inputs;
  std::string output_folder;
};

void run_command(const RunOptions& options);

}  // namespace oarlock
