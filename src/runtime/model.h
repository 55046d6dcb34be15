// A loaded model: its weights and compiled code. Any number of contexts, on any threads, may share one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/program.h"

namespace oarlock {

class Compiler;

struct ModelOptions {
  // Names of any variables of the main block, to compute instead of the model's own outputs.
  std::vector<std::string> outputs;

  // False skips the optional rewrites, and keeps the tuned kernels.
  bool optimize = true;

  // Runs everything on the reference interpreter.
  bool reference = false;

  // Lets products round their operands to bfloat16, if `has_bfloat16()`.
  bool bfloat16 = false;

  // If set, it compiles the graphs, and not the CPU backend alone.
  std::shared_ptr<const Compiler> compiler;
};

bool has_bfloat16();

// An input or output, as the model declares it.
struct Port {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;  // Only a hint, with -1 for a free extent.
  int lod_level = 0;

  // False for an input that the chosen outputs do not depend on. It may be left undefined.
  bool needed = true;
};

class Plan;

class Model {
 public:
  // Lists every unsupported operator in one Error. Afterwards the program's files are no longer read.
  explicit Model(Program program, const ModelOptions& options = {});
  ~Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Plan& plan() const { return *plan_; }

 private:
  std::unique_ptr<const Plan> plan_;
  std::vector<Port> inputs_, outputs_;
};

}  // namespace oarlock
