// An ONNX model in memory, and its bytes. It refers to no Dim, so it may outlive the graph it was made from.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/weight.h"

namespace oarlock::onnx {

inline constexpr int kOpset = 18;

using Names = std::vector<std::string>;
using Attributes = std::map<std::string, std::variant<int64_t, float, std::string, Shape, Names>>;

struct Model {
  // A number, or the name of a free extent, which may be empty.
  using Extent = std::variant<int64_t, std::string>;

  struct Port {
    std::string name;
    DType dtype;
    std::vector<Extent> shape;
  };

  struct Operation {
    std::string type, name;
    Names inputs, outputs;
    Attributes attributes;
  };

  struct Initializer {
    std::string name;
    WeightPtr weight;
    DType dtype;  // What the weight is converted to.
  };

  // Drops what the outputs do not depend on.
  void remove_unused();

  std::vector<Port> inputs, outputs;
  std::vector<Operation> operations;
  std::vector<Initializer> initializers;
};

// TensorProto.DataType
int type_number(DType dtype);

// A ModelProto. Equal models give equal bytes.
std::string serialize(const Model& model);

}  // namespace oarlock::onnx
