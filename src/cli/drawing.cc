#include "cli/drawing.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <unordered_map>

#include "base/whole_file.h"
#include "cli/diagram.h"
#include "cli/files.h"
#include "graph/graph.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

std::string declared_type(const Variable& variable) {
  return variable.dtype && variable.shape ? format("{}{}", *variable.dtype, *variable.shape) : "";
}

bool mentions(std::string_view type, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return type.find(word) != type.npos; });
}

// Constants, and the operations that give them, are left out.
class ProgramDrawer {
 public:
  ProgramDrawer(const Program& program, const std::set<std::string>& unsupported)
      : program_(program), unsupported_(unsupported) {}

  std::string draw() && {
    for (const VariableId input : program_.main.arguments) {
      const Variable& variable = program_.variables[input];
      items_[input] = diagram_.add({Diagram::kPort, variable.name, declared_type(variable), variable.name});
    }
    draw_block(program_.main);
    for (size_t i = 0; i < program_.output_names.size(); ++i) {
      Diagram::Item output{Diagram::kPort, program_.output_names[i], "", program_.output_names[i]};
      add_source(program_.main.yields[i], output);
      diagram_.add(std::move(output));
    }
    return diagram_.to_dot();
  }

 private:
  void add_source(VariableId variable, Diagram::Item& item) const {
    if (const auto found = items_.find(variable); found != items_.end())
      item.sources.push_back(found->second);
  }

  Diagram::Kind kind_of(const Operation& operation) const {
    const std::string& type = operation.type;
    if (unsupported_.contains(type)) return Diagram::kUnsupported;
    if (!operation.blocks.empty()) return Diagram::kControl;
    if (type == "mul" || type == "fc" ||
        mentions(type, {"conv", "Conv", "matmul", "Dense", "lstm", "gru", "rnn"})) {
      return Diagram::kProduct;
    }
    const bool is_heavy =
        mentions(type, {"pool", "Pool", "interp", "nms", "concat", "lookup", "embedding", "softmax"});
    return is_heavy ? Diagram::kHeavy : Diagram::kLight;
  }

  void draw_block(const Block& block) {
    for (const Operation& operation : block.operations) {
      Diagram::Item item{kind_of(operation), operation.type};
      for (const Slot& slot : operation.inputs) {
        for (const VariableId variable : slot.variables) {
          add_source(variable, item);
          const Weight* weight =
              variable == kUnassigned ? nullptr : program_.variables[variable].weight.get();
          if (item.kind == Diagram::kProduct && weight != nullptr && weight->shape().size() > 1) {
            item.title += format(" {}", weight->shape());
          }
        }
      }
      if (!operation.blocks.empty()) item.sources = draw_control_flow(operation, item);
      if (item.sources.empty() && item.kind != Diagram::kUnsupported) continue;
      name_result(operation, item);
      const size_t index = diagram_.add(std::move(item));
      for_each_result(operation, [&](VariableId result) { items_[result] = index; });
    }
  }

  // In a legacy operation, side results such as SavedMean may come first.
  void name_result(const Operation& operation, Diagram::Item& item) const {
    for (const Slot& slot : operation.outputs) {
      if (slot.variables.empty() || slot.variables[0] == kUnassigned) continue;
      const bool is_main = slot.name == "Out" || slot.name == "Y" || slot.name == "Output";
      if (!item.origin.empty() && !is_main) continue;
      item.origin = format("{} -> {}", operation.type, program_.variables[slot.variables[0]].name);
      item.result = declared_type(program_.variables[slot.variables[0]]);
    }
  }

  // Returns what the operation's results come from.
  std::vector<size_t> draw_control_flow(const Operation& operation, Diagram::Item entry) {
    Diagram::Item exit{.sources = entry.sources};
    for (const Block& inner : operation.blocks) {
      diagram_.open_group(operation.type == "while"           ? "while"
                          : &inner == operation.blocks.data() ? "then"
                                                              : "else");
      if (operation.type == "while") {
        entry.title = "each turn";
        exit.sources = {diagram_.add(entry)};
        for (const VariableId argument : inner.arguments) items_[argument] = exit.sources[0];
      }
      draw_block(inner);
      for (const VariableId yield : inner.yields) add_source(yield, exit);
      diagram_.close_group();
    }
    return exit.sources;
  }

  const Program& program_;
  const std::set<std::string>& unsupported_;
  Diagram diagram_;
  std::unordered_map<VariableId, size_t> items_;
};

std::string window_text(const std::array<WindowAxis, 2>& window) {
  const std::string size = format(" {}x{}", window[0].size, window[1].size);
  if (window[0].stride != window[1].stride)
    return format("{} /{},{}", size, window[0].stride, window[1].stride);
  return window[0].stride == 1 ? size : format("{} /{}", size, window[0].stride);
}

Diagram::Item describe(const Node& node) {
  Diagram::Item item{Diagram::kHeavy, name_of(node),
                     format("{}{}", node.outputs[0].dtype, node.outputs[0].shape), node.place()};
  if (const auto* conv = node.as<core::Conv>()) {
    if (conv->groups > 1) item.title = node.inputs[1].dim(1).is(1) ? "depthwise" : "grouped conv";
    item.title += window_text(conv->window);
  } else if (const auto* transposed = node.as<core::ConvTranspose>()) {
    item.title += window_text(transposed->window);
  } else if (const auto* pool = node.as<core::Pool>(); pool != nullptr && !pool->adaptive) {
    item.title += window_text(pool->window);
  }
  if (node.as<core::Conv>() || node.as<core::ConvTranspose>() || node.as<core::MatMul>() ||
      node.as<core::Recurrent>()) {
    item.kind = Diagram::kProduct;
  } else if (node.as<core::Map>() || node.as<core::Reshape>() || node.as<core::Strided>()) {
    item.kind = Diagram::kLight;
  }
  return item;
}

void run_dot(const std::filesystem::path& source, const std::string& type,
             const std::filesystem::path& target) {
  std::vector<std::string> words{"dot", "-T" + type, "-o" + target.string(),
                                 std::filesystem::absolute(source).string()};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawnp(&child, "dot", nullptr, nullptr, arguments.data(), environ);
  int status = 0;
  if (error == 0) waitpid(child, &status, 0);
  std::filesystem::remove(source);
  require(error == 0, "Graphviz's dot cannot be run: {}; install Graphviz, or give --graph a .dot file",
          std::strerror(error));
  require(status == 0, "{}: Graphviz's dot could not draw it", target.string());
}

}  // namespace

std::string draw_program(const Program& program, const std::set<std::string>& unsupported) {
  return ProgramDrawer(program, unsupported).draw();
}

std::string draw_optimized(const CoreGraphs& core) {
  Diagram diagram;
  std::unordered_map<VariableId, size_t> ports;
  for (const CoreGraph& graph : core.graphs) {
    if (!core.is_whole) diagram.open_group(format("graph {}", &graph - core.graphs.data() + 1));
    std::unordered_map<const Node*, size_t> items;
    const auto sources_of = [&](const Values& values) {
      std::vector<size_t> sources;
      for (const Value& value : values) {
        if (const auto found = items.find(&value.node()); found != items.end())
          sources.push_back(found->second);
      }
      return sources;
    };
    for (const Node* node : topological_order(graph.optimized)) {
      Diagram::Item item = describe(*node);
      item.sources = sources_of(node->inputs);
      if (const auto* input = node->as<core::Input>()) {
        const GraphPort& port = graph.inputs[input->position];
        item = {Diagram::kPort, port.name, item.result, port.name};
        if (ports.contains(port.variable)) item.sources = {ports[port.variable]};
      } else if (item.sources.empty()) {
        continue;
      }
      items[node] = diagram.add(std::move(item));
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const GraphPort& port = graph.outputs[i];
      ports.try_emplace(port.variable, diagram.add({Diagram::kPort, port.name, "", port.name,
                                                    sources_of({graph.optimized[i]})}));
    }
    if (!core.is_whole) diagram.close_group();
  }
  return diagram.to_dot();
}

void save_drawing(const std::string& drawing, const std::filesystem::path& path) {
  const std::string extension = lower_case_extension(path);
  if (extension == ".dot" || extension == ".gv") return write_whole_file(path, drawing);
  require(extension == ".svg" || extension == ".pdf" || extension == ".png",
          "{}: a graph's file must end in .svg, .pdf, .png or .dot", path.string());
  const std::filesystem::path source = format("{}.{}.dot", path.string(), getpid());
  write_whole_file(source, drawing);
  run_dot(source, extension.substr(1), path);
}

}  // namespace oarlock
