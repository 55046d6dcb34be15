// The `oarlock` command's flags and exit status.
#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "api/log.h"
#include "base/platform.h"
#include "cli/commands.h"

namespace oarlock {
namespace {

enum Status : uint8_t { kDone, kFailed, kMisused, kFoundFault };

constexpr const char* kStatuses =
    "Exit status: 0 done; 1 a model, file or input is at fault; 2 the command line is wrong;\n"
    "3 `inspect` found something unsupported, or `verify` a difference.";

void end_with(bool is_sound) {
  if (!is_sound) throw CLI::RuntimeError(kFoundFault);
}

template <class Number>
CLI::Option* add_number(CLI::App& command, const std::string& name, Number& number, const std::string& help,
                        double lowest, double highest = 1e9) {
  const auto check = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= lowest && value <= highest ? ""
                                               : format("{} is not from {} to {}", text, lowest, highest);
  };
  return command.add_option(name, number, help)
      ->check(check)
      ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

// A flag that may be given many times, with one value each time.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                          const std::string& type, const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

void add_model_path(CLI::App& command, Settings& settings) {
  settings.threads = cpu_quota();
  command.add_option("model", settings.prog_file, "A folder, a prefix or a program file")
      ->required()
      ->type_name("PATH");
  command.add_option("--params", settings.params_file, "The weights, if they are not beside the program")
      ->type_name("FILE");
}

void add_model_flags(CLI::App& command, Settings& settings) {
  add_model_path(command, settings);
  add_repeated(command, "--fetch", settings.output_names, "NAME",
               "A variable to compute instead of the model's outputs");
}

CLI::Option* add_threads_flag(CLI::App& command, Settings& settings) {
  return add_number(command, "--threads", settings.threads, "The most threads to use (default: every core)",
                    1);
}

void add_json_flag(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print one JSON object");
}

void add_picture_flags(CLI::App& command, PictureOptions& pictures) {
  command.get_option("model")->each([&pictures](const std::string& path) { pictures.model = path; });
  const auto add = [&](const std::string& name, auto& value, const std::string& type,
                       const std::string& help) {
    return command.add_option(name, value, help)->type_name(type)->group("Pictures");
  };
  CLI::Option* config =
      add("--config", pictures.config, "FILE", "Instead of the model's inference.yml or infer_cfg.yml");
  command.add_flag("--no-config", pictures.no_config, "Go by these flags alone")
      ->excludes(config)
      ->group("Pictures");
  CLI::Option* size = add("--size", pictures.size, "H,W", "Resize to this; -1 keeps the proportions");
  add_number(command, "--short-side", pictures.short_side, "Resize so that the shorter side is this", 1,
             1 << 20)
      ->excludes(size)
      ->group("Pictures");
  add("--crop", pictures.crop, "H,W", "Then take this much of the centre");
  add("--order", pictures.order, "rgb|bgr", "The order of the channels (default: rgb)")
      ->check(CLI::IsMember({"rgb", "bgr"}).description(""));
  add("--mean", pictures.mean, "M,M,M", "The input is (pixel / 255 - mean) / std")
      ->delimiter(',')
      ->allow_extra_args(false);
  add("--std", pictures.deviation, "S,S,S", "One number, or one for each channel")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_input_flags(CLI::App& command, InputOptions& inputs) {
  add_repeated(command, "-i,--input", inputs.files, "[NAME=]FILE",
               "A .npy file or a picture; without NAME=, the next input");
  add_repeated(command, "--lod", inputs.lods, "NAME=0,5,12",
               "An input's sequence offsets; repeat it for each further level");
  add_picture_flags(command, inputs.pictures);
}

// For subcommands that make up the inputs that have no file.
void add_shape_flag(CLI::App& command, InputOptions& inputs) {
  add_repeated(command, "--shape", inputs.shapes, "[NAME=]1,3,640,640",
               "The shape of an input that has no file (default: free extents are 256, the batch 1)");
}

void add_run(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  const auto files = std::make_shared<std::vector<std::string>>();
  CLI::App& command = *app.add_subcommand("run", "Run a model once, and show its outputs");
  command.footer("Examples:\n  oarlock run PP-LCNet cat.jpg\n  oarlock run model -i x=x.npy -o results");
  add_model_flags(command, options->settings);
  command.add_option("inputs", *files, "The same as --input")->type_name("FILE");
  add_input_flags(command, options->inputs);
  command.add_option("-o,--output", options->output_folder, "Save the outputs there as 0.npy, 1.npy...")
      ->type_name("DIR");
  command.add_option("--labels", options->label_file, "The name of each class, one on a line")
      ->type_name("FILE");
  add_number(command, "--top", options->top, "How many of the best classes to show", 1)
      ->capture_default_str();
  add_threads_flag(command, options->settings);
  command.add_flag("--reference", options->settings.reference_interpreter,
                   "Use plain loops, not the tuned kernels");
  command.add_flag("--profile", options->settings.profile, "Print the time of each step");
  add_json_flag(command, options->json);
  command.callback([options, files] {
    std::ranges::copy(*files, std::back_inserter(options->inputs.files));
    run_command(*options);
  });
}

void add_inspect(CLI::App& app) {
  const auto options = std::make_shared<InspectOptions>();
  CLI::App& command =
      *app.add_subcommand("inspect", "Describe or draw a model, and list what is unsupported");
  command.footer("Example:\n  oarlock inspect det --shape x=1,3,640,640 --graph det.svg --optimized");
  add_model_flags(command, options->settings);
  add_shape_flag(command, options->inputs);
  add_input_flags(command, options->inputs);
  CLI::Option* graph = command
                           .add_option("--graph", options->graph_file,
                                       "Draw the model: .dot, or with Graphviz .svg, .pdf or .png")
                           ->type_name("FILE");
  command.add_flag("--optimized", options->optimized, "Draw it as it is after optimisation")->needs(graph);
  CLI::Option* engine =
      command
          .add_option("--engine", options->engine, "With tensorrt, show what would run there, and what not")
          ->type_name("cpu|tensorrt")
          ->check(CLI::IsMember({"cpu", "tensorrt"}).description(""))
          ->excludes(graph);
  Settings::TensorRt& tensorrt = options->settings.tensorrt;
  add_number(command, "--min-subgraph-size", tensorrt.min_subgraph_size,
             "A group needs more operators than this", 0)
      ->capture_default_str()
      ->needs(engine);
  add_repeated(command, "--disable", tensorrt.disabled_ops, "NAME",
               "An operator's type or output to keep on the CPU")
      ->needs(engine);
  add_json_flag(command, options->json);
  command.callback([options] {
    options->engine == "cpu" ? end_with(inspect_command(*options)) : inspect_tensorrt_command(*options);
  });
}

void add_export(CLI::App& app) {
  const auto options = std::make_shared<ExportOptions>();
  CLI::App& command = *app.add_subcommand("export", "Write a model as ONNX");
  command.footer("Example:\n  oarlock export det det.onnx");
  add_model_flags(command, options->settings);
  command.add_option("file", options->file, "The file to write")->required()->type_name("OUT.onnx");
  add_shape_flag(command, options->inputs);
  command.get_option("--shape")->description("An example input's shape, where a made-up one does not suit");
  add_input_flags(command, options->inputs);
  command.callback([options] { export_command(*options); });
}

void add_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& command =
      *app.add_subcommand("bench", "Measure a model's load time, latency, throughput and memory");
  command.footer("Example:\n  oarlock bench det --shape x=1,3,640,640 --threads 1 --clones 4 --profile");
  add_model_flags(command, options->settings);
  add_shape_flag(command, options->inputs);
  add_input_flags(command, options->inputs);
  const CLI::Option* threads = add_threads_flag(command, options->settings)
                                   ->description("Threads for each clone (default: its share of the cores)");
  add_number(command, "--clones", options->clones, "How many predictors run at once", 1, 4096)
      ->capture_default_str();
  CLI::Option* seconds =
      add_number(command, "--seconds", options->seconds, "How long to measure", 0.001)->capture_default_str();
  add_number(command, "--runs", options->runs, "Measure this many runs instead", 1)->excludes(seconds);
  command.add_flag("--profile", options->profile, "List the costliest steps");
  add_number(command, "--top", options->top, "How many steps to list", 1)->capture_default_str();
  command.add_option("--trace", options->trace_file, "Write a trace that Perfetto opens")->type_name("FILE");
  add_json_flag(command, options->json);
  command.callback([options, threads] {
    options->shares_cores = threads->empty();
    bench_command(*options);
  });
}

void add_verify(CLI::App& app) {
  const auto options = std::make_shared<VerifyOptions>();
  CLI::App& command =
      *app.add_subcommand("verify", "Check the optimised path against the reference interpreter");
  command.footer("Attach the report to a bug report. Example:\n  oarlock verify det --input page.png");
  add_model_flags(command, options->settings);
  add_shape_flag(command, options->inputs);
  add_input_flags(command, options->inputs);
  add_number(command, "--tolerance", options->tolerance,
             "The largest difference, over a tensor's largest value", 0)
      ->capture_default_str();
  add_threads_flag(command, options->settings);
  add_json_flag(command, options->json);
  command.callback([options] { end_with(verify_command(*options)); });
}

void add_quantize(CLI::App& app) {
  const auto options = std::make_shared<QuantizeOptions>();
  CLI::App& command =
      *app.add_subcommand("quantize", "Make an int8 model from a float one and sample inputs");
  command.footer("Example:\n  oarlock quantize PP-LCNet --samples photos --output PP-LCNet-int8");
  add_model_path(command, options->settings);
  command
      .add_option("--samples", options->sample_folder,
                  "Pictures or .npy files; for several inputs, a folder of NAME.npy for each sample")
      ->required()
      ->type_name("DIR");
  command.add_option("-o,--output", options->output_folder, "Where to write the model")
      ->required()
      ->type_name("DIR");
  add_number(command, "--max-error", options->max_error_percent,
             "Leave layers in float until no output is further from float, in percent", 0)
      ->capture_default_str();
  add_number(command, "--max-samples", options->max_samples, "The most samples to use", 1)
      ->capture_default_str();
  add_repeated(command, "--keep-float", options->kept_layers, "NAME",
               "A layer to leave in float, by its weights' name");
  command.add_flag("--plain", options->plain,
                   "Add only quantisers: do not balance channels or correct biases");
  add_threads_flag(command, options->settings);
  add_json_flag(command, options->json);
  add_picture_flags(command, options->inputs.pictures);
  command.callback([options] { quantize_command(*options); });
}

int run_program(int argc, char** argv) {
  // The server parses its own flags.
  if (argc > 1 && std::string_view(argv[1]) == "serve") serve_command({argv + 2, argv + argc});

  CLI::App app("Runs, examines and prepares PaddlePaddle models.", "oarlock");
  app.set_version_flag("--version", "oarlock " OARLOCK_VERSION);
  app.get_formatter()->column_width(34);
  app.require_subcommand(1);
  add_run(app);
  add_inspect(app);
  add_bench(app);
  add_verify(app);
  add_quantize(app);
  add_export(app);
  app.add_subcommand("serve", "Serve models over REST and gRPC (needs: pip install 'oarlock[serve]')");
  app.footer(kStatuses);
  Status status = kDone;
  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError&) {
    status = kFoundFault;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kMisused;
  }
  require(std::cout.flush().good(), "the standard output cannot be written");
  return status;
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  try {
    return oarlock::run_program(argc, argv);
  } catch (const std::exception& error) {
    oarlock::log_line(error.what());
    return oarlock::kFailed;
  }
}
