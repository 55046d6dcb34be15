// `oarlock quantize`: an int8 model from a float one and sample inputs.
#include <cmath>
#include <iostream>

#include "base/whole_file.h"
#include "cli/files.h"
#include "cli/json_report.h"
#include "cli/numbers.h"
#include "cli/quantize/layers.h"
#include "cli/quantize/selection.h"
#include "formats/model_files.h"
#include "formats/reader.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

struct Report {
  fs::path program;
  size_t samples;
  Selection selection;
  std::vector<TensorError> outputs;

  int64_t quantized_layers() const {
    return std::ranges::count(selection.layers, LayerVerdict::kQuantized, &LayerVerdict::outcome);
  }

  double quantized_share() const {
    double share = 0;
    for (const LayerVerdict& layer : selection.layers) {
      if (layer.outcome == LayerVerdict::kQuantized) share += layer.share;
    }
    return share;
  }
};

bool was_tried(const LayerVerdict& layer) {
  return layer.outcome == LayerVerdict::kQuantized || layer.outcome == LayerVerdict::kHurts;
}

void print_json(const Report& report) {
  constexpr std::array kOutcomes{"quantized", "hurts", "small", "unjudged", "kept"};
  JsonReport json;
  const auto add_error = [&](const TensorError& tensor) {
    json.add("name", tensor.name);
    json.add("error", tensor.error);
  };
  json.add("program", report.program.string());
  json.add("samples", report.samples);
  json.add("quantized_layers", report.quantized_layers());
  json.add("quantized_share", report.quantized_share());
  json.add_objects("outputs", report.outputs, add_error);
  json.add_objects("judged", report.selection.judged, add_error);
  json.add_objects("layers", report.selection.layers, [&](const LayerVerdict& layer) {
    json.add("name", layer.name);
    json.add("type", layer.type);
    json.add("outcome", kOutcomes[layer.outcome]);
    json.add("share", layer.share);
    json.add("error", was_tried(layer) ? layer.error : NAN);
  });
  json.print();
}

void print_errors(std::string_view heading, const std::vector<TensorError>& tensors) {
  if (!tensors.empty()) std::cout << '\n' << heading << '\n';
  for (const auto& [name, error] : tensors) {
    std::cout << (std::isnan(error)
                      ? format("  {:>8}  {}: its shape differs, or it is not finite\n", "-", name)
                      : format("  {:>8}  {}\n", to_percent(error, 2), name));
  }
}

void print_text(const Report& report) {
  constexpr std::array kReasons{"", "", "too little arithmetic", "no judged tensor depends on it",
                                "--keep-float"};
  const std::vector<LayerVerdict>& layers = report.selection.layers;
  std::cout << format("Quantised {} of {} layers, with {} of their arithmetic, on {} samples.\n",
                      report.quantized_layers(), layers.size(), to_percent(report.quantized_share(), 1),
                      report.samples);
  if (report.quantized_layers() < std::ssize(layers)) std::cout << "\nLeft in float\n";
  for (const LayerVerdict& layer : layers) {
    if (layer.outcome == LayerVerdict::kQuantized) continue;
    std::cout << format("  {:<28} {:<17} {:>6}  {}\n", layer.name, layer.type, to_percent(layer.share, 1),
                        was_tried(layer) ? "alone it gives an error of " + to_percent(layer.error, 2)
                                         : kReasons[layer.outcome]);
  }
  print_errors("Error against float of the tensors that the limit applies to", report.selection.judged);
  print_errors("Error against float of each output", report.outputs);
  std::cout << format("\nWrote {}\n", report.program.string());
}

bool holds_float_model(const fs::path& folder) {
  try {
    return !is_quantized(read_program(folder / ""));  // The slash keeps it from being a prefix.
  } catch (const Error&) {
    return false;
  }
}

// So that the new folder serves whatever the old one did.
void copy_config(const fs::path& model, const fs::path& folder) {
  const fs::path config = find_model_config(model);
  if (!config.empty()) write_whole_file(folder / config.filename(), read_whole_file(config));
}

}  // namespace

void quantize_command(const QuantizeOptions& options) {
  const Settings& settings = options.settings;
  const ModelEditor editor(settings.prog_file, settings.params_file);
  const fs::path folder = options.output_folder;
  make_folder(folder);
  const auto holds = [&](const fs::path& file) { return fs::equivalent(folder, folder_of(file)); };
  require(!holds(editor.program_file()) && !(is_file(settings.params_file) && holds(settings.params_file)),
          "{} holds the float model; give --output another folder", folder.string());
  require(!holds_float_model(folder), "{} holds another float model; give --output a new folder",
          folder.string());

  const std::vector<Sample> samples = read_samples(options.sample_folder, input_ports(editor.original()),
                                                   options.inputs.pictures, options.max_samples);
  Report report{{}, samples.size(), select_layers(editor, samples, options)};
  require(
      report.quantized_layers() > 0,
      "no layer can be quantised with an error of at most {}%; raise --max-error, or keep the float model",
      options.max_error_percent);
  report.program = editor.save(report.selection.splices, folder);
  copy_config(editor.program_file(), folder);
  report.outputs = output_errors(editor.original(), read_program(report.program), samples, settings.threads);
  options.json ? print_json(report) : print_text(report);
}

}  // namespace oarlock
