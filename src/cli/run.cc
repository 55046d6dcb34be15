// `oarlock run`: one run, with a summary of each output and its answer in words.
#include <array>
#include <cmath>
#include <iostream>
#include <limits>

#include "api/session.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/json_report.h"
#include "cli/npy.h"

namespace oarlock {
namespace {

constexpr int64_t kValuesShown = 6;

struct Statistics {
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();
  double mean = 0;
  int64_t nans = 0;
};

bool has_statistics(const Tensor& tensor) { return tensor.size() > 0 && !is_complex(tensor.dtype()); }

Statistics statistics_of(const Tensor& tensor) {
  Statistics statistics;
  std::array<double, 1024> chunk{};
  for (int64_t start = 0; start < tensor.size(); start += std::ssize(chunk)) {
    const int64_t count = std::min(std::ssize(chunk), tensor.size() - start);
    convert_elements(tensor.bytes() + start * size_of(tensor.dtype()), tensor.dtype(), chunk.data(),
                     DType::kFloat64, count);
    for (const double value : std::span(chunk).first(count)) {
      statistics.lowest = std::fmin(statistics.lowest, value);
      statistics.highest = std::fmax(statistics.highest, value);
      statistics.mean += value;
      statistics.nans += std::isnan(value) ? 1 : 0;
    }
  }
  statistics.mean /= static_cast<double>(tensor.size());
  return statistics;
}

template <class Shown>
std::vector<Shown> first_values(const Tensor& tensor) {
  return Tensor::borrow(tensor.dtype(), {std::min(tensor.size(), kValuesShown)}, tensor.bytes())
      .to_vector<Shown>();
}

template <class Shown>
void print_first_values(const Tensor& tensor) {
  std::cout << "\n  ";
  for (const Shown value : first_values<Shown>(tensor)) std::cout << ' ' << value;
  std::cout << (kValuesShown < tensor.size() ? " ..." : "");
}

void print_summary(size_t index, const std::string& name, const LodTensor& output) {
  const Tensor& tensor = output.tensor;
  std::cout << format("{}: {}  {}", index, name, tensor);
  if (!output.lod.empty()) std::cout << format("  LoD {}", output.lod);
  if (has_statistics(tensor)) {
    const auto [lowest, highest, mean, nans] = statistics_of(tensor);
    std::cout << "  min " << lowest << "  max " << highest << "  mean " << mean;
    if (nans > 0) std::cout << "  NaNs " << nans;
    is_float(tensor.dtype()) ? print_first_values<double>(tensor) : print_first_values<int64_t>(tensor);
  } else if (tensor.size() > 0) {
    print_first_values<std::complex<double>>(tensor);
  }
  std::cout << '\n';
}

void print_answers(const std::vector<Answer>& answers, const Labels& labels) {
  std::cout << '\n';
  if (answers.empty() && labels.kind == Labels::kBoxes) {
    std::cout << format("No box has a score above {}.\n", labels.threshold);
  }
  for (const Answer& answer : answers) {
    if (answers.back().item > 0) std::cout << format("[{}]  ", answer.item);
    std::cout << format("{}  {}", to_fixed(answer.score, 4), answer.label);
    std::vector<std::string> corners;
    for (const double each : answer.box) corners.push_back(to_fixed(each, 1));
    std::cout << (corners.empty() ? "\n" : format("  {}\n", corners));
  }
}

void print_json(const std::vector<Port>& ports, const std::vector<LodTensor>& outputs,
                const std::optional<std::vector<Answer>>& answers) {
  JsonReport json;
  json.add_objects("outputs", outputs, [&](const LodTensor& output) {
    const Tensor& tensor = output.tensor;
    json.add("name", ports[&output - outputs.data()].name);
    json.add("dtype", tensor.dtype());
    json.add("shape", tensor.shape());
    json.add("lod", output.lod);
    if (!has_statistics(tensor)) return;
    const auto [lowest, highest, mean, nans] = statistics_of(tensor);
    json.add("min", lowest);
    json.add("max", highest);
    json.add("mean", mean);
    json.add("nans", nans);
    is_float(tensor.dtype()) ? json.add("first", first_values<double>(tensor))
                             : json.add("first", first_values<int64_t>(tensor));
  });
  if (answers) {
    json.add_objects("answers", *answers, [&](const Answer& answer) {
      json.add("item", answer.item);
      json.add("label", answer.label);
      json.add("score", answer.score);
      if (answer.index >= 0) json.add("class", answer.index);
      if (!answer.box.empty()) json.add("box", answer.box);
    });
  }
  json.print();
}

// A config that nobody named is read only for a picture, so that a fault in it cannot stop other runs.
Labels labels_of(const RunOptions& options) {
  const PictureOptions& pictures = options.inputs.pictures;
  const std::filesystem::path config = pictures.config_file();
  const bool is_wanted =
      !pictures.config.empty() || std::ranges::any_of(options.inputs.files, names_a_picture);
  Labels labels = is_wanted && !config.empty() ? read_labels(config) : Labels();
  if (!options.label_file.empty()) labels.names = read_label_file(options.label_file);
  return labels;
}

}  // namespace

void run_command(const RunOptions& options) {
  Session session(options.settings);
  const std::vector<Port>& ports = session.ports(Side::kOutput);
  const std::vector<LodTensor> inputs = read_inputs(session.ports(Side::kInput), options.inputs);
  const Labels labels = labels_of(options);
  std::vector<LodTensor> outputs;
  session.run(inputs, outputs);

  if (const std::filesystem::path folder = options.output_folder; !folder.empty()) {
    make_folder(folder);
    for (size_t i = 0; i < outputs.size(); ++i) write_npy(folder / format("{}.npy", i), outputs[i].tensor);
  }
  const auto answers = interpret(outputs, labels, options.top);
  require(answers || options.label_file.empty(), "{}: no output has a score for each of its {} labels",
          options.label_file, labels.names.size());
  if (options.json) return print_json(ports, outputs, answers);
  for (size_t i = 0; i < outputs.size(); ++i) print_summary(i, ports[i].name, outputs[i]);
  if (answers) print_answers(*answers, labels);
}

}  // namespace oarlock
