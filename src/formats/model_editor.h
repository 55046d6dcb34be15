// Writes a model of Paddle's with operators added, in the format that it came in. The original file is
// edited, so whatever the readers do not keep stays as it was.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "formats/program.h"

namespace oarlock {

// An elementwise operator that gives float32. Its other operand, if it has one, is a new parameter.
struct Link {
  enum Kind : uint8_t { kMultiply, kAdd, kQuantize, kDequantize, kToFloat };

  Kind kind;
  Tensor numbers;  // They broadcast as in NumPy; or they are the largest magnitudes of 8-bit integers.
  int axis = -1;   // The one that has a scale for each position, or -1 for one scale.
};

// Operators to put before an operand of an operation in the main block, or after its first result.
struct Splice {
  static constexpr size_t kResult = SIZE_MAX;

  size_t operation;
  size_t slot;  // Among the operation's inputs, or kResult.

  // What the new variables are named after. Splices of one name share the operators of the first.
  std::string name;

  Tensor replacement;  // If defined, a new parameter that feeds the links in place of the operand.
  std::vector<Link> links;
};

class ModelEditor {
 public:
  // The arguments are those of read_program.
  ModelEditor(const std::filesystem::path& model, const std::filesystem::path& params);

  const Program& original() const { return original_; }
  const std::filesystem::path& program_file() const { return program_file_; }

  // What reading the saved files would give. Splices are in the order of their operations.
  Program edited(std::span<const Splice> splices) const;

  // Writes a program and its combined weights into `folder`, and returns the program's path.
  std::filesystem::path save(std::span<const Splice> splices, const std::filesystem::path& folder) const;

 private:
  struct Edited;
  Edited edit(std::span<const Splice> splices) const;

  std::filesystem::path program_file_;
  Program original_;
  std::string bytes_;
};

}  // namespace oarlock
