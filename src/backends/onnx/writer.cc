#include "backends/onnx/writer.h"

#include <numeric>

#include "backends/half_range.h"
#include "graph/dim_expression.h"
#include "graph/graph.h"

namespace oarlock::onnx {
namespace {

constexpr int kTensorRtMaxRank = 8;
constexpr const char* kGivenExtents = "extents";

void check_type(const TensorType& type, const Writer& writer) {
  if (is_complex(type.dtype)) unsupported("ONNX does not compute with {}", type.dtype);
  const bool usual = type.dtype == DType::kFloat32 || type.dtype == DType::kInt32 ||
                     type.dtype == DType::kInt64 || type.dtype == DType::kBool;
  writer.refuse_for_tensorrt(!usual, to_text(type.dtype));
  writer.refuse_for_tensorrt(type.shape.size() > kTensorRtMaxRank, "more than 8 axes");
}

}  // namespace

Order plain_order(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void Writer::declare_inputs(const std::vector<Input>& inputs, const std::vector<Output>& outputs) {
  for (const Output& output : outputs) port_names_.insert(output.name);
  for (const auto& [name, type] : inputs) {
    port_names_.insert(name);
    model_.inputs.push_back({name, type.dtype, declared_shape(type.shape, true)});
    note_extents({{name, type.dtype}, plain_order(static_cast<int>(type.shape.size()))}, type.shape);
  }
}

void Writer::write(const Node& node) {
  node_ = &node;
  if (node.as<core::Constant>() != nullptr) return;
  if (const auto* source = node.as<core::Input>())
    return define({model_.inputs[source->position].name, result().dtype});
  for (const Value& operand : node.inputs) check_type(operand.type(), *this);
  for (const TensorType& type : node.outputs) check_type(type, *this);
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { onnx::write(op, *this); }) {
          onnx::write(op, *this);
        } else {
          unsupported("{} has no form in ONNX", name_of(node));
        }
      },
      node.op);
}

Translation Writer::finish(const std::vector<Output>& outputs) && {
  node_ = nullptr;
  for (const auto& [name, value] : outputs) add_output(name, read(value), value.shape());
  if (!fault_counts_.empty()) add_output("faults", add("Sum", fault_counts_), {});
  if (!given_extents_.empty())
    model_.inputs.push_back({kGivenExtents, DType::kInt64, {std::ssize(given_extents_)}});
  model_.remove_unused();
  return {std::move(model_), given_extents_, !fault_counts_.empty()};
}

void Writer::add_output(const std::string& name, const Wire& wire, const Dims& shape) {
  model_.operations.push_back({"Identity", new_name(), {wire.name}, {name}});
  model_.outputs.push_back({name, wire.dtype, declared_shape(shape, false)});
}

std::vector<Model::Extent> Writer::declared_shape(const Dims& shape, bool is_input) {
  std::vector<Model::Extent> declared;
  for (const Dim dim : shape) {
    if (const std::optional<int64_t> value = known(dim)) {
      declared.emplace_back(*value);
      continue;
    }
    if (is_input) extent_names_.try_emplace(expression_of(dim), format("extent_{}", extent_names_.size()));
    declared.emplace_back(extent_names_[expression_of(dim)]);
  }
  return declared;
}

std::string Writer::new_name() {
  std::string name;
  while (name.empty() || port_names_.contains(name)) name = format("t{}", name_count_++);
  return name;
}

void Writer::assume(const Value& value) {
  values_[{&value.node(), value.index()}] = {{new_name(), value.dtype()}, plain_order(value.rank())};
}

void Writer::define(const Wire& wire, Order order, int index) {
  const DType dtype = result(index).dtype;
  const bool stays_half = wire.dtype == DType::kFloat16 && dtype == DType::kFloat32 && options_.allows_half;
  const Placed& placed = values_[{node_, index}] = {stays_half ? wire : cast(wire, dtype), std::move(order)};
  note_extents(placed, result(index).shape);
}

void Writer::define(const Wire& wire, int index) {
  define(wire, plain_order(static_cast<int>(result(index).shape.size())), index);
}

void Writer::refuse_for_tensorrt(bool condition, std::string_view what) const {
  if (condition && for_tensorrt()) unsupported("TensorRT does not take {}", what);
}

Placed Writer::placed(const Value& value) {
  if (const auto* stored = value.node().as<core::Constant>())
    return {weight(stored->weight, value.dtype()), plain_order(value.rank())};
  const auto found = values_.find({&value.node(), value.index()});
  if (found == values_.end())
    unsupported("output {} of {} has no form in ONNX", value.index(), value.node().place());
  return found->second;
}

Wire Writer::read(const Value& value, DType dtype, const Order& order) {
  const Placed source = placed(value);
  const auto* stored = value.node().as<core::Constant>();
  // A weight is stored as narrow as it can be.
  const bool narrows = stored != nullptr && value.dtype() == DType::kFloat32 && dtype == DType::kFloat16;
  Wire wire = narrows ? weight(stored->weight, dtype) : cast(source.wire, dtype);
  if (value.rank() == 0 || source.order == order) return wire;
  Shape permutation;
  for (const int64_t axis : order) permutation.push_back(source.axis_of(axis));
  return add("Transpose", {wire}, {{"perm", permutation}});
}

Order Writer::shared_order(std::span<const Value> operands) {
  const auto rank = static_cast<int>(result().shape.size());
  for (const Value& operand : operands) {
    if (operand.rank() == rank && !operand.is_constant()) return placed(operand).order;
  }
  return plain_order(rank);
}

DType Writer::product_type(std::span<const Value> operands) {
  const DType dtype = operands.front().dtype();
  const bool allowed = dtype == DType::kFloat32 && options_.allows_half && options_.allows_half(*node_);
  return allowed && std::ranges::all_of(operands, fits_half) ? DType::kFloat16 : dtype;
}

DType Writer::following_type(std::span<const Value> operands) {
  const auto is_stored = [](const Value& operand) { return operand.node().as<core::Constant>() != nullptr; };
  const auto follows = [&](const Value& operand) {
    return is_stored(operand) || placed(operand).wire.dtype == DType::kFloat16;
  };
  const bool half = std::ranges::all_of(operands, follows) && !std::ranges::all_of(operands, is_stored);
  return half ? product_type(operands) : operands.front().dtype();
}

Wires Writer::add_many(const std::vector<DType>& results, const std::string& type, const Wires& inputs,
                       const Attributes& attributes) {
  Model::Operation operation{.type = type, .attributes = attributes};
  for (const Wire& wire : inputs) operation.inputs.push_back(wire.name);
  Wires& outputs = operations_[{type, operation.inputs, attributes}];
  if (!outputs.empty()) return outputs;
  for (const DType dtype : results) {
    outputs.push_back({new_name(), dtype});
    operation.outputs.push_back(outputs.back().name);
  }
  operation.name = outputs.front().name;
  if (node_ != nullptr && node_->origin) operation.name += ": " + *node_->origin;
  model_.operations.push_back(std::move(operation));
  return outputs;
}

Wire Writer::add(const std::string& type, const Wires& inputs, const Attributes& attributes) {
  return add_many({inputs.front().dtype}, type, inputs, attributes).front();
}

Wire Writer::compare(const std::string& type, const Wire& a, const Wire& b) {
  return add_many({DType::kBool}, type, {a, b}).front();
}

Wire Writer::where(const Wire& condition, const Wire& a, const Wire& b) {
  return add_many({a.dtype}, "Where", {condition, a, b}).front();
}

Wire Writer::cast(const Wire& x, DType dtype) {
  return x.dtype == dtype ? x : add_many({dtype}, "Cast", {x}, {{"to", type_number(dtype)}}).front();
}

Wire Writer::reshape(const Wire& x, const Dims& shape) {
  Dims asked = shape;
  const auto is_free = [&](Dim dim) { return !known(dim); };
  const bool has_zero = std::ranges::any_of(shape, [&](Dim dim) { return known(dim) == 0; });
  const bool inferred = std::ranges::count_if(shape, is_free) == 1 && !has_zero;
  if (inferred) *std::ranges::find_if(asked, is_free) = -1;
  const bool may_be_zero = has_zero || std::ranges::any_of(asked, is_free);
  return add("Reshape", {x, extents(asked)}, may_be_zero ? Attributes{{"allowzero", 1}} : Attributes());
}

Wire Writer::unsqueeze(const Wire& x, const Shape& axes) {
  return axes.empty() ? x : add("Unsqueeze", {x, integers(axes)});
}

Wire Writer::squeeze(const Wire& x, const Shape& axes) {
  return axes.empty() ? x : add("Squeeze", {x, integers(axes)});
}

Wire Writer::gather(const Wire& x, const Wire& indices, int64_t axis) {
  return add("Gather", {x, indices}, {{"axis", axis}});
}

Wire Writer::pad(const Wire& x, Dims before, const Dims& after, const Wire& fill) {
  before.insert(before.end(), after.begin(), after.end());
  if (std::ranges::all_of(before, [&](Dim dim) { return known(dim) == 0; })) return x;
  return add("Pad", {x, extents(before), fill});
}

Wire Writer::slice(const Wire& x, int64_t axis, Dim start, Dim count, int64_t step) {
  return add("Slice",
             {x, extents({start}), extents({start + count * step}), integers({axis}), integers({step})});
}

Wire Writer::checked(const Wire& x, const Wire& faulty, int64_t harmless) {
  if (!for_tensorrt()) return x;
  fault_counts_.push_back(add("ReduceSum", {cast(faulty, DType::kFloat32)}, {{"keepdims", 0}}));
  return where(faulty, number(static_cast<double>(harmless), x.dtype), x);
}

Wire Writer::weight(const WeightPtr& weight, DType dtype) {
  Wire& wire = weights_[{weight.get(), dtype}];
  if (wire.name.empty()) {
    wire = {new_name(), dtype};
    model_.initializers.push_back({wire.name, weight, dtype});
  }
  return wire;
}

Wire Writer::constant(const Tensor& tensor) {
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  Wire& wire = literals_[to_text(tensor).append(bytes)];
  if (wire.name.empty()) wire = weight(std::make_shared<const Weight>(tensor), tensor.dtype());
  return wire;
}

Wire Writer::number(double value, DType dtype) {
  return constant(Tensor::of<double>({value}, {}).converted(dtype));
}

std::optional<int64_t> Writer::known(Dim dim) {
  const DimNode* expression = expression_of(dim);
  if (expression != nullptr && !is_constant_.contains(expression)) {
    const bool constant = expression->op != DimNode::kSource && known(expression->a) && known(expression->b);
    is_constant_[expression] = constant;
  }
  return expression == nullptr || is_constant_[expression] ? std::optional(dim.hint()) : std::nullopt;
}

bool Writer::equivalent(Dim a, Dim b) {
  if (a.hint() != b.hint()) return false;
  if (known(a) || known(b)) return known(a) == known(b);
  const DimNode& x = *expression_of(a);
  const DimNode& y = *expression_of(b);
  return &x == &y ||
         (x.op == y.op && x.op != DimNode::kSource && equivalent(x.a, y.a) && equivalent(x.b, y.b));
}

void Writer::note_extents(const Placed& placed, const Dims& shape) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const DimNode* expression = expression_of(shape[placed.order[axis]]);
    if (expression != nullptr) axes_.try_emplace(expression, Axis{placed.wire, axis});
  }
}

// A whole model can read every source. A group sees only its own tensors' shapes.
bool Writer::is_derivable(Dim dim) {
  const DimNode* expression = expression_of(dim);
  if (!for_tensorrt() || known(dim) || axes_.contains(expression) || extents_.contains(expression))
    return true;
  return expression->op != DimNode::kSource && is_derivable(expression->a) && is_derivable(expression->b);
}

Wire Writer::one_extent(Dim dim) {
  if (const std::optional<int64_t> value = known(dim)) return integers({*value});
  const DimNode* expression = expression_of(dim);
  if (const auto found = extents_.find(expression); found != extents_.end()) return found->second;
  Wire wire;
  if (const auto found = axes_.find(expression); found != axes_.end()) {
    const Wire shape = add_many({DType::kInt64}, "Shape", {found->second.wire}).front();
    wire = gather(shape, integers({found->second.axis}), 0);
  } else if (is_derivable(dim)) {
    wire = compute_extent(*expression);
  } else {
    wire = gather({kGivenExtents, DType::kInt64}, integers({std::ssize(given_extents_)}), 0);
    given_extents_.push_back(dim);
  }
  return extents_[expression] = wire;
}

Wire Writer::compute_extent(const DimNode& expression) {
  if (expression.op == DimNode::kSource) {
    const DimSource source = expression.owner->sources()[expression.a.hint()];
    // While a node is only being tried, there are no inputs.
    if (model_.inputs.empty()) return integers({expression.hint});
    if (source.kind != DimSource::kElement) unsupported("a size depends on an input that ONNX cannot read");
    const Model::Port& port = model_.inputs[source.input];
    return cast(gather(reshape({port.name, port.dtype}, {-1}), integers({source.index}), 0), DType::kInt64);
  }
  const Wire a = one_extent(expression.a);
  if (expression.op == DimNode::kScale) {
    const auto scale = std::bit_cast<float>(static_cast<int32_t>(expression.b.hint()));
    return cast(add("Mul", {cast(a, DType::kFloat32), number(scale, DType::kFloat32)}), DType::kInt64);
  }
  const Wire b = one_extent(expression.b);
  // Div truncates, but a Dim rounds down.
  if (expression.op == DimNode::kDivide) return add("Div", {add("Sub", {a, add("Mod", {a, b})}), b});
  constexpr std::array kTypes{"", "Add", "Sub", "Mul", "", "Min", "Max"};
  return add(kTypes[expression.op], {a, b});
}

Wire Writer::extents(const Dims& dims) {
  if (std::ranges::all_of(dims, [&](Dim dim) { return known(dim).has_value(); }))
    return integers(hints(dims));
  Wires parts;
  for (const Dim dim : dims) parts.push_back(one_extent(dim));
  return parts.size() == 1 ? parts.front() : add("Concat", parts, {{"axis", 0}});
}

Wire Writer::extent(Dim dim) {
  return known(dim) ? constant(Tensor::of<int64_t>({dim.hint()}, {})) : squeeze(one_extent(dim), {0});
}

Wire Writer::iota(Dim count) { return add("Range", {extent(0), extent(count), extent(1)}); }

Translation translate(const std::vector<Input>& inputs, const std::vector<Output>& outputs,
                      const Options& options) {
  Writer writer(options);
  writer.declare_inputs(inputs, outputs);
  Values values;
  for (const Output& output : outputs) values.push_back(output.value);
  for (const Node* node : topological_order(values))
    at_place([&] { return node->place(); }, [&] { writer.write(*node); });
  return std::move(writer).finish(outputs);
}

std::string refusal(const Node& node, const Options& options) {
  if (node.as<core::Input>() != nullptr) return "";
  Writer writer(options);
  for (const Value& input : node.inputs) {
    writer.assume(input);
    // Some rules look through an input.
    for (const Value& behind : input.node().inputs) writer.assume(behind);
  }
  try {
    writer.write(node);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace oarlock::onnx
