#include "backends/cuda/fusion.h"

#include <unordered_set>

#include "backends/half_range.h"

namespace oarlock::cuda {
namespace {

// Bounds a kernel's arguments, and the time to compile it.
constexpr size_t kMostOperands = 64;

template <class... Ops>
bool is_any(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

bool is_view(const Node& node) { return is_any<core::Reshape, core::Strided>(node); }

// Whether float16 can hold the result if it holds the operands: no sums, powers or quotients.
bool keeps_range(const Node& node) {
  const auto* map = node.as<core::Map>();
  if (map == nullptr)
    return is_view(node) || is_any<core::Concat, core::Update, core::Gather, core::Pool, core::Resize>(node);
  return map->op == ScalarOp::kSelect || keeps_half_range(map->op, node.inputs);
}

// The values that may be kept in float16: those of products and normalisations, and what follows from them
// alone.
std::unordered_set<const Node*> find_narrow(const std::vector<Node*>& order, const Layers& layers,
                                            const Options& options) {
  std::unordered_set<const Node*> narrow;
  const auto is_narrow = [&](const Value& value) { return narrow.contains(&value.node()); };
  const auto follows = [&](const Value& input) {
    return is_narrow(input) || input.is_constant() || !is_float(input.dtype());
  };
  for (const Node* node : order) {
    if (const auto layer = layers.find(node); layer != layers.end()) {
      if (layer->second.dtype == DType::kFloat16) narrow.insert(node);
      continue;
    }
    const bool begins = is_any<core::Conv, core::ConvTranspose, core::Norm>(*node);
    const bool continues = keeps_range(*node) && std::ranges::any_of(node->inputs, is_narrow) &&
                           std::ranges::all_of(node->inputs, follows);
    if ((begins || continues) && computes_in_half(*node, options)) narrow.insert(node);
  }
  return narrow;
}

// The positions at which a kernel reads a value. Two reads in one frame share one computation.
struct Frame {
  int id, kernel;
  bool repeats = false;  // Some are read twice, or out of order.
  bool skips = false;    // Some may not be read.
};

// What a node's readers ask of it.
struct Demand {
  std::optional<Frame> frame;
  bool many_frames = false;
  bool in_memory = false;
  bool as_output = false;
  bool only_in_half = true;
};

class Chooser {
 public:
  Chooser(const std::vector<Node*>& order, const Layers& layers, const Options& options)
      : layers_(layers), narrow_(find_narrow(order, layers, options)) {
    for (const auto& [result, layer] : layers) members_.insert(layer.members.begin(), layer.members.end());
  }

  void ask_for_output(const Value& value) {
    ask_in_memory(value, value.dtype());
    demands_[&value.node()].as_output = true;
  }

  // After all of its readers.
  void visit(const Node& node) {
    if (const auto layer = layers_.find(&node); layer != layers_.end()) return visit(layer->second);
    if (members_.contains(&node) || is_any<core::Input, core::Constant, core::FromDims>(node)) return;
    const Demand demand = demands_[&node];
    if (only_reshapes(node) || (is_view(node) && !demand.in_memory)) return pass_through(node, demand);
    if (must_store(node, demand)) {
      const bool half = node.outputs[0].dtype == DType::kFloat32 && !demand.as_output &&
                        (narrow_.contains(&node) ||
                         (demand.only_in_half && !is_any<core::Scatter, core::Recurrent, core::TopK>(node)));
      stored[&node] = half ? DType::kFloat16 : node.outputs[0].dtype;
      operands_.push_back(0);
      ask_inputs(node, {++frames_, static_cast<int>(operands_.size()) - 1});
    } else if (!is_iota(node)) {
      ask_inputs(node, *demand.frame);
    }
  }

  Stored stored;

 private:
  void visit(const Layer& layer) {
    stored[&layer.result.node()] = layer.dtype;
    for (const Value& operand : layer.operands()) ask_in_memory(operand, layer.dtype);
    if (layer.attention && !layer.attention->masks.empty())
      ask_in_memory(layer.attention->masks[0].value, DType::kFloat32);
  }

  // A view costs only index arithmetic, so each of its readers may have a copy.
  void pass_through(const Node& view, const Demand& demand) {
    Demand& source = demands_[&view.inputs[0].node()];
    if (demand.frame) ask_inputs(view, *demand.frame);
    source.many_frames |= demand.many_frames;
    source.in_memory |= demand.in_memory;
    source.as_output |= demand.as_output;
    source.only_in_half &= demand.only_in_half;
  }

  bool must_store(const Node& node, const Demand& demand) const {
    if (demand.in_memory || works_on_lines(node)) return true;
    if (is_iota(node)) return false;
    const Frame& frame = *demand.frame;
    // A bad index is an error even where nothing reads its element.
    const bool checks = node.as<core::Gather>() != nullptr || divides_integers(node);
    return demand.many_frames || (loops(node) && frame.repeats) || (checks && frame.skips) ||
           operands_[frame.kernel] + node.inputs.size() > kMostOperands;
  }

  void ask_inputs(const Node& node, const Frame& frame) {
    operands_[frame.kernel] += node.inputs.size();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value& input = node.inputs[i];
      if (loops(node) || is_any<core::Scatter, core::Recurrent>(node)) {
        ask_in_memory(input, input.dtype());
      } else if (only_reshapes(node) ||
                 (node.as<core::Map>() != nullptr && same(input.shape(), node.outputs[0].shape))) {
        ask_in_frame(input, frame);
      } else {
        const bool picks = is_any<core::Strided, core::Gather, core::Update>(node) && i == 0;
        const bool once = is_any<core::Concat, core::Update>(node);
        ask_in_frame(input, {++frames_, frame.kernel, frame.repeats || !once, frame.skips || picks});
      }
    }
  }

  void ask_in_memory(const Value& value, DType dtype) {
    Demand& demand = demands_[&value.node()];
    demand.in_memory = true;
    demand.only_in_half &= dtype == DType::kFloat16;
  }

  void ask_in_frame(const Value& value, const Frame& frame) {
    Demand& demand = demands_[&value.node()];
    demand.many_frames |= demand.frame && demand.frame->id != frame.id;
    demand.frame = frame;
    demand.only_in_half = false;
  }

  const Layers& layers_;
  std::unordered_set<const Node*> narrow_, members_;
  std::unordered_map<const Node*, Demand> demands_;
  std::vector<size_t> operands_;  // Of each kernel so far.
  int frames_ = 0;
};

}  // namespace

Stored choose_stored(const std::vector<Node*>& order, const Values& outputs, const Layers& layers,
                     const Options& options) {
  Chooser chooser(order, layers, options);
  for (const Value& output : outputs) chooser.ask_for_output(output);
  for (auto node = order.rbegin(); node != order.rend(); ++node) chooser.visit(**node);
  return std::move(chooser.stored);
}

bool loops(const Node& node) {
  return is_any<core::Conv, core::ConvTranspose, core::Pool, core::Resize, core::MatMul>(node);
}

bool works_on_lines(const Node& node) {
  return is_any<core::Reduce, core::ArgReduce, core::Scan, core::TopK, core::Softmax, core::Norm,
                core::Scatter, core::Recurrent>(node);
}

bool divides_integers(const Node& node) {
  const auto* map = node.as<core::Map>();
  return map != nullptr && !is_float(node.outputs[0].dtype) &&
         (map->op == ScalarOp::kDivide || map->op == ScalarOp::kFloorDivide ||
          map->op == ScalarOp::kRemainder);
}

}  // namespace oarlock::cuda
