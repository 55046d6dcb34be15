#include "graph/node.h"

#include <algorithm>

namespace oarlock {
namespace {

// Whether everything that the operator itself holds is known while compiling.
bool has_constant_settings(const CoreOp& op) {
  const auto window_is_constant = [](const std::array<WindowAxis, 2>& window) {
    return all_constant(std::array{window[0].before, window[0].after, window[1].before, window[1].after});
  };
  return std::visit(
      [&]<class Op>(const Op& each) {
        if constexpr (std::is_same_v<Op, core::Input>) return false;
        if constexpr (requires { each.values; }) return all_constant(each.values);
        if constexpr (requires { each.starts; }) return all_constant(each.starts);
        if constexpr (requires { each.window; }) return window_is_constant(each.window);
        if constexpr (requires { each.row_step; }) return each.row_step.constant().has_value();
        return true;
      },
      op);
}

}  // namespace

bool core::Conv::is_pointwise() const {
  return groups == 1 && std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.size == 1 && axis.stride == 1 && axis.before.is(0) && axis.after.is(0);
         });
}

Node::Node(CoreOp operation, Values operands, std::vector<TensorType> results)
    : op(std::move(operation)), inputs(std::move(operands)), outputs(std::move(results)) {
  constant = has_constant_settings(op) && std::ranges::all_of(inputs, &Value::is_constant);
  for (const TensorType& type : outputs) {
    require(type.shape.size() <= kMaxRank, "a tensor of rank {} is past the limit of {}", type.shape.size(),
            kMaxRank);
    byte_size(type.dtype, hints(type.shape));
    constant = constant && all_constant(type.shape);
  }
}

// Takes a long chain apart in a loop, where plain destructors would recurse as deep as it is long.
Node::~Node() {
  Values pending = std::move(inputs);
  while (!pending.empty()) {
    const Value value = std::move(pending.back());
    pending.pop_back();
    if (value.shared_node().use_count() != 1) continue;
    Values& next = value.node().inputs;
    if (pending.size() < next.size()) pending.swap(next);
    try {
      pending.insert(pending.end(), std::move_iterator(next.begin()), std::move_iterator(next.end()));
      next.clear();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
      // The node's own destructor takes these inputs apart, one level deeper.
    }
  }
}

const TensorType& Value::type() const {
  require(node_ != nullptr, "an input that the operator needs is missing");
  return node_->outputs[index_];
}

bool Value::is_constant() const { return node_ != nullptr && node_->constant; }

std::string to_text(const Value& value) { return format("{}{}", value.dtype(), value.shape()); }

std::string to_text(ScalarOp op) {
#define OARLOCK_NAME(name, operands, types) #name,
  constexpr std::array kNames{OARLOCK_SCALAR_OPS(OARLOCK_NAME)};
#undef OARLOCK_NAME
  std::string text;
  for (const char letter : std::string_view(kNames[static_cast<size_t>(op)])) {
    const bool capital = letter >= 'A' && letter <= 'Z';
    if (capital && !text.empty()) text += '_';
    text += capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return text;
}

Values make_values(CoreOp op, Values inputs, std::vector<TensorType> types) {
  for (const Value& input : inputs) input.type();
  const auto node = std::make_shared<Node>(std::move(op), std::move(inputs), std::move(types));
  Values values;
  for (size_t i = 0; i < node->outputs.size(); ++i) values.emplace_back(node, static_cast<int>(i));
  return values;
}

Value make_value(CoreOp op, Values inputs, TensorType type) {
  std::vector<TensorType> types;
  types.push_back(std::move(type));
  return make_values(std::move(op), std::move(inputs), std::move(types)).front();
}

Value make_input(Symbols& symbols, int position, const Tensor& sample) {
  Dims shape;
  for (int axis = 0; axis < sample.rank(); ++axis) {
    shape.push_back(symbols.symbol({DimSource::kExtent, position, axis}, sample.dim(axis)));
  }
  const bool keep =
      (sample.bytes() != nullptr || sample.size() == 0) && sample.size() <= core::Input::kMaxSampleSize;
  return make_value(core::Input{position, &symbols, keep ? sample.clone() : Tensor()}, {},
                    {sample.dtype(), shape});
}

void set_origin(const Value& value, const Origin& origin) {
  std::vector<Node*> pending{&value.node()};
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node->origin) continue;
    node->origin = origin;
    for (const Value& input : node->inputs) pending.push_back(&input.node());
  }
}

std::string name_of(const Node& node) {
  constexpr std::array kNames{
      "input",          "constant", "dims",   "map",     "reduce", "arg_reduce", "scan",   "top_k",
      "reshape",        "strided",  "update", "concat",  "gather", "scatter",    "matmul", "conv",
      "conv_transpose", "pool",     "resize", "softmax", "norm",   "recurrent",  "host"};
  static_assert(kNames.size() == std::variant_size_v<CoreOp>);
  if (const auto* map = node.as<core::Map>()) return to_text(map->op);
  if (const auto* host = node.as<core::Host>()) return host->name;
  return kNames[node.op.index()];
}

std::optional<double> scalar_constant(const Value& value) {
  const auto* constant = value.node().as<core::Constant>();
  if (constant == nullptr || is_complex(value.dtype()) || !value.size().is(1)) return std::nullopt;
  return constant->weight->tensor().item<double>();
}

bool only_reshapes(const Node& node) {
  const auto* view = node.as<core::Strided>();
  if (view == nullptr) return node.as<core::Reshape>() != nullptr;
  const Dims& from = node.inputs[0].shape();
  const Dims& to = node.outputs[0].shape;
  int source = 0;
  const auto skip_unit_axes = [&] {
    while (source < std::ssize(from) && from[source].is(1)) ++source;
  };
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is(1)) continue;
    skip_unit_axes();
    if (view->axes[axis].source != source || view->axes[axis].step != 1 || !same(to[axis], from[source])) {
      return false;
    }
    ++source;
  }
  skip_unit_axes();
  return source == std::ssize(from);
}

}  // namespace oarlock
