#include "operators/facts.h"

#include <bit>
#include <numeric>

#include "backends/reference/reference.h"
#include "graph/node.h"

namespace oarlock {
namespace {

Dims elements_of_input(const core::Input& input, const Value& value, DimSource::Kind kind) {
  if (value.size().hint() > core::Input::kMaxSampleSize) throw NeedsRun{};
  require(input.sample.defined(), "the values of an input are not known before a run");
  Dims elements;
  for (int64_t i = 0, count = element_count(pin(value.shape())); i < count; ++i) {
    const DimSource source{kind, input.position, i};
    elements.push_back(input.symbols->symbol(source, source.read(input.sample)));
  }
  return elements;
}

// Follows integers back to constants, extents and inputs.
class Tracer {
 public:
  Dims trace(const Value& value) {
    if (value.is_constant()) return to_dims(reference::evaluate(value).to_vector<int64_t>());
    if (--budget_ < 0 || !is_integer(value.dtype()) || value.size().hint() > core::Input::kMaxSampleSize) {
      throw NeedsRun{};
    }
    const Node& node = value.node();
    if (const auto* input = node.as<core::Input>())
      return elements_of_input(*input, value, DimSource::kElement);
    if (const auto* dims = node.as<core::FromDims>()) return dims->values;
    if (const auto* map = node.as<core::Map>()) return trace_arithmetic(map->op, node);
    const auto* gather = node.as<core::Gather>();
    const bool moves = node.as<core::Reshape>() || node.as<core::Strided>() || node.as<core::Concat>() ||
                       (gather != nullptr && node.inputs[1].is_constant());
    if (!moves) throw NeedsRun{};
    return trace_movement(node, gather != nullptr ? 1 : node.inputs.size());
  }

 private:
  Dims trace_arithmetic(ScalarOp op, const Node& node) {
    // A narrower type would wrap.
    if (node.outputs[0].dtype < DType::kInt32) throw NeedsRun{};
    Dims a = trace(node.inputs[0]);
    if (op == ScalarOp::kCast) return a;
    if (node.inputs.size() != 2) throw NeedsRun{};
    const Dims b = trace(node.inputs[1]);
    Dims results(element_count(pin(node.outputs[0].shape)));
    const auto spreads = [&](const Dims& operand) {
      return operand.size() == 1 || operand.size() == results.size();
    };
    if (!spreads(a) || !spreads(b)) throw NeedsRun{};
    for (size_t i = 0; i < results.size(); ++i) results[i] = apply(op, a[i % a.size()], b[i % b.size()]);
    return results;
  }

  static Dim apply(ScalarOp op, Dim a, Dim b) {
    switch (op) {
      // clang-format off
      case ScalarOp::kAdd: return a + b;
      case ScalarOp::kSubtract: return a - b;
      case ScalarOp::kMultiply: return a * b;
      case ScalarOp::kFloorDivide: return a / b;
      case ScalarOp::kDivide: return (a < 0) == (b < 0) ? a / b : -(-a / b);
      case ScalarOp::kRemainder: return a % b;
      case ScalarOp::kMin: return min(a, b);
      case ScalarOp::kMax: return max(a, b);
      default: throw NeedsRun{};
        // clang-format on
    }
  }

  // Runs the node on the positions of its first `data_inputs` inputs' elements, to see where each one goes.
  Dims trace_movement(const Node& node, size_t data_inputs) {
    if (const auto* view = node.as<core::Strided>()) pin(view->starts);
    Dims elements;
    std::vector<Tensor> inputs;
    for (const Value& input : node.inputs) {
      if (inputs.size() >= data_inputs) {
        inputs.push_back(reference::evaluate(input));
        continue;
      }
      const Dims traced = trace(input);
      std::vector<int64_t> positions(traced.size());
      std::iota(positions.begin(), positions.end(), std::ssize(elements));
      inputs.push_back(Tensor::of(positions, pin(input.shape())));
      elements.insert(elements.end(), traced.begin(), traced.end());
    }
    const Tensor moved(DType::kInt64, pin(node.outputs[0].shape));
    reference::compute(node, Extents(), inputs, {&moved, 1});
    Dims results;
    for (const int64_t position : moved.elements<int64_t>()) results.push_back(elements[position]);
    return results;
  }

  // Bounds the recursion and its cost. Real shape arithmetic is a few dozen nodes.
  int budget_ = 500;
};

}  // namespace

Dims dims_of(const Value& value) {
  if (is_integer(value.dtype())) return Tracer().trace(value);
  return to_dims(Tensor::of(numbers_of(value)).to_vector<int64_t>());
}

std::vector<double> numbers_of(const Value& value) {
  if (value.is_constant()) return reference::evaluate(value).to_vector<double>();
  if (is_integer(value.dtype())) return Tensor::of(pin(Tracer().trace(value))).to_vector<double>();
  const auto* input = value.node().as<core::Input>();
  if (input == nullptr) throw NeedsRun{};
  std::vector<double> numbers;
  for (const int64_t bits : pin(elements_of_input(*input, value, DimSource::kElementBits))) {
    numbers.push_back(std::bit_cast<double>(bits));
  }
  return numbers;
}

Tensor tensor_of(const Value& value) {
  value.type();
  if (!value.is_constant()) throw NeedsRun{};
  return reference::evaluate(value);
}

}  // namespace oarlock
