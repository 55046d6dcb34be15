// The core operators, for passes and backends. Operator functions use graph/builder.h instead, which also
// holds each operator's shape rule. Pictures are channels-last.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>

#include "base/weight.h"
#include "graph/parameters.h"
#include "graph/scalar_op.h"
#include "graph/value.h"

namespace oarlock {
namespace core {

struct Input {
  // Only a tensor small enough to hold a shape, axes or a scalar is kept as a sample.
  static constexpr int64_t kMaxSampleSize = 256;

  int position;

  // For facts asked while compiling: the pool for new symbols, and the tensor of the run in hand, if there is
  // one.
  Symbols* symbols;
  Tensor sample;
};

struct Constant {
  WeightPtr weight;
};

// The values of some Dims, as an int64 tensor.
struct FromDims {
  Dims values;
};

// Each input has rank 0, or the output's rank with every extent either the output's or the constant 1.
struct Map {
  ScalarOp op;
};

// Reduce and ArgReduce leave their axes with extent 1.
struct Reduce {
  Combine combine;
  std::vector<int> axes;  // Rising.
};

// The first of equal elements wins, and NaN beats every number.
struct ArgReduce {
  int axis;
  bool largest;
};

// Inclusive.
struct Scan {
  Combine combine;
  int axis;
};

// Gives the first elements in stable order and their int64 positions. NaN is the largest value.
struct TopK {
  int axis;
  bool largest;
};

struct Reshape {};

// Slices, transposes, broadcasts, flips and sliding windows. Output index i reads the input at `starts`, plus
// i[j] * axes[j].step along the input's axis axes[j].source, for each output axis j.
struct Strided {
  static constexpr int kRepeat = -1;  // As a source: the axis repeats its element.
  struct Axis {
    int source;
    int64_t step;
  };
  Dims starts;
  std::vector<Axis> axes;
};

// Input 0, with the region of it that input 1 fills replaced.
struct Update {
  Dims starts;
  Shape steps;
};

struct Concat {
  int axis;
};

// out[a, i..., b] = x[a, indices[i...], b]
struct Gather {
  int axis;
};

// Inputs x, indices[n], updates[n, ...]. Combines updates[i] into row indices[i] of x, in order.
struct Scatter {
  Combine combine;
};

// a[..., M, K] times b[K, N], or times b[..., K, N] of the same rank, whose leading extents broadcast as in a
// Map.
struct MatMul {
  bool transpose_b;
};

// x[N, H, W, C] and filter[O, C / groups, KH, KW].
struct Conv {
  std::array<WindowAxis, 2> window;
  int64_t groups;

  // Whether it is a matrix product on each pixel.
  bool is_pointwise() const;
};

// x[N, H, W, C] and filter[C, O, KH, KW], without dilation. `before` crops the output.
struct ConvTranspose {
  std::array<WindowAxis, 2> window;
};

// Adaptive pooling has no window: cell i spans floor(i * in / out) to ceil((i + 1) * in / out).
struct Pool {
  PoolKind kind;
  std::array<WindowAxis, 2> window;
  bool adaptive;
};

struct Resize {
  Sampling sampling;
  std::array<float, 2> scales;
};

struct Softmax {
  // Paddle clamps x - max here, so that a logarithm of the result is finite.
  static constexpr double kLowestExponent = -64;
  int axis;
};

// (x - mean) / sqrt(variance + epsilon) * gain + bias, over the last axis.
struct Norm {
  double epsilon;
};

// See `recurrent` in graph/builder.h.
struct Recurrent {
  enum Inputs { kProjected, kStarts, kLengths, kHidden, kCell, kWeight, kExtra };
  enum Outputs { kAllHidden, kAllCells, kLastHidden, kLastCell };
  Cell cell;
  Dim row_step;
};

struct Host {
  std::string name;
  HostFunction function;
};

}  // namespace core

using CoreOp =
    std::variant<core::Input, core::Constant, core::FromDims, core::Map, core::Reduce, core::ArgReduce,
                 core::Scan, core::TopK, core::Reshape, core::Strided, core::Update, core::Concat,
                 core::Gather, core::Scatter, core::MatMul, core::Conv, core::ConvTranspose, core::Pool,
                 core::Resize, core::Softmax, core::Norm, core::Recurrent, core::Host>;

// The model's own operator and variable, as: conv2d -> "conv2d_12.tmp_0"
using Origin = std::shared_ptr<const std::string>;

struct Node : std::enable_shared_from_this<Node> {
  Node(CoreOp operation, Values operands, std::vector<TensorType> results);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  template <class Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }

  std::string place() const { return origin ? *origin : "the model"; }

  CoreOp op;
  Values inputs;
  std::vector<TensorType> outputs;
  bool constant;
  Origin origin;
};

// These check nothing: the caller applies the operator's shape rule.
Value make_value(CoreOp op, Values inputs, TensorType type);
Values make_values(CoreOp op, Values inputs, std::vector<TensorType> types);

// Input `position` of a graph, with a symbol for each extent. `sample` may be a shape without elements.
Value make_input(Symbols& symbols, int position, const Tensor& sample);

// Gives `origin` to the nodes behind `value` that have none yet.
void set_origin(const Value& value, const Origin& origin);

// "conv", "add", or a Host's own name.
std::string name_of(const Node& node);

inline bool is_map(const Value& value, ScalarOp op) {
  const auto* map = value.node().as<core::Map>();
  return map != nullptr && map->op == op;
}

// The value of a Constant with one element.
std::optional<double> scalar_constant(const Value& value);

// Whether the node is a Reshape or a Strided that leaves every element where it was.
bool only_reshapes(const Node& node);

}  // namespace oarlock
