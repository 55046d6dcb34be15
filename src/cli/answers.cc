#include "cli/answers.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <cmath>
#include <numeric>
#include <sstream>

#include "base/whole_file.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;

// scores[batch, classes], perhaps with axes of extent 1.
std::optional<std::vector<Answer>> as_classes(const Tensor& tensor, const Names& names, int64_t top) {
  if (tensor.rank() < 2 || tensor.size() != tensor.dim(0) * std::ssize(names)) return std::nullopt;
  std::vector<double> scores = tensor.to_vector<double>();
  std::vector<Answer> answers;
  for (size_t item = 0; item < tensor.dim(0); ++item) {
    const double* row = scores.data() + item * names.size();
    std::vector<int64_t> order(names.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return std::isnan(row[i]) ? INFINITY : -row[i]; });
    order.resize(std::min(top, std::ssize(order)));
    for (const int64_t index : order) answers.push_back({item, names[index], row[index], index});
  }
  return answers;
}

// Rows of class, score and corners. With nothing found, some of Paddle's detectors give a lone -1.
std::optional<std::vector<Answer>> as_boxes(const Tensor& tensor, const Labels& labels) {
  constexpr int64_t kColumns = 6;
  if (tensor.rank() != 2 || (tensor.dim(1) != kColumns && tensor.size() > 1)) return std::nullopt;
  const std::vector<double> numbers = tensor.to_vector<double>();
  std::vector<Answer> answers;
  for (auto row = numbers.begin(); numbers.end() - row >= kColumns; row += kColumns) {
    if (!(row[0] >= 0 && row[0] < INT32_MAX && row[1] > labels.threshold)) continue;
    const auto index = static_cast<int64_t>(row[0]);
    answers.push_back({0,
                       index < std::ssize(labels.names) ? labels.names[index] : to_text(index),
                       row[1],
                       index,
                       {row + 2, row + kColumns}});
  }
  std::ranges::stable_sort(answers, std::greater(), &Answer::score);
  return answers;
}

// scores[batch, steps, classes] of CTC. Class 0 is the blank, and one past the names is a space.
std::optional<std::vector<Answer>> as_text(const Tensor& tensor, const Names& names) {
  const int64_t classes = tensor.rank() == 3 ? tensor.dim(2) : 0;
  if (classes != std::ssize(names) + 1 && classes != std::ssize(names) + 2) return std::nullopt;
  const std::vector<float> scores = tensor.to_vector<float>();
  auto row = scores.begin();
  std::vector<Answer> answers;
  for (size_t item = 0; item < tensor.dim(0); ++item) {
    Answer& line = answers.emplace_back(Answer{item, "", 0});
    int64_t kept = 0;
    for (int64_t step = 0, previous = 0; step < tensor.dim(1); ++step, row += classes) {
      const int64_t best = std::max_element(row, row + classes) - row;
      if (std::exchange(previous, best) == best || best == 0) continue;
      line.label += best <= std::ssize(names) ? names[best - 1] : " ";
      line.score += (row[best] - line.score) / static_cast<double>(++kept);
    }
  }
  return answers;
}

// As UTF-8, from any of Unicode's encodings.
std::string read_text(const std::filesystem::path& path) {
  const std::string file = read_whole_file(path);
  rapidjson::MemoryStream bytes(file.data(), file.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> letters(bytes);
  rapidjson::StringBuffer text;
  while (letters.Peek() != 0) {
    require(rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(letters, text),
            "{}: it is not UTF-8 text; save it as that", path.string());
  }
  return text.GetString();
}

}  // namespace

Names read_label_file(const std::filesystem::path& path) {
  std::string text = read_text(path);
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  Names names;
  bool is_numbered = true;
  for (std::string line; std::getline(lines, line);) {
    // A recogniser's characters may include the space.
    if (line != " ") line.erase(line.find_last_not_of(" \t") + 1);
    if (line.empty()) continue;
    is_numbered = is_numbered && line.starts_with(format("{} ", names.size()));
    names.push_back(line);
  }
  require(!names.empty(), "{}: it has no labels; write one on each line", path.string());
  for (std::string& name : names) name.erase(0, is_numbered ? name.find(' ') + 1 : 0);
  return names;
}

std::optional<std::vector<Answer>> interpret(std::span<const LodTensor> outputs, const Labels& labels,
                                             int64_t top) {
  for (const auto& [tensor, lod] : outputs) {
    if (!is_float(tensor.dtype()) || labels.names.empty()) continue;
    auto answers = labels.kind == Labels::kBoxes ? as_boxes(tensor, labels) : as_text(tensor, labels.names);
    if (!answers && labels.kind == Labels::kClasses) answers = as_classes(tensor, labels.names, top);
    if (answers) return answers;
  }
  return std::nullopt;
}

}  // namespace oarlock
