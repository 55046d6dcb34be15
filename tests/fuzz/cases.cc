#include "cases.h"

#include <cstring>
#include <filesystem>

#include "cli/npy.h"
#include "formats/byte_source.h"
#include "formats/json.h"
#include "formats/model_files.h"
#include "formats/reader.h"

namespace oarlock::fuzz {
namespace {

namespace fs = std::filesystem;

LodTensor stored_input(const fs::path& folder, const std::string& name) {
  const ByteSource file(folder / "case.json");
  JsonDocument description;
  parse_json(file.read(0, file.size()), description);
  LodTensor input{read_npy(folder / format("input.{}.npy", name))};
  for (const Json& level : items(member(description, "input_lods"), name)) {
    input.lod.emplace_back();
    for (const Json& offset : items(level)) input.lod.back().push_back(as_integer(offset));
  }
  return input;
}

LodTensor declared_input(const Variable& variable) {
  Shape shape = variable.shape.value_or(Shape{1});
  std::ranges::replace(shape, -1, 3);
  const Tensor values = Tensor::of<int64_t>({1, 0, 2}).converted(variable.dtype.value_or(DType::kFloat32));
  return {repeated(values, shape), variable.lod_level > 0 ? Lod{{0, 1, shape.at(0)}} : Lod{}};
}

Case read_case(const fs::path& folder) {
  Case read{read_program(folder)};
  for (const Variable& variable : read.program.variables) {
    if (variable.weight) variable.weight->detach();
  }
  for (const VariableId id : read.program.main.arguments) {
    const Variable& variable = read.program.variables[id];
    read.inputs[id] = is_file(folder / format("input.{}.npy", variable.name))
                          ? stored_input(folder, variable.name)
                          : declared_input(variable);
  }
  return read;
}

}  // namespace

const std::vector<std::string>& case_names() {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    for (const auto& table : fs::directory_iterator(OARLOCK_CASES)) {
      if (!table.is_directory()) continue;
      for (const auto& entry : fs::directory_iterator(table)) {
        // Printing would bury a test's own output.
        if (entry.is_directory() && !entry.path().filename().string().starts_with("print"))
          names.push_back(entry.path().lexically_relative(OARLOCK_CASES));
      }
    }
    std::ranges::sort(names);
    return names;
  }();
  return kNames;
}

const Case& find_case(const std::string& name) {
  static std::map<std::string, Case> cases;
  if (const auto known = cases.find(name); known != cases.end()) return known->second;
  require(std::ranges::binary_search(case_names(), name), "there is no case {}", name);
  return cases.emplace(name, read_case(fs::path(OARLOCK_CASES) / name)).first->second;
}

std::vector<Operation*> all_operations(Block& block) {
  std::vector<Operation*> all;
  for (Operation& operation : block.operations) {
    all.push_back(&operation);
    for (Block& inner : operation.blocks) std::ranges::copy(all_operations(inner), std::back_inserter(all));
  }
  return all;
}

Tensor repeated(const Tensor& source, const Shape& shape) {
  constexpr int64_t kMostElements = 1 << 18;
  require(element_count(shape) <= kMostElements, "the shape {} is too large for a trial", shape);
  Tensor result = Tensor::zeros(source.dtype(), shape);
  for (int64_t done = 0; done < result.byte_size() && source.size() > 0; done += source.byte_size())
    std::memcpy(result.bytes() + done, source.bytes(),
                std::min(source.byte_size(), result.byte_size() - done));
  return result;
}

}  // namespace oarlock::fuzz
