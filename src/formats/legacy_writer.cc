// Edits a ProgramDesc. The field numbers are those of Paddle's framework.proto.
#include <protozero/pbf_writer.hpp>

#include "formats/file_edits.h"
#include "formats/program_desc.h"
#include "formats/protobuf.h"

namespace oarlock {
namespace {

using Writer = protozero::pbf_writer;

constexpr uint32_t kInputs = 1, kOutputs = 2;
constexpr uint32_t kVariables = 3, kOperators = 4;

// Calls `edit(number, bytes, output)` for each field that is a message or a string. A field stays as it is
// unless that returns true.
template <class Edit>
std::string edit_message(std::string_view message, const Edit& edit) {
  std::string edited;
  Writer output(edited);
  protozero::pbf_reader reader(message.data(), message.size());
  for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
    bool replaced = false;
    if (Field field(reader); field.is_packed()) {
      replaced = edit(field.number(), field.bytes(), output);
    } else {
      reader.skip();
    }
    if (!replaced) edited.append(start, reader.data().data());
  }
  return edited;
}

std::string tensor_desc(DType dtype, const Shape& shape) {
  std::string message;
  Writer writer(message);
  writer.add_enum(1, paddle_number(dtype));
  for (const int64_t extent : shape) writer.add_int64(2, extent);
  return message;
}

void add_variable(Writer& block, const Variable& variable) {
  Writer desc(block, kVariables);
  desc.add_string(1, variable.name);
  desc.add_bool(3, variable.weight != nullptr);
  Writer type(desc, 2);
  type.add_enum(1, static_cast<int32_t>(VarDesc::Kind::kDense));
  Writer dense(type, 3);
  dense.add_message(1,
                    tensor_desc(variable.dtype.value_or(DType::kFloat32), variable.shape.value_or(Shape())));
  dense.add_int32(2, variable.lod_level);
}

void add_slot(Writer& op, uint32_t side, const std::string& name, const std::string& variable) {
  Writer slot(op, side);
  slot.add_string(1, name);
  slot.add_string(2, variable);
}

template <class T>
void add_attribute(Writer& op, const char* name, T value) {
  constexpr bool kIsFlag = std::is_same_v<T, bool>;
  Writer attribute(op, 4);
  attribute.add_string(1, name);
  attribute.add_enum(2, kIsFlag ? 6 : 0);
  attribute.add_int32(kIsFlag ? 10 : 3, value);
}

void add_operator(Writer& block, const AddedOperator& added, const std::string& original) {
  constexpr std::array kTypes{"elementwise_mul", "elementwise_add", "quantize_linear", "dequantize_linear"};
  const std::string& output = added.output.empty() ? original : added.output;
  Writer op(block, kOperators);
  op.add_string(3, kTypes.at(added.kind));
  add_slot(op, kInputs, "X", added.input.empty() ? original : added.input);
  if (added.kind == Link::kMultiply || added.kind == Link::kAdd) {
    add_slot(op, kInputs, "Y", added.parameters[0]);
    add_slot(op, kOutputs, "Out", output);
    return add_attribute(op, "axis", -1);
  }
  add_slot(op, kInputs, "Scale", added.parameters[0]);
  add_slot(op, kInputs, "ZeroPoint", added.parameters[1]);
  add_slot(op, kOutputs, "Y", output);
  add_attribute(op, "quant_axis", added.axis);
  add_attribute(op, "bit_length", 8);
  add_attribute(op, "round_type", 0);
  add_attribute(op, "is_test", true);
  add_attribute(op, "only_observer", false);
}

// Returns the variable that the slot held.
std::string rewire(std::string& op, const Rewiring& rewiring) {
  std::string original;
  op = edit_message(op, [&](uint32_t side, std::string_view slot, Writer& output) {
    if (side != (rewiring.is_result ? kOutputs : kInputs)) return false;
    std::array<std::string_view, 3> fields;  // The name is field 1, and the variable field 2.
    for_each_field(slot, [&](Field& field) {
      if (field.number() < fields.size()) fields[field.number()] = field.bytes();
    });
    if (fields[1] != rewiring.slot_name) return false;
    original = fields[2];
    add_slot(output, side, rewiring.slot_name, rewiring.variable);
    return true;
  });
  return original;
}

void add_rewired(Writer& block, std::string op, std::span<const Rewiring> rewirings) {
  std::vector<std::string> originals;
  for (const Rewiring& rewiring : rewirings) originals.push_back(rewire(op, rewiring));
  for (const bool after : {false, true}) {
    if (after) block.add_message(kOperators, op);
    for (size_t i = 0; i < rewirings.size(); ++i) {
      if (rewirings[i].is_result != after) continue;
      for (const AddedOperator& added : rewirings[i].operators) add_operator(block, added, originals[i]);
    }
  }
}

std::string edit_block(std::string_view block, const FileEdits& edits) {
  std::map<std::pair<std::string_view, std::string_view>, int64_t> seen;
  std::span<const Rewiring> pending = edits.rewirings;
  std::string edited = edit_message(block, [&](uint32_t number, std::string_view message, Writer& output) {
    if (number == kVariables) return edits.dropped_parameters.contains(decode_var_desc(message).name);
    if (number != kOperators) return false;
    const OpDesc op = decode_op_desc(message);
    if (op.outputs.empty()) return false;
    const std::string_view result = op.outputs[0].arguments[0];
    const int64_t occurrence = seen[{op.type, result}]++;
    const auto others = std::ranges::find_if(pending, [&](const Rewiring& each) {
      return each.type != op.type || each.result != result || each.occurrence != occurrence;
    });
    add_rewired(output, std::string(message), {pending.begin(), others});
    pending = {others, pending.end()};
    return true;
  });
  if (!pending.empty()) unsupported("{} -> \"{}\" cannot be edited", pending[0].type, pending[0].result);
  Writer output(edited);
  for (const Variable& variable : edits.variables) add_variable(output, variable);
  return edited;
}

}  // namespace

std::string edit_legacy_program(std::string_view bytes, const FileEdits& edits) {
  bool is_main = true;
  return edit_message(bytes, [&](uint32_t number, std::string_view block, Writer& output) {
    if (number != 1 || !std::exchange(is_main, false)) return false;
    output.add_message(1, edit_block(block, edits));
    return true;
  });
}

std::string record_header(DType dtype, const Shape& shape) {
  const std::string desc = tensor_desc(dtype, shape);
  const auto length = static_cast<int32_t>(desc.size());
  // Two versions of four bytes and the number of LoD levels, all 0.
  return std::string(16, '\0').append(reinterpret_cast<const char*>(&length), sizeof(length)) + desc;
}

}  // namespace oarlock
