// `oarlock export`: a whole model as an ONNX file.
#include <iostream>
#include <set>

#include "backends/onnx/onnx.h"
#include "base/whole_file.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "formats/model_files.h"
#include "graph/builder.h"
#include "graph/dim_expression.h"
#include "graph/graph.h"
#include "passes/passes.h"
#include "runtime/core_graphs.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

// A batch of one could be taken for an axis that broadcasts.
std::vector<LodTensor> example_inputs(std::vector<Port> ports, const InputOptions& options) {
  for (Port& port : ports) {
    if (!port.shape.empty() && port.shape[0] < 0 && port.lod_level == 0 && options.lods.empty())
      port.shape[0] = 2;
  }
  return read_or_invent_inputs(ports, options);
}

// Also fixes each extent at which the example and the model's declaration agree.
std::vector<onnx::Input> graph_inputs(const CoreGraph& graph, const Program& program,
                                      const std::vector<LodTensor>& examples) {
  const std::vector<Port> ports = input_ports(program);
  std::vector<onnx::Input> inputs;
  std::vector<Shape> declared;
  for (const GraphPort& input : graph.inputs) {
    const size_t index =
        std::ranges::find(program.main.arguments, input.variable) - program.main.arguments.begin();
    const bool is_lod = input.name != ports[index].name;
    inputs.push_back({input.name, {is_lod ? DType::kInt64 : examples[index].tensor.dtype(), {}}});
    declared.push_back(is_lod ? Shape() : ports[index].shape);
  }
  const Dims dims = source_dims(*graph.symbols);
  for (size_t i = 0; i < dims.size(); ++i) {
    const DimSource& source = graph.symbols->sources()[i];
    if (source.kind != DimSource::kExtent) continue;
    inputs[source.input].type.shape.push_back(dims[i]);
    const Shape& shape = declared[source.input];
    if (source.index < std::ssize(shape) && shape[source.index] == dims[i].hint()) dims[i].pin();
  }
  return inputs;
}

// The model's outputs in its order, and then their LoD levels.
std::vector<onnx::Output> graph_outputs(const CoreGraph& graph, const Program& program) {
  std::set<std::string> taken;
  for (const GraphPort& input : graph.inputs) taken.insert(input.name);
  const Values values = fold_constants(graph.lowered);
  std::vector<onnx::Output> outputs;
  std::vector<onnx::Output> levels;
  for (const Port& port : output_ports(program)) {
    const VariableId variable = program.main.yields[outputs.size()];
    size_t index = std::ranges::find(graph.outputs, variable, &GraphPort::variable) - graph.outputs.begin();
    if (index == values.size())
      unsupported("the output \"{}\" is not computed from the inputs; choose others with --fetch", port.name);
    std::string name = port.name;
    while (!taken.insert(name).second) name += "_";
    outputs.push_back({name, is_half(port.dtype) ? cast(values[index], port.dtype) : values[index]});
    for (int level = 0; ++index < values.size() && graph.outputs[index].variable == variable; ++level)
      levels.push_back({format("{}.lod{}", name, level), values[index]});
  }
  outputs.insert(outputs.end(), levels.begin(), levels.end());
  return outputs;
}

void check_expressible(const Values& outputs) {
  std::vector<std::string> faults;
  std::set<std::string> reasons;
  for (const Node* node : topological_order(outputs)) {
    const std::string reason = onnx::refusal(*node);
    if (!reason.empty() && reasons.insert(reason).second)
      faults.push_back(format("{}: {}", node->place(), reason));
  }
  if (!faults.empty()) unsupported("{}; export an earlier variable with --fetch", join(faults, "; "));
}

// Which values of one source, and of those that must equal it, the guards allow while the rest are as in the
// example: "29 to 32, 61 to 64, ...". Empty if they allow all.
std::string allowed_values(const Symbols& symbols, size_t source) {
  constexpr int64_t kHighestTried = 2048;
  constexpr size_t kRunsShown = 3;
  const Dims dims = source_dims(symbols);
  if (dims[source].constant()) return to_text(dims[source]);
  const int64_t lowest = symbols.sources()[source].kind == DimSource::kExtent ? 1 : -kHighestTried;
  std::vector<std::pair<int64_t, int64_t>> runs;
  Shape values = hints(dims);
  Extents extents;
  for (int64_t value = lowest; value <= kHighestTried; ++value) {
    for (size_t i = 0; i < dims.size(); ++i) values[i] = same(dims[i], dims[source]) ? value : values[i];
    if (!symbols.evaluate(values, extents)) continue;
    if (runs.empty() || runs.back().second + 1 < value) runs.emplace_back(value, value);
    runs.back().second = value;
  }
  if (runs.empty()) return format("{} or the like", dims[source]);
  if (runs[0] == std::pair(lowest, kHighestTried)) return "";
  std::vector<std::string> texts;
  for (const auto& [first, last] : std::span(runs).first(std::min(runs.size(), kRunsShown))) {
    texts.push_back(format(first == last           ? "{0}"
                           : last == kHighestTried ? "{0} or more"
                                                   : "{0} to {1}",
                           first, last));
  }
  return join(texts, ", ") + (runs.size() > kRunsShown ? ", ..." : "");
}

void print_conditions(const CoreGraph& graph) {
  const Dims dims = source_dims(*graph.symbols);
  for (size_t i = 0; i < dims.size(); ++i) {
    const DimSource& source = graph.symbols->sources()[i];
    const std::string& name = graph.inputs[source.input].name;
    if (source.kind == DimSource::kElementBits) {
      std::cout << format("element {} of \"{}\" must be {}\n", source.index, name,
                          std::bit_cast<double>(dims[i].hint()));
    } else if (source.kind == DimSource::kElement || !dims[i].constant()) {
      const std::string allowed = allowed_values(*graph.symbols, i);
      const char* what = source.kind == DimSource::kExtent ? "axis" : "element";
      if (!allowed.empty())
        std::cout << format("{} {} of \"{}\" must be {}\n", what, source.index, name, allowed);
    }
  }
}

void print_ports(std::string_view side, const std::vector<onnx::Model::Port>& ports) {
  for (const onnx::Model::Port& port : ports) {
    std::vector<std::string> shape;
    for (const onnx::Model::Extent& extent : port.shape) {
      const std::string text = std::visit([](const auto& each) { return to_text(each); }, extent);
      shape.push_back(text.empty() ? "?" : text);
    }
    std::cout << format("{} {}  {}{}\n", side, port.name, port.dtype, shape);
  }
}

}  // namespace

void export_command(const ExportOptions& options) {
  // Paddle's own tools take the weights in this place.
  require(!is_file(options.file) || lower_case_extension(options.file) == ".onnx",
          "{} exists, and only a .onnx file is replaced; to name the model's weights, use --params",
          options.file);
  Program program = options.read_program();
  if (!options.settings.output_names.empty()) choose_outputs(program, options.settings.output_names);
  const std::vector<LodTensor> examples = example_inputs(input_ports(program), options.inputs);
  const CoreGraphs core = core_graphs(program, {.optimize = false, .reference = true}, examples);
  if (!core.is_whole) {
    unsupported(
        "the model has a loop, a branch or an operator whose sizes depend on its data, such as NMS, so it "
        "cannot be exported whole; export an earlier variable with --fetch");
  }
  const CoreGraph& graph = core.graphs.front();
  const std::vector<onnx::Input> inputs = graph_inputs(graph, program, examples);
  const std::vector<onnx::Output> outputs = graph_outputs(graph, program);
  Values values;
  for (const onnx::Output& output : outputs) values.push_back(output.value);
  check_expressible(values);

  onnx::Model model = onnx::translate(inputs, outputs).model;
  // The graph lists its inputs as it first reads them. LoD levels come last.
  const std::vector<Port> ports = input_ports(program);
  std::ranges::stable_sort(model.inputs, {}, [&](const onnx::Model::Port& input) {
    return std::ranges::find(ports, input.name, &Port::name);
  });
  write_whole_file(options.file, onnx::serialize(model));
  print_ports("input ", model.inputs);
  print_ports("output", model.outputs);
  print_conditions(graph);
}

}  // namespace oarlock
