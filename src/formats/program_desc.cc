// The field numbers are those of Paddle's framework.proto, which never reused one.
#include "formats/program_desc.h"

#include <algorithm>

#include "formats/draft.h"
#include "formats/model_limits.h"
#include "formats/protobuf.h"

namespace oarlock {
namespace {

// Gathers an attribute's value from whichever fields hold it.
struct AttributeDesc {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> strings;
  std::vector<std::string_view> variables;
};

void decode_scalar(std::string_view message, AttributeDesc& attribute) {
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 2:
      case 3:
        // A list may mix integers with reals, and is then read as reals.
        attribute.integers.push_back(field.integer());
        return attribute.reals.push_back(static_cast<double>(attribute.integers.back()));
      case 4:
        return attribute.reals.push_back(field.float64());
      case 5:
        return for_each_field(field.bytes(), [&](Field& part) { attribute.reals.push_back(part.float64()); });
      default:
        return;
    }
  });
}

AttributeDesc decode_attribute(std::string_view message) {
  AttributeDesc attribute;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) attribute.name = field.bytes();
    if (field.number() == 2) attribute.type = field.integer();
  });
  if (is_bookkeeping(attribute.name)) return {};

  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      // clang-format off
      case 3: case 6: case 10: case 11: case 12: case 13: case 14: case 15:
        return field.append_integers(attribute.integers);
      case 4: case 7: return field.append_float32s(attribute.reals);
      case 16: case 19: return field.append_float64s(attribute.reals);
      case 5: case 8: return attribute.strings.push_back(std::string(field.bytes()));
      case 17: case 18: return attribute.variables.push_back(field.bytes());
      case 20: case 21: return decode_scalar(field.bytes(), attribute);
      default: return;
        // clang-format on
    }
  });
  return attribute;
}

void add_attribute(AttributeDesc attribute, OpDesc& op) {
  enum Type { kFloat = 1, kString = 2, kFloats = 4, kStrings = 5, kFloat64s = 12, kFloat64 = 15 };
  if (attribute.name.empty()) return;
  if (!attribute.variables.empty())
    return op.inputs.push_back({attribute.name, std::move(attribute.variables)});

  const int64_t type = attribute.type;
  Attribute& value = op.attributes[std::string(attribute.name)];
  if (type == kString || type == kStrings) {
    value = std::move(attribute.strings);
  } else if (type == kFloat || type == kFloats || type == kFloat64 || type == kFloat64s ||
             attribute.reals.size() > attribute.integers.size()) {
    value = std::move(attribute.reals);
  } else {
    value = std::move(attribute.integers);
  }
}

void add_slot(std::string_view message, std::vector<SlotDesc>& slots) {
  SlotDesc slot;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) slot.name = field.bytes();
    if (field.number() == 2) slot.arguments.push_back(field.bytes());
  });
  std::erase(slot.arguments, "@EMPTY@");  // Paddle's name for no variable.
  if (!slot.arguments.empty()) slots.push_back(std::move(slot));
}

VarDesc::Kind kind_numbered(int64_t number) {
  using enum VarDesc::Kind;
  for (const VarDesc::Kind kind : {kDense, kSelectedRows, kArray, kVocabulary}) {
    if (number == static_cast<int64_t>(kind)) return kind;
  }
  return kOther;
}

void decode_lod_tensor_desc(std::string_view message, VarDesc& variable) {
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) variable.tensor = decode_tensor_desc(field.bytes());
    if (field.number() == 2) {
      const int64_t levels = std::max<int64_t>(field.integer(), 0);
      require_within(levels, kMaxLodLevels, "levels in one LoD");
      variable.lod_level = static_cast<int>(levels);
    }
  });
}

void decode_var_type(std::string_view message, VarDesc& variable) {
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) variable.kind = kind_numbered(field.integer());
    if (field.number() == 3 || field.number() == 4) decode_lod_tensor_desc(field.bytes(), variable);
  });
}

BlockDesc decode_block(std::string_view message) {
  BlockDesc block;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 3) block.variables.push_back(field.bytes());
    if (field.number() == 4) block.operators.push_back(field.bytes());
    require_within(std::ssize(block.variables), kMaxVariables, "variables");
    require_within(std::ssize(block.operators), kMaxOperations, "operators");
  });
  return block;
}

}  // namespace

ProgramDesc decode_program_desc(std::string_view message) {
  ProgramDesc program;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) {
      program.blocks.push_back(decode_block(field.bytes()));
      require_within(std::ssize(program.blocks), kMaxOperations, "blocks");
    } else if (field.number() == 2 || field.number() == 4) {
      for_each_field(field.bytes(), [&](Field& version) {
        if (version.number() == 1) program.version = version.integer();
      });
    } else if (field.number() == 5) {
      program.has_operator_versions = true;
    }
  });
  require(!program.blocks.empty(), "the program has no blocks");
  return program;
}

VarDesc decode_var_desc(std::string_view message) {
  VarDesc variable;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) variable.name = field.bytes();
    if (field.number() == 2) decode_var_type(field.bytes(), variable);
    if (field.number() == 3) variable.persistable = field.integer() != 0;
  });
  return variable;
}

OpDesc decode_op_desc(std::string_view message) {
  OpDesc op;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) add_slot(field.bytes(), op.inputs);
    if (field.number() == 2) add_slot(field.bytes(), op.outputs);
    if (field.number() == 3) op.type = field.bytes();
    if (field.number() == 4) add_attribute(decode_attribute(field.bytes()), op);
  });
  return op;
}

TensorDesc decode_tensor_desc(std::string_view message) {
  TensorDesc tensor;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) tensor.dtype_number = field.integer();
    if (field.number() == 2) field.append_integers(tensor.shape);
  });
  tensor.shape = declared_shape(std::move(tensor.shape));
  return tensor;
}

}  // namespace oarlock
