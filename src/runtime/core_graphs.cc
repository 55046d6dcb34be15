#include "runtime/core_graphs.h"

#include <algorithm>

#include "passes/passes.h"
#include "runtime/executor.h"

namespace oarlock {
namespace {

std::string public_name(const Program& program, VariableId variable) {
  const std::vector<VariableId>& yields = program.main.yields;
  const auto output = std::ranges::find(yields, variable);
  const bool is_input = std::ranges::count(program.main.arguments, variable) != 0;
  return output == yields.end() || is_input ? program.variables[variable].name
                                            : program.output_names[output - yields.begin()];
}

std::vector<GraphPort> ports_of(const Program& program, const std::vector<Segment::Crossing>& crossings) {
  std::vector<GraphPort> ports;
  for (const Segment::Crossing& crossing : crossings) {
    if (!crossing.defined) continue;
    const std::string name = public_name(program, crossing.variable);
    ports.push_back({name, crossing.variable});
    for (size_t level = 0; level < crossing.lod_levels; ++level) {
      ports.push_back({format("{}.lod{}", name, level), crossing.variable});
    }
  }
  return ports;
}

bool is_one_segment(const Plan& plan, std::span<const LodTensor> inputs) {
  const PlannedBlock& main = plan.main();
  const auto is_graph = [](const Instruction& each) { return each.kind == Instruction::kGraph; };
  if (!std::ranges::all_of(main.instructions, is_graph)) return false;
  std::vector<Datum> variables(plan.program().variables.size());
  for (size_t i = 0; i < inputs.size(); ++i) variables[main.block->arguments[i]].data = inputs[i];
  return Segment(plan, main, 0, variables).end() == main.instructions.size();
}

}  // namespace

CoreGraphs core_graphs(Program program, const ModelOptions& options, std::span<const LodTensor> inputs) {
  require(inputs.size() == program.main.arguments.size(), "the model takes {} inputs, but {} were given",
          program.main.arguments.size(), inputs.size());
  CoreGraphs result;
  Plan plan(std::move(program), options);
  plan.on_lowered = [&](const Segment& segment, const Values& outputs) {
    result.graphs.push_back({segment.shared_symbols(), ports_of(plan.program(), segment.inputs()),
                             ports_of(plan.program(), segment.outputs()), outputs,
                             run_passes(outputs, options.optimize)});
  };
  result.is_whole = is_one_segment(plan, inputs);
  if (result.is_whole) return result;
  result.graphs.clear();
  std::vector<LodTensor> outputs;
  Executor(plan).run(inputs, outputs);
  std::erase_if(result.graphs, [](const CoreGraph& graph) { return graph.outputs.empty(); });
  return result;
}

}  // namespace oarlock
