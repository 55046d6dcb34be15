// `oarlock inspect --engine tensorrt`: what goes to TensorRT, what stays on the CPU, and why.
#include <iostream>
#include <map>

#include "backends/tensorrt/tensorrt.h"
#include "cli/commands.h"
#include "cli/json_report.h"
#include "graph/arithmetic.h"
#include "runtime/core_graphs.h"
#include "runtime/plan.h"

namespace oarlock {
namespace {

struct PartSummary {
  bool offloaded;
  std::vector<std::string> operators;
  double flops = 0;
};

struct Placement {
  double share() const { return total_flops > 0 ? offloaded_flops / total_flops : 0; }

  std::vector<PartSummary> parts;
  std::map<std::string, std::vector<std::string>> refusals;  // The operators, by reason.
  double offloaded_flops = 0, total_flops = 0;
};

void add_cut(const Cut& cut, Placement& placement) {
  for (const Part& part : cut.parts) {
    if (part.nodes.empty()) continue;
    PartSummary& summary = placement.parts.emplace_back(PartSummary{part.offloaded});
    for (const Origin& origin : origins_of(part.nodes))
      summary.operators.push_back(origin ? *origin : "the model");
    for (const Node* node : part.nodes) summary.flops += arithmetic_of(*node);
    placement.total_flops += summary.flops;
    if (part.offloaded) placement.offloaded_flops += summary.flops;
  }
  for (const auto& [node, reason] : cut.refusals) {
    std::vector<std::string>& operators = placement.refusals[reason];
    if (std::ranges::count(operators, node->place()) == 0) operators.push_back(node->place());
  }
}

// What no graph holds.
void add_steps_between_graphs(const PlannedBlock& block, Placement& placement) {
  for (const Instruction& instruction : block.instructions) {
    if (instruction.kind != Instruction::kGraph) {
      const bool eager = instruction.kind == Instruction::kEager;
      placement.refusals[eager ? "it must see its data, or has an effect" : "it is control flow"].push_back(
          *instruction.origin);
    }
    for (const PlannedBlock& inner : instruction.blocks) add_steps_between_graphs(inner, placement);
  }
}

void print_text(const Placement& placement) {
  constexpr size_t kOperatorsShown = 5;
  std::cout << format("TensorRT takes {}% of the arithmetic in the model's graphs.\n\n",
                      to_fixed(100 * placement.share(), 1));
  std::cout << format("{:<10}{:>9}{:>12}  {}\n", "Runs on", "Operators", "MFLOP", "Ends in");
  for (const PartSummary& part : placement.parts) {
    std::cout << format("{:<10}{:>9}{:>12}  {}\n", part.offloaded ? "TensorRT" : "CPU", part.operators.size(),
                        to_fixed(part.flops / 1e6, 1), part.operators.back());
  }
  for (const auto& [reason, operators] : placement.refusals) {
    std::cout << format("\nOn the CPU, since {}:\n", reason);
    for (const std::string& name : std::span(operators).first(std::min(operators.size(), kOperatorsShown)))
      std::cout << format("  {}\n", name);
    if (operators.size() > kOperatorsShown)
      std::cout << format("  and {} more, which --json lists\n", operators.size() - kOperatorsShown);
  }
}

void print_json(const Placement& placement) {
  JsonReport report;
  report.add("tensorrt_share", placement.share());
  report.add_objects("parts", placement.parts, [&](const PartSummary& part) {
    report.add("engine", part.offloaded ? "tensorrt" : "cpu");
    report.add("flops", part.flops);
    report.add("operators", part.operators);
  });
  report.add_objects("on_cpu", placement.refusals, [&](const auto& refusal) {
    report.add("reason", refusal.first);
    report.add("operators", refusal.second);
  });
  report.print();
}

}  // namespace

void inspect_tensorrt_command(const InspectOptions& options) {
  const Program program = options.read_program();
  const std::vector<LodTensor> inputs = read_or_invent_inputs(input_ports(program), options.inputs);
  const tensorrt::Options rules{.min_subgraph_size = options.settings.tensorrt.min_subgraph_size,
                                .disabled = options.settings.tensorrt.disabled_ops};
  Placement placement;
  for (const CoreGraph& graph : core_graphs(program, options.model_options(), inputs).graphs)
    add_cut(tensorrt::cut(graph.lowered, static_cast<int>(graph.inputs.size()), rules), placement);
  add_steps_between_graphs(Plan(program, options.model_options()).main(), placement);
  options.json ? print_json(placement) : print_text(placement);
}

}  // namespace oarlock
