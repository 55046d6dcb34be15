// The valid models that mutations start from, each with inputs that it accepts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/program.h"

namespace oarlock::fuzz {

struct Case {
  Program program;
  std::map<VariableId, LodTensor> inputs;
};

// Every folder that holds a model, two levels below the folder of cases, as "math/abs-1.legacy". Sorted.
const std::vector<std::string>& case_names();

// Refuses an unknown name.
const Case& find_case(const std::string& name);

// Those of inner blocks too, each before its own blocks' operations.
std::vector<Operation*> all_operations(Block& block);

// A tensor of that shape, filled by repeating the elements of `source`.
Tensor repeated(const Tensor& source, const Shape& shape);

}  // namespace oarlock::fuzz
