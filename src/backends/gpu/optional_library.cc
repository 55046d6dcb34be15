#include "backends/gpu/optional_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "backends/gpu/process.h"
#include "base/error.h"

namespace oarlock::gpu {
namespace {

std::string path_of(const OptionalLibrary& library) {
  const char* chosen = std::getenv(library.variable);  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != 0) return chosen;
  std::string file = format("lib{}.so", library.name);
  Dl_info self{};
  if (dladdr(library.name, &self) == 0 || !std::filesystem::path(self.dli_fname).has_parent_path())
    return file;
  std::error_code error;
  const auto beside = std::filesystem::canonical(self.dli_fname, error).replace_filename(file);
  return !error && std::filesystem::exists(beside, error) ? beside.string() : file;
}

}  // namespace

const void* load_table(const OptionalLibrary& library) {
  if (!may_call_gpu()) unsupported("the process was forked from one that had used the GPU");
  const std::string path = path_of(library);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) unsupported("{}", dlerror());  // NOLINT(concurrency-mt-unsafe)
  const auto entry = reinterpret_cast<const void* (*)()>(dlsym(handle, library.name));
  if (entry == nullptr || *static_cast<const int32_t*>(entry()) != library.interface_version)
    unsupported("{} is not the {} library of this version of Oarlock", path, library.title);
  return entry();
}

}  // namespace oarlock::gpu
