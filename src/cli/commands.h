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

// With these variables as its outputs.
Program yielding(Program program, const std::vector<VariableId>& variables);

struct RunOptions : CommonOptions {
  std::string output_folder, label_file;
  int64_t top = 5;
};

void run_command(const RunOptions& options);

struct InspectOptions : CommonOptions {
  std::string graph_file;
  bool optimized = false;
  std::string engine = "cpu";
};

// False if the model has an operator that is not supported.
bool inspect_command(const InspectOptions& options);

void inspect_tensorrt_command(const InspectOptions& options);

struct ExportOptions : CommonOptions {
  std::string file;
};

void export_command(const ExportOptions& options);

struct BenchOptions : CommonOptions {
  int clones = 1;
  bool shares_cores = true;  // Whether the threads are to be divided among the clones.
  double seconds = 5;
  int64_t runs = 0;  // If positive, it replaces `seconds`.
  bool profile = false;
  size_t top = 20;
  std::string trace_file;
};

void bench_command(const BenchOptions& options);

struct VerifyOptions : CommonOptions {
  double tolerance = 1e-3;
};

// False if an output differs.
bool verify_command(const VerifyOptions& options);

struct QuantizeOptions : CommonOptions {
  std::string sample_folder, output_folder;
  size_t max_samples = 64;
  double max_error_percent = 2;
  std::vector<std::string> kept_layers;
  bool plain = false;
};

void quantize_command(const QuantizeOptions& options);

// Replaces this process by the Python package's server.
[[noreturn]] void serve_command(const std::vector<std::string>& arguments);

}  // namespace oarlock
