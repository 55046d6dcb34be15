#include "formats/reader.h"

#include <algorithm>

#include "formats/anakin.h"
#include "formats/file_kind.h"
#include "formats/legacy.h"
#include "formats/model_files.h"
#include "formats/model_limits.h"
#include "formats/parameters.h"
#include "formats/pir.h"
#include "formats/single_assignment.h"

namespace oarlock {
namespace {

// A program, and those of its parameters whose weights lie in other files.
struct Skeleton {
  Program program;
  std::vector<VariableId> parameters;
};

Draft read_draft(const ByteSource& source) {
  const auto bytes = [&] {
    require_within(source.size(), kMaxProgramBytes, "bytes in its program");
    return source.read(0, source.size());
  };
  const FileKind kind = file_kind(source.head());
  if (kind == FileKind::kProgramDesc) return read_legacy_draft(bytes());
  if (kind == FileKind::kJson) return read_pir_draft(bytes());
  if (kind == FileKind::kAnakin) return read_anakin_draft(bytes());
  refuse_file(kind, "a program");
}

Skeleton read_skeleton(const ByteSource& source) {
  return at_place([&] { return source.name(); },
                  [&] {
                    Draft draft = read_draft(source);
                    std::vector<VariableId> parameters = draft.parameters;
                    std::erase_if(parameters, [&](VariableId id) {
                      return draft.program.variables[id].weight != nullptr;
                    });
                    return Skeleton{to_single_assignment(std::move(draft)), std::move(parameters)};
                  });
}

// Old exporters declare parameters that nothing reads, or that the program first assigns, and save no file.
std::vector<VariableId> needed_parameters(const Skeleton& skeleton) {
  const std::vector<int> reads = count_reads(skeleton.program);
  std::vector<VariableId> needed = skeleton.parameters;
  std::erase_if(needed, [&](VariableId parameter) { return reads[parameter] == 0; });
  return needed;
}

void attach_weights(Skeleton& skeleton, const ModelFiles& files) {
  Program& program = skeleton.program;
  const std::vector<VariableId> needed = needed_parameters(skeleton);
  if (needed.empty()) return;
  const auto attach_file = [&](const std::filesystem::path& path) {
    attach_combined_weights(program, skeleton.parameters, std::make_shared<ByteSource>(path));
  };
  if (is_folder(files.weights)) return attach_separate_weights(program, needed, files.weights);
  if (!files.weights.empty()) return attach_file(files.weights);
  if (const auto path = find_namesake_weights(files.program)) return attach_file(*path);

  const std::filesystem::path folder = folder_of(files.program);
  const auto has_own_file = [&](VariableId id) {
    return is_file(separate_weight_path(folder, program.variables[id].name));
  };
  if (std::ranges::any_of(needed, has_own_file)) return attach_separate_weights(program, needed, folder);
  if (const auto path = find_customary_weights(files.program)) return attach_file(*path);
  fail(
      "cannot find the weights of {}: beside it there is no {}, no __params__, and no file for the parameter "
      "\"{}\"; give the path of the weights",
      quoted_path(files.program), files.program.stem().string() + ".pdiparams",
      program.variables[needed[0]].name);
}

}  // namespace

Program read_program(const std::filesystem::path& model, const std::filesystem::path& params) {
  const ModelFiles files = find_model_files(model, params);
  Skeleton skeleton = read_skeleton(ByteSource(files.program));
  attach_weights(skeleton, files);
  return std::move(skeleton.program);
}

Program read_program_from_memory(std::string_view model, std::string_view params) {
  Skeleton skeleton = read_skeleton(ByteSource(model, "the program buffer"));
  if (!needed_parameters(skeleton).empty()) {
    attach_combined_weights(skeleton.program, skeleton.parameters,
                            std::make_shared<ByteSource>(params, "the weights buffer"));
  }
  return std::move(skeleton.program);
}

}  // namespace oarlock
