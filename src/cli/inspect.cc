// `oarlock inspect`: what a model is, and what it costs.
#include <iostream>

#include "cli/commands.h"
#include "graph/graph.h"
#include "runtime/core_graphs.h"

namespace oarlock {

void inspect_command(const InspectOptions& options) {
  const Program program = options.read_program();
  const std::vector<LodTensor> inputs = read_or_invent_inputs(input_ports(program), options.inputs);
  const CoreGraphs core = core_graphs(program, options.model_options(), inputs);
  std::cout << format("Format: {}\n", program.format);
  for (const CoreGraph& graph : core.graphs) {
    std::cout << format("A graph of {} core operators, {} after optimisation\n",
                        topological_order(graph.lowered).size(), topological_order(graph.optimized).size());
  }
}

}  // namespace oarlock
