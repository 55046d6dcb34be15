// Tells what a file is from its first bytes, and says what to do when it is not the one that was wanted.
#pragma once

#include <cstdint>
#include <string_view>

namespace oarlock {

enum class FileKind : uint8_t {
  kProgramDesc,
  kJson,
  kAnakin,
  kWeights,

  // Files that people pass by accident.
  kEmpty,
  kLfsPointer,
  kWebPage,
  kTar,
  kCompressed,
  kPickle,
  kPaddleLite,
  kOnnx,
  kUtf16,
  kUnknown,
};

FileKind file_kind(std::string_view head);

// Throws an Error that says what the file is instead of `wanted`, and the remedy.
[[noreturn]] void refuse_file(FileKind kind, std::string_view wanted);

}  // namespace oarlock
