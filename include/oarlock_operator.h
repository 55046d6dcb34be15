// Operators of your own, for models that hold one that Oarlock lacks. See docs/custom-operators.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "paddle_tensor.h"

namespace oarlock {
namespace custom {

struct Type {
  paddle_infer::DataType dtype;
  std::vector<int64_t> shape;
};

// Dense row-major elements, which are valid only during the call.
template <class Void>
struct View {
  Type type;
  int64_t size;
  Void* elements;

  // Throws if T is not the element type. An input's T is const.
  template <class T>
  T* data() const {
    if (DataTypeOf<T>::value != type.dtype) throw std::invalid_argument("a tensor is read as another type");
    return static_cast<T*>(elements);
  }
};

using Input = View<const void>;
using Output = View<void>;

// A single value is a list of one. Whole numbers and booleans are in both `integers` and `numbers`.
struct Attribute {
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::vector<std::string> texts;
};

struct Arguments {
  std::map<std::string, std::vector<Input>> inputs;  // By name, without marks. Empty for an absent one.
  std::map<std::string, Attribute> attributes;       // Those that the model sets.

  // Each throws unless there is exactly one such value.
  const Input& input(const std::string& name) const { return only(find(inputs, name), name); }
  int64_t integer(const std::string& name) const { return only(find(attributes, name).integers, name); }
  double number(const std::string& name) const { return only(find(attributes, name).numbers, name); }
  const std::string& text(const std::string& name) const { return only(find(attributes, name).texts, name); }

 private:
  template <class T>
  static const T& find(const std::map<std::string, T>& all, const std::string& name) {
    if (all.count(name) == 0) throw std::invalid_argument(name + " is not declared, or the model lacks it");
    return all.at(name);
  }

  template <class T>
  static const T& only(const std::vector<T>& values, const std::string& name) {
    if (values.size() != 1) throw std::invalid_argument(name + " is not one value of the kind asked for");
    return values[0];
  }
};

// Both functions are called in every run, perhaps on several threads at once. What they throw fails that run.
struct Operator {
  std::string name;

  // As in PD_BUILD_OP, and in its order. An input may be "X@VECTOR", "X@OPTIONAL" or "X@VECTOR@OPTIONAL".
  std::vector<std::string> inputs, outputs, attributes;

  // The type of each output. It may read the inputs' elements. Unset, each output is like the first input.
  std::function<std::vector<Type>(const Arguments&)> shape_rule;

  // Fills the outputs, which start as zeros.
  std::function<void(const Arguments&, const std::vector<Output>&)> function;
};

}  // namespace custom

// Serves the models that are loaded from now on, in place of any earlier operator of that name. Safe on any
// thread. The functions are kept until the process ends.
PD_INFER_DECL void register_operator(const custom::Operator& definition);

}  // namespace oarlock
