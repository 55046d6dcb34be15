#include "formats/model_files.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/platform.h"
#include "formats/byte_source.h"

namespace oarlock {
namespace {

using Path = std::filesystem::path;

constexpr const char* kAnakinSuffix = ".anakin.bin";

std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> entries;
  for (const std::string& name : list_folder(folder)) {
    // Archives made on macOS have a hidden "._" twin of each file.
    if (!name.starts_with('.')) entries.push_back(folder / name);
  }
  std::ranges::sort(entries);
  return entries;
}

std::string list_names(const std::vector<Path>& paths) {
  constexpr size_t kMostShown = 12;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(paths.size(), kMostShown); ++i)
    names.push_back(paths[i].filename().string());
  if (paths.size() > kMostShown) names.push_back(format("and {} more", paths.size() - kMostShown));
  return names.empty() ? "nothing" : join(names, ", ");
}

std::optional<Path> program_with_prefix(const Path& prefix) {
  for (const char* suffix : {".json", ".pdmodel", kAnakinSuffix}) {
    Path program = Path(prefix).concat(suffix);
    if (is_file(program)) return program;
  }
  return std::nullopt;
}

// Folders also hold settings and vocabularies as JSON.
bool is_pir_program(const Path& file) {
  if (file.extension() != ".json") return false;
  if (find_namesake_weights(file)) return true;
  const std::string head = ByteSource(file).head();
  return head.find("\"base_code\"") != std::string::npos || head.find("\"regions\"") != std::string::npos;
}

bool is_program(const Path& file) {
  if (!is_file(file)) return false;
  // One model that was exported in both formats counts once.
  if (file.extension() == ".pdmodel") {
    const Path twin = Path(file).replace_extension(".json");
    return !is_file(twin) || !is_pir_program(twin);
  }
  const std::string name = file.filename().string();
  return name == "__model__" || name == "model" || name.ends_with(kAnakinSuffix) || is_pir_program(file);
}

std::vector<Path> programs_in(const Path& folder) {
  std::vector<Path> programs = entries_of(folder);
  std::erase_if(programs, [](const Path& file) { return !is_program(file); });
  // Paddle may have left its optimised copy beside the model.
  const auto is_copy = [](const Path& file) { return file.stem() == "_optimized"; };
  if (!std::ranges::all_of(programs, is_copy)) std::erase_if(programs, is_copy);
  return programs;
}

[[noreturn]] void refuse_folder(const Path& folder) {
  const std::vector<Path> entries = entries_of(folder);
  const auto holds = [&](std::string_view extension) {
    return std::ranges::any_of(entries, [&](const Path& entry) { return entry.extension() == extension; });
  };
  std::string_view remedy = "give the folder that has the .json, .pdmodel or __model__ file";
  if (holds(".pdparams"))
    remedy = "a .pdparams is a training checkpoint: export the model with paddle.jit.save";
  if (holds(".tar") || holds(".tgz") || holds(".gz") || holds(".zip")) remedy = "unpack the archive first";
  fail("the folder {} has no Paddle program (it holds {}); {}", quoted_path(folder), list_names(entries),
       remedy);
}

ModelFiles find_in_folder(const Path& folder, const Path& params) {
  if (!params.empty()) {
    if (auto program = program_with_prefix(folder / params)) return {*program, {}};
  }
  const Path weights =
      !params.empty() && !is_file(params) && is_file(folder / params) ? folder / params : params;
  const std::vector<Path> programs = programs_in(folder);
  if (programs.empty()) {
    if (auto program = program_with_prefix(folder)) return {*program, weights};
    refuse_folder(folder);
  }
  require(weights.empty() || weights.has_extension() || is_file(weights) || is_folder(weights),
          "the folder {} has no model with the prefix {}; it holds {}", quoted_path(folder),
          quoted_path(params), list_names(programs));
  if (programs.size() == 1) return {programs[0], weights};
  if (!weights.empty()) {
    if (auto program = program_with_prefix(folder / weights.stem())) return {*program, weights};
  }
  fail("the folder {} holds several models ({}); give the path of one", quoted_path(folder),
       list_names(programs));
}

}  // namespace

ModelFiles find_model_files(const Path& model, const Path& params) {
  require(!model.empty(), "no model was given; give its program file, prefix or folder");
  if (is_file(model)) return {model, params};
  if (is_folder(model)) return find_in_folder(model, params);
  if (auto program = program_with_prefix(model)) return {*program, params};
  const Path folder = folder_of(model);
  require(is_folder(folder), "cannot find the model {}: there is no folder {}", quoted_path(model),
          quoted_path(folder));
  fail("cannot find the model {}: no file, prefix or folder has that name; {} holds {}", quoted_path(model),
       quoted_path(folder), list_names(entries_of(folder)));
}

std::optional<Path> find_namesake_weights(const Path& program) {
  Path weights = Path(program).replace_extension(".pdiparams");
  return is_file(weights) ? std::optional(std::move(weights)) : std::nullopt;
}

std::optional<Path> find_customary_weights(const Path& program) {
  const Path folder = folder_of(program);
  for (const char* name : {"__params__", "params", "__variables__", "weights"}) {
    if (is_file(folder / name)) return folder / name;
  }
  std::vector<Path> files = entries_of(folder);
  // Another program's weights might fit this one by chance.
  std::erase_if(files, [](const Path& file) {
    return file.extension() != ".pdiparams" || program_with_prefix(Path(file).replace_extension());
  });
  return files.size() == 1 ? std::optional(files[0]) : std::nullopt;
}

Path folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace oarlock
