// `oarlock inspect`: what a model is, and what it costs.
#include <iostream>
#include <map>

#include "cli/commands.h"
#include "cli/drawing.h"
#include "cli/numbers.h"
#include "graph/arithmetic.h"
#include "graph/graph.h"
#include "operators/custom.h"
#include "operators/table.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

struct Arithmetic {
  std::vector<LodTensor> inputs;
  double multiply_adds = 0, optimized_multiply_adds = 0;
  CoreGraphs core;
};

struct Inspection {
  std::string format;
  std::vector<Port> inputs, outputs;
  int64_t tensors = 0, values = 0, bytes = 0;
  std::map<std::string, int64_t> operators;
  std::map<std::string, std::string> unsupported;  // With any reason.

  std::optional<Arithmetic> arithmetic;
  std::string why_no_arithmetic;
};

void count_operators(const Block& block, std::map<std::string, int64_t>& counts) {
  for (const Operation& operation : block.operations) {
    ++counts[operation.type];
    for (const Block& inner : operation.blocks) count_operators(inner, counts);
  }
}

void find_unsupported(const Block& block, std::map<std::string, std::string>& unsupported) {
  for (const Operation& operation : block.operations) {
    for (const Block& inner : operation.blocks) find_unsupported(inner, unsupported);
    if (!operation.blocks.empty() || operation.type == "select_input" || find_operator(operation)) continue;
    const std::string_view reason = builtin_operators().refusal(operation);
    unsupported[operation.type] = reason.empty() ? "" : format("it {}", reason);
  }
}

double multiply_adds(const Values& outputs) {
  double total = 0;
  for (const Node* node : topological_order(outputs)) total += node->constant ? 0 : multiply_adds_of(*node);
  return total;
}

Arithmetic count_arithmetic(const Program& program, const InspectOptions& options) {
  Arithmetic arithmetic{read_or_invent_inputs(input_ports(program), options.inputs)};
  arithmetic.core = core_graphs(program, options.model_options(), arithmetic.inputs);
  for (const CoreGraph& graph : arithmetic.core.graphs) {
    arithmetic.multiply_adds += multiply_adds(graph.lowered);
    arithmetic.optimized_multiply_adds += multiply_adds(graph.optimized);
  }
  return arithmetic;
}

Inspection inspect(const Program& program, const InspectOptions& options) {
  Program needed = program;
  if (!options.settings.output_names.empty()) choose_outputs(needed, options.settings.output_names);
  remove_unused(needed, [](const Operation&) { return false; });
  Inspection inspection{program.format, input_ports(program), output_ports(needed)};
  for (const Variable& variable : program.variables) {
    if (!variable.weight) continue;
    ++inspection.tensors;
    inspection.values += element_count(variable.weight->shape());
    inspection.bytes += byte_size(variable.weight->dtype(), variable.weight->shape());
  }
  count_operators(program.main, inspection.operators);
  find_unsupported(needed.main, inspection.unsupported);
  if (!inspection.unsupported.empty() && !options.optimized) return inspection;
  try {
    inspection.arithmetic = count_arithmetic(program, options);
  } catch (const Error& error) {
    // Inputs that nobody chose may not suit the model. The rest of the report still holds.
    const bool was_asked =
        options.optimized || !options.inputs.files.empty() || !options.inputs.shapes.empty();
    if (was_asked) throw;
    if (error.kind() == Error::Kind::kUnsupported)
      inspection.unsupported[error.what()];
    else
      inspection.why_no_arithmetic = error.what();
  }
  return inspection;
}

void print_json(const Inspection& inspection) {
  JsonReport json;
  const auto add_port = [&](const Port& port) {
    json.add("name", port.name);
    json.add("dtype", port.dtype);
    json.add("shape", port.shape);
    json.add("lod_levels", port.lod_level);
  };
  json.add("format", inspection.format);
  json.add_objects("inputs", inspection.inputs, add_port);
  json.add_objects("outputs", inspection.outputs, add_port);
  json.add_object("parameters", [&] {
    json.add("tensors", inspection.tensors);
    json.add("values", inspection.values);
    json.add("bytes", inspection.bytes);
  });
  json.add_object("operators", [&] {
    for (const auto& [type, count] : inspection.operators) json.add(type, count);
  });
  json.add_objects("unsupported", inspection.unsupported, [&](const auto& each) {
    json.add("name", each.first);
    json.add("reason", each.second);
  });
  if (const auto& arithmetic = inspection.arithmetic) {
    json.add_object("arithmetic", [&] {
      report_inputs(json, "inputs", inspection.inputs, arithmetic->inputs);
      json.add("multiply_adds", arithmetic->multiply_adds);
      json.add("optimized_multiply_adds", arithmetic->optimized_multiply_adds);
      json.add("graphs", arithmetic->core.graphs.size());
    });
  } else {
    json.add("arithmetic", nullptr);
  }
  json.print();
}

void print_ports(std::string_view heading, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    std::cout << format(
        "{:<12} {}  {}{}{}\n", &port == ports.data() ? heading : "", port.name, port.dtype, port.shape,
        port.lod_level > 0
            ? format("  {} of LoD", port.lod_level == 1 ? "1 level" : format("{} levels", port.lod_level))
            : "");
  }
}

void print_text(const Inspection& inspection) {
  const auto row = [](std::string_view heading, const std::string& text) {
    std::cout << format("{:<12} {}\n", heading, text);
  };
  row("Format", inspection.format);
  print_ports("Inputs", inspection.inputs);
  print_ports("Outputs", inspection.outputs);
  row("Parameters",
      format("{} values in {} tensors, {}", with_prefix(static_cast<double>(inspection.values), ""),
             inspection.tensors, with_prefix(static_cast<double>(inspection.bytes), "B")));
  if (const auto& arithmetic = inspection.arithmetic) {
    row("Arithmetic",
        format("{} multiply-adds, {} after optimisation", with_prefix(arithmetic->multiply_adds, ""),
               with_prefix(arithmetic->optimized_multiply_adds, "")));
    row("", "at " + describe_inputs(inspection.inputs, arithmetic->inputs));
    if (inspection.operators.contains("while")) row("", "counting a loop's body once");
  } else if (!inspection.why_no_arithmetic.empty()) {
    row("Arithmetic", "unknown; give --shape or --input, since made-up inputs did not suit the model:");
    row("", inspection.why_no_arithmetic);
  }
  std::vector<std::pair<std::string, int64_t>> counts(inspection.operators.begin(),
                                                      inspection.operators.end());
  std::ranges::stable_sort(counts, std::greater(), [](const auto& each) { return each.second; });
  int64_t total = 0;
  for (const auto& [type, count] : counts) total += count;
  row("Operators", format("{} of {} types", total, counts.size()));
  for (const auto& [type, count] : counts) std::cout << format("{:>17}  {}\n", count, type);
  std::string_view heading = "Unsupported";
  if (inspection.unsupported.empty()) row(heading, "nothing");
  for (const auto& [name, reason] : inspection.unsupported) {
    row(std::exchange(heading, ""), reason.empty() ? name : format("{}: {}", name, reason));
  }
}

}  // namespace

bool inspect_command(const InspectOptions& options) {
  const Program program = options.read_program();
  const Inspection inspection = inspect(program, options);
  if (!options.graph_file.empty()) {
    std::set<std::string> unsupported;
    for (const auto& [type, reason] : inspection.unsupported) unsupported.insert(type);
    save_drawing(options.optimized ? draw_optimized(inspection.arithmetic.value().core)
                                   : draw_program(program, unsupported),
                 options.graph_file);
  }
  options.json ? print_json(inspection) : print_text(inspection);
  return inspection.unsupported.empty();
}

}  // namespace oarlock
