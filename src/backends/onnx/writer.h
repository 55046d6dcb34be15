// The state of one translation, and the rule for each core operator.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "backends/onnx/onnx.h"

namespace oarlock::onnx {

// A tensor of the ONNX graph. Without a name it is an optional input that is left out.
struct Wire {
  std::string name;
  DType dtype = DType::kFloat32;
};
using Wires = std::vector<Wire>;

// Axis i of a wire is axis order[i] of its value.
using Order = Shape;
Order plain_order(int rank);

// Transposes are put off until a reader needs them, so those round each convolution cancel. A float32 value
// may be on a float16 wire.
struct Placed {
  Wire wire;
  Order order;

  int64_t axis_of(int64_t value_axis) const { return std::ranges::find(order, value_axis) - order.begin(); }
};

class Writer {
 public:
  explicit Writer(Options options) : options_(std::move(options)) {}

  void declare_inputs(const std::vector<Input>& inputs, const std::vector<Output>& outputs);
  void write(const Node& node);
  Translation finish(const std::vector<Output>& outputs) &&;

  // Stands in for whatever computes the value.
  void assume(const Value& value);

  // ---- The node being written

  const Value& input(size_t index) const { return node_->inputs[index]; }
  const Values& inputs() const { return node_->inputs; }
  const TensorType& result(int index = 0) const { return node_->outputs[index]; }
  void define(const Wire& wire, Order order, int index = 0);
  void define(const Wire& wire, int index = 0);

  bool for_tensorrt() const { return options_.for_tensorrt; }
  void refuse_for_tensorrt(bool condition, std::string_view what) const;

  // ---- Values

  Placed placed(const Value& value);
  Wire read(const Value& value, DType dtype, const Order& order);
  Wire read(const Value& value, DType dtype) { return read(value, dtype, plain_order(value.rank())); }
  Wire read(const Value& value) { return read(value, value.dtype()); }

  // That of the first operand with the result's rank whose order costs a transpose to change.
  Order shared_order(std::span<const Value> operands);

  // For a product: float16 where that is allowed and the constants fit it.
  DType product_type(std::span<const Value> operands);

  // Likewise, but only if every other operand is float16 already.
  DType following_type(std::span<const Value> operands);

  // ---- Operations. The same one is never added twice.

  Wires add_many(const std::vector<DType>& results, const std::string& type, const Wires& inputs,
                 const Attributes& attributes = {});

  // The result has the first input's type.
  Wire add(const std::string& type, const Wires& inputs, const Attributes& attributes = {});
  Wire compare(const std::string& type, const Wire& a, const Wire& b);
  Wire where(const Wire& condition, const Wire& a, const Wire& b);
  Wire cast(const Wire& x, DType dtype);
  Wire reshape(const Wire& x, const Dims& shape);
  Wire unsqueeze(const Wire& x, const Shape& axes);
  Wire squeeze(const Wire& x, const Shape& axes);
  Wire gather(const Wire& x, const Wire& indices, int64_t axis);
  Wire pad(const Wire& x, Dims before, const Dims& after, const Wire& fill);
  Wire slice(const Wire& x, int64_t axis, Dim start, Dim count, int64_t step = 1);

  // `x`, with `harmless` wherever `faulty` holds. A whole model leaves such faults to its runtime.
  Wire checked(const Wire& x, const Wire& faulty, int64_t harmless);

  // ---- Constants and extents

  Wire constant(const Tensor& tensor);
  Wire number(double value, DType dtype);
  Wire integers(const Shape& values) { return constant(Tensor::of(values)); }

  // The value, if the Dim is made of constants.
  std::optional<int64_t> known(Dim dim);

  // Whether they are equal in every run, as far as their expressions show.
  bool equivalent(Dim a, Dim b);

  Wire extents(const Dims& dims);  // int64, of rank 1.
  Wire extent(Dim dim);            // int64, of rank 0.
  Wire iota(Dim count);

 private:
  struct Axis {
    Wire wire;
    int64_t axis;
  };

  std::string new_name();
  Wire weight(const WeightPtr& weight, DType dtype);
  void note_extents(const Placed& placed, const Dims& shape);
  std::vector<Model::Extent> declared_shape(const Dims& shape, bool is_input);
  void add_output(const std::string& name, const Wire& wire, const Dims& shape);
  bool is_derivable(Dim dim);
  Wire one_extent(Dim dim);
  Wire compute_extent(const DimNode& expression);

  Options options_;
  const Node* node_ = nullptr;
  Model model_;
  std::set<std::string> port_names_;
  int64_t name_count_ = 0;

  std::map<std::pair<const Node*, int>, Placed> values_;
  std::map<std::tuple<std::string, Names, Attributes>, Wires> operations_;
  std::map<std::pair<const Weight*, DType>, Wire> weights_;
  std::unordered_map<std::string, Wire> literals_;

  std::unordered_map<const DimNode*, bool> is_constant_;
  std::unordered_map<const DimNode*, Axis> axes_;  // Where each extent can be measured.
  std::unordered_map<const DimNode*, Wire> extents_;
  std::unordered_map<const DimNode*, std::string> extent_names_;
  Dims given_extents_;
  Wires fault_counts_;
};

// ONNX has little arithmetic on the narrowest types, so it is done in int32.
constexpr DType arithmetic_type(DType dtype) { return dtype < DType::kInt32 ? DType::kInt32 : dtype; }

void write(const core::Map& op, Writer& w);

void write(const core::FromDims& op, Writer& w);
void write(const core::Reshape& op, Writer& w);
void write(const core::Strided& op, Writer& w);
void write(const core::Update& op, Writer& w);
void write(const core::Concat& op, Writer& w);
void write(const core::Gather& op, Writer& w);
void write(const core::Scatter& op, Writer& w);
void write(const core::Host& op, Writer& w);

void write(const core::Reduce& op, Writer& w);
void write(const core::ArgReduce& op, Writer& w);
void write(const core::Scan& op, Writer& w);
void write(const core::TopK& op, Writer& w);
void write(const core::MatMul& op, Writer& w);
void write(const core::Softmax& op, Writer& w);
void write(const core::Norm& op, Writer& w);
void write(const core::Recurrent& op, Writer& w);

void write(const core::Conv& op, Writer& w);
void write(const core::ConvTranspose& op, Writer& w);
void write(const core::Pool& op, Writer& w);
void write(const core::Resize& op, Writer& w);

}  // namespace oarlock::onnx
