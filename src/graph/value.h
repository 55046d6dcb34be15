// A tensor in a core graph. A graph is just the values that its outputs reach, so unused work drops out.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/dim.h"

namespace oarlock {

struct Node;

struct TensorType {
  DType dtype;
  Dims shape;
};

class Value {
 public:
  // No value at all: it tests false.
  Value() = default;
  Value(std::shared_ptr<Node> node, int index) : node_(std::move(node)), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  Dim size() const { return product(shape()); }

  // Here and throughout the builder, a negative axis counts from the end and one out of range is an Error.
  int axis(int64_t axis) const { return normalize_axis(axis, rank()); }
  Dim dim(int64_t axis) const { return shape()[this->axis(axis)]; }

  // Whether it depends on no input, so that it can be computed while compiling.
  bool is_constant() const;

  Node& node() const { return *node_; }
  const std::shared_ptr<Node>& shared_node() const { return node_; }
  int index() const { return index_; }
  bool is(const Value& other) const { return node_ == other.node_ && index_ == other.index_; }

 private:
  std::shared_ptr<Node> node_;
  int index_ = 0;
};

using Values = std::vector<Value>;

// "float32[1,3,224,224]"
std::string to_text(const Value& value);

}  // namespace oarlock
