// NVRTC and the driver's modules, on the host's compiler and loader.
//
// OARLOCK_SIMULATOR_FLAGS goes to the compiler. If OARLOCK_SIMULATOR_SOURCES names a folder, each module that
// is loaded leaves its source there, under a line with its options, for the real NVRTC to compile.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "simulator.h"

struct _nvrtcProgram {
  std::string source, log, image;
};

struct CUmod_st {
  void* library;
  std::deque<simulator::Kernel> kernels;
};

namespace {

namespace fs = std::filesystem;

constexpr std::array kArchitectures{75, 80, 90};

// An image is these two sizes, the source, and a shared library.
using ImageSizes = std::array<size_t, 2>;

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string quoted_for_shell(const std::string& word) {
  std::string text = "'";
  for (const char each : word) text += each == '\'' ? std::string("'\\''") : std::string(1, each);
  return text + "'";
}

struct ScratchFolder {
  ScratchFolder() {
    std::string name = fs::temp_directory_path() / "oarlock-simulator-XXXXXX";
    simulator::expect(mkdtemp(name.data()) != nullptr, "it can make a temporary folder");
    path = name;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  fs::path path;
};

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "a simulated failure of NVRTC"; }

// No real NVRTC has this version, so the two never share a cached file.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int /*header_count*/, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  SIMULATED_CALL(nvrtcResult);
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  SIMULATED_CALL(nvrtcResult);
  std::string source = "//";
  for (int i = 0; i < count; ++i) source.append(" ").append(options[i]);
  source += "\n" + program->source;
  const ScratchFolder folder;
  write_file(folder.path / "kernels.cc", source);
  const std::string command =
      "cd " + quoted_for_shell(folder.path) + " && " + quoted_for_shell(OARLOCK_COMPILER) +
      " -std=c++17 -pipe -shared -fPIC -fvisibility=hidden -fno-exceptions -ffp-contract=off -w " +
      environment("OARLOCK_SIMULATOR_FLAGS") + " -include " + quoted_for_shell(OARLOCK_KERNEL_PRELUDE) +
      " kernels.cc -nostdlib -o kernels.so 2>log";
  const bool compiled = std::system(command.c_str()) == 0;  // NOLINT(concurrency-mt-unsafe)
  program->log = read_file(folder.path / "log");
  const std::string library = read_file(folder.path / "kernels.so");
  const ImageSizes sizes{source.size(), library.size()};
  program->image = std::string(reinterpret_cast<const char*>(&sizes), sizeof sizes) + source + library;
  return compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  std::ranges::copy(program->image, image);
  return NVRTC_SUCCESS;
}

// A module is linked to no library, which is quicker, and finds the mathematical functions in the process.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  SIMULATED_CALL(CUresult);
  ImageSizes sizes{};
  std::memcpy(&sizes, image, sizeof sizes);
  const std::string_view source(static_cast<const char*>(image) + sizeof sizes, sizes[0]);
  if (const fs::path kept = environment("OARLOCK_SIMULATOR_SOURCES"); !kept.empty())
    write_file(kept / (std::to_string(std::hash<std::string_view>()(source)) + ".cu"), source);
  const ScratchFolder folder;
  write_file(folder.path / "kernels.so", {source.end(), sizes[1]});
  static void* const kMathematics = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
  void* library =
      kMathematics != nullptr ? dlopen((folder.path / "kernels.so").c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  *module = new CUmod_st{library};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  SIMULATED_CALL(CUresult);
  void* entry = dlsym(module->library, name);
  if (entry == nullptr) return CUDA_ERROR_NOT_FOUND;
  module->kernels.push_back(
      {reinterpret_cast<void (*)(const void*)>(entry),
       *static_cast<int*>(dlsym(module->library, (std::string(name) + "_words").c_str())),
       static_cast<SimulatedThread*>(dlsym(module->library, "simulated"))});
  *function = reinterpret_cast<CUfunction>(&module->kernels.back());
  return CUDA_SUCCESS;
}
