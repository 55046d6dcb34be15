#include "cli/commands.h"

#include "formats/reader.h"

namespace oarlock {

Program CommonOptions::read_program() const {
  return oarlock::read_program(settings.prog_file, settings.params_file);
}

ModelOptions CommonOptions::model_options() const {
  return {.outputs = settings.output_names,
          .optimize = settings.ir_optim,
          .reference = settings.reference_interpreter};
}

Program yielding(Program program, const std::vector<VariableId>& variables) {
  program.main.yields = variables;
  program.output_names.clear();
  for (const VariableId variable : variables)
    program.output_names.push_back(program.variables[variable].name);
  return program;
}

}  // namespace oarlock
