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

}  // namespace oarlock
