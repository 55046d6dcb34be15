// `oarlock run`: one run, with a summary of each output.
#include <array>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <limits>

#include "api/session.h"
#include "cli/commands.h"
#include "cli/npy.h"

namespace oarlock {
namespace {

constexpr int64_t kValuesShown = 6;

void print_statistics(const Tensor& tensor) {
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -lowest;
  double sum = 0;
  int64_t nans = 0;
  std::array<double, 1024> chunk{};
  for (int64_t start = 0; start < tensor.size(); start += std::ssize(chunk)) {
    const int64_t count = std::min(std::ssize(chunk), tensor.size() - start);
    convert_elements(tensor.bytes() + start * size_of(tensor.dtype()), tensor.dtype(), chunk.data(),
                     DType::kFloat64, count);
    for (const double value : std::span(chunk).first(count)) {
      lowest = std::fmin(lowest, value);
      highest = std::fmax(highest, value);
      sum += value;
      nans += std::isnan(value) ? 1 : 0;
    }
  }
  std::cout << "  min " << lowest << "  max " << highest << "  mean "
            << sum / static_cast<double>(tensor.size());
  if (nans > 0) std::cout << "  NaNs " << nans;
}

template <class Shown>
void print_first_values(const Tensor& tensor) {
  const int64_t count = std::min(tensor.size(), kValuesShown);
  std::cout << "\n  ";
  for (const Shown value : Tensor::borrow(tensor.dtype(), {count}, tensor.bytes()).to_vector<Shown>()) {
    std::cout << ' ' << value;
  }
  std::cout << (count < tensor.size() ? " ..." : "");
}

void print_summary(size_t index, const std::string& name, const LodTensor& output) {
  const Tensor& tensor = output.tensor;
  std::cout << format("{}: {}  {}", index, name, tensor);
  if (!output.lod.empty()) std::cout << format("  LoD {}", output.lod);
  if (tensor.size() > 0 && is_complex(tensor.dtype())) {
    print_first_values<std::complex<double>>(tensor);
  } else if (tensor.size() > 0) {
    print_statistics(tensor);
    is_float(tensor.dtype()) ? print_first_values<double>(tensor) : print_first_values<int64_t>(tensor);
  }
  std::cout << '\n';
}

}  // namespace

void run_command(const RunOptions& options) {
  Session session(options.settings);
  std::vector<LodTensor> outputs;
  session.run(read_inputs(session.ports(Side::kInput), options.inputs), outputs);

  const std::filesystem::path folder = options.output_folder;
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  require(!error, "{}: the folder cannot be made: {}", folder.string(), error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!folder.empty()) write_npy(folder / format("{}.npy", i), outputs[i].tensor);
    print_summary(i, session.ports(Side::kOutput)[i].name, outputs[i]);
  }
}

}  // namespace oarlock
