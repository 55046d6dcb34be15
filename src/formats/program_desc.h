// Decodes the protobuf messages of Fluid and 2.x programs. The results point into the bytes.
#pragma once

#include <string_view>

#include "formats/program.h"

namespace oarlock {

struct TensorDesc {
  int64_t dtype_number = -1;
  Shape shape;
};

struct VarDesc {
  enum class Kind : uint8_t {
    kDense = 7,
    kSelectedRows = 8,
    kArray = 13,
    kVocabulary = 27,
    kOther,
  };

  std::string_view name;
  Kind kind = Kind::kOther;
  std::optional<TensorDesc> tensor;
  int lod_level = 0;
  bool persistable = false;
};

struct SlotDesc {
  std::string_view name;
  std::vector<std::string_view> arguments;
};

struct OpDesc {
  std::string_view type;
  std::vector<SlotDesc> inputs, outputs;  // An attribute that names variables is among the inputs.
  std::map<std::string, Attribute, std::less<>> attributes;
};

// Its messages are decoded one at a time, when needed.
struct BlockDesc {
  std::vector<std::string_view> variables, operators;
};

struct ProgramDesc {
  std::vector<BlockDesc> blocks;
  int64_t version = 0;
  bool has_operator_versions = false;  // As from Paddle 2.0.
};

ProgramDesc decode_program_desc(std::string_view message);
VarDesc decode_var_desc(std::string_view message);
OpDesc decode_op_desc(std::string_view message);
TensorDesc decode_tensor_desc(std::string_view message);

}  // namespace oarlock
