// Finds and loads the libraries that alone know NVIDIA's.
#pragma once

#include <cstdint>

namespace oarlock::gpu {

struct OptionalLibrary {
  const char* title;     // For messages.
  const char* name;      // Of the function that gives its table. The file is lib<name>.so.
  const char* variable;  // May name another file.
  int32_t interface_version;
};

// The library's table of functions, which begins with its interface's version. Unless the variable is set,
// the file lies beside this library or on the loader's path. It is never unloaded.
const void* load_table(const OptionalLibrary& library);

}  // namespace oarlock::gpu
