// The `oarlock` command's flags. It exits with 1 if the work fails, and with 2 if the command line is wrong.
#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "api/log.h"
#include "base/platform.h"
#include "cli/commands.h"

namespace oarlock {
namespace {

void add_model_flags(CLI::App& command, Settings& settings) {
  settings.threads = cpu_quota();
  command.add_option("model", settings.prog_file, "A folder, a prefix or a program file")
      ->required()
      ->type_name("PATH");
  command.add_option("--params", settings.params_file, "The weights, if they are not beside the program")
      ->type_name("FILE");
  command
      .add_option("--fetch", settings.output_names, "A variable to compute instead of the model's outputs")
      ->allow_extra_args(false)
      ->type_name("NAME");
}

void add_engine_flags(CLI::App& command, Settings& settings) {
  command.add_option("--threads", settings.threads, "The most threads to use (default: every core)")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  command.add_flag("--reference", settings.reference_interpreter, "Use plain loops, not the tuned kernels");
  command.add_flag("--profile", settings.profile, "Print the time of each step");
}

void add_input_flags(CLI::App& command, InputOptions& inputs) {
  command.add_option("-i,--input", inputs.files, "An input; without NAME=, the next in the model's order")
      ->allow_extra_args(false)
      ->type_name("NAME=FILE.npy");
  command.add_option("--lod", inputs.lods, "An input's sequence offsets; repeat it for each further level")
      ->allow_extra_args(false)
      ->type_name("NAME=0,5,12");
}

// For subcommands that make up the inputs that have no file.
void add_shape_flag(CLI::App& command, InputOptions& inputs) {
  command.add_option("--shape", inputs.shapes, "The shape of an input that has no file")
      ->allow_extra_args(false)
      ->type_name("NAME=1,3,640,640");
}

void add_inspect(CLI::App& app) {
  const auto options = std::make_shared<InspectOptions>();
  CLI::App& command = *app.add_subcommand("inspect", "Describe a model");
  add_model_flags(command, options->settings);
  add_shape_flag(command, options->inputs);
  add_input_flags(command, options->inputs);
  command.callback([options] { inspect_command(*options); });
}

void add_run(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& command = *app.add_subcommand("run", "Run a model once, and summarise its outputs");
  add_model_flags(command, options->settings);
  add_engine_flags(command, options->settings);
  add_input_flags(command, options->inputs);
  command.add_option("-o,--output", options->output_folder, "Save the outputs there as 0.npy, 1.npy...")
      ->type_name("DIR");
  command.callback([options] { run_command(*options); });
}

int run_program(int argc, char** argv) {
  CLI::App app("Runs PaddlePaddle models.", "oarlock");
  app.set_version_flag("--version", "oarlock " OARLOCK_VERSION);
  app.require_subcommand(1);
  add_run(app);
  add_inspect(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  require(std::cout.flush().good(), "the standard output cannot be written");
  return 0;
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  try {
    return oarlock::run_program(argc, argv);
  } catch (const std::exception& error) {
    oarlock::log_line(error.what());
    return 1;
  }
}
