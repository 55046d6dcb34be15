#include "formats/listing.h"

#include <unordered_map>

namespace oarlock {
namespace {

class Lister {
 public:
  explicit Lister(const Program& program) : program_(program), labels_(program.variables.size()) {}

  std::string list() && {
    text_ = program_.format + "\n";
    for (VariableId id = 0; id < std::ssize(program_.variables); ++id) {
      if (program_.variables[id].weight) add_line(0, "parameter " + declaration(id));
    }
    for (const VariableId id : program_.main.arguments) add_line(0, "input " + declaration(id));
    add_operations(program_.main, 0);
    for (size_t i = 0; i < program_.output_names.size(); ++i) {
      add_line(0, format("output {} = {}", program_.output_names[i], label(program_.main.yields[i])));
    }
    return std::move(text_);
  }

 private:
  void add_line(int depth, const std::string& line) {
    text_.append(size_t{2} * depth, ' ').append(line + "\n");
  }

  void add_operations(const Block& block, int depth) {
    for (const Operation& operation : block.operations) {
      const std::string inputs = slots(operation.inputs);
      std::string line = format("{} = {}({})", slots(operation.outputs), operation.type, inputs);
      for (const auto& [name, value] : operation.attributes) {
        line += format(" {}={}", name, std::visit([](const auto& values) { return to_text(values); }, value));
      }
      add_line(depth, line);
      for (const Block& inner : operation.blocks) {
        add_line(depth + 1, format("block {}", labels(inner.arguments)));
        add_operations(inner, depth + 2);
        add_line(depth + 2, format("yield {}", labels(inner.yields)));
      }
    }
  }

  std::string slots(const std::vector<Slot>& list) {
    std::vector<std::string> parts;
    for (const Slot& slot : list) {
      const std::string variables =
          slot.variables.size() == 1 ? label(slot.variables[0]) : labels(slot.variables);
      parts.push_back(slot.name.empty() ? variables : format("{}:{}", slot.name, variables));
    }
    return join(parts, ", ");
  }

  std::string labels(const std::vector<VariableId>& ids) {
    std::vector<std::string> parts;
    parts.reserve(ids.size());
    for (const VariableId id : ids) parts.push_back(label(id));
    return to_text(parts);
  }

  std::string label(VariableId id) {
    if (id == kUnassigned) return "_";
    if (labels_[id].empty()) {
      const std::string& name = program_.variables[id].name;
      const int earlier = uses_of_name_[name]++;
      labels_[id] = earlier == 0 ? name : format("{}'{}", name, earlier);
    }
    return labels_[id];
  }

  std::string declaration(VariableId id) {
    const Variable& variable = program_.variables[id];
    std::string text = label(id) + " ";
    if (variable.dtype) text += to_text(*variable.dtype);
    if (variable.shape) text += to_text(*variable.shape);
    if (variable.lod_level > 0) text += format(" lod_level={}", variable.lod_level);
    return text;
  }

  const Program& program_;
  std::vector<std::string> labels_;
  std::unordered_map<std::string_view, int> uses_of_name_;
  std::string text_;
};

}  // namespace

std::string to_text(const Program& program) { return Lister(program).list(); }

}  // namespace oarlock
