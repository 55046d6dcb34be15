// Operators that work along axes: reductions, sorting, products and normalisations.
#include "backends/onnx/writer.h"

namespace oarlock::onnx {
namespace {

// The first input in a type for arithmetic, with its axes as they lie.
Placed operand(Writer& w) {
  const Value& x = w.input(0);
  const Order order = w.placed(x).order;
  return {w.read(x, arithmetic_type(x.dtype()), order), order};
}

// The limits of ITopKLayer, which also serves ArgMax and ArgMin.
void check_sortable(Writer& w, int axis) {
  const Value& x = w.input(0);
  w.refuse_for_tensorrt(!is_float(x.dtype()), "integers to order");
  w.refuse_for_tensorrt(x.rank() < 2 || axis < x.rank() - 4, "an order along this axis");
}

}  // namespace

void write(const core::Reduce& op, Writer& w) {
  constexpr std::array kTypes{"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"};
  const Placed x = operand(w);
  w.refuse_for_tensorrt(op.combine == Combine::kMean && !is_float(x.wire.dtype), "a mean of integers");
  Shape axes;
  for (const int axis : op.axes) axes.push_back(x.axis_of(axis));
  w.define(w.add(kTypes[static_cast<size_t>(op.combine)], {x.wire, w.integers(axes)}), x.order);
}

void write(const core::ArgReduce& op, Writer& w) {
  check_sortable(w, op.axis);
  const Wire x = w.read(w.input(0), arithmetic_type(w.input(0).dtype()));
  const char* type = op.largest ? "ArgMax" : "ArgMin";
  w.define(w.add_many({DType::kInt64}, type, {x}, {{"axis", op.axis}}).front());
}

void write(const core::Scan& op, Writer& w) {
  if (op.combine != Combine::kSum) unsupported("of the running totals, ONNX has only the sum");
  const Placed x = operand(w);
  w.refuse_for_tensorrt(!is_float(x.wire.dtype), "a running sum of integers");
  w.define(w.add("CumSum", {x.wire, w.extent(x.axis_of(op.axis))}), x.order);
}

void write(const core::TopK& op, Writer& w) {
  constexpr int64_t kTensorRtMaxCount = 3840;
  const Dim count = w.result().shape[op.axis];
  check_sortable(w, op.axis);
  w.refuse_for_tensorrt(w.known(count).value_or(kTensorRtMaxCount) >= kTensorRtMaxCount,
                        "a top-k whose k is not a constant below 3840");
  const Wire x = w.read(w.input(0), arithmetic_type(w.input(0).dtype()));
  const Wires sorted = w.add_many({x.dtype, DType::kInt64}, "TopK", {x, w.extents({count})},
                                  {{"axis", op.axis}, {"largest", op.largest ? 1 : 0}});
  w.define(sorted[0], 0);
  w.define(sorted[1], 1);
}

void write(const core::MatMul& op, Writer& w) {
  const DType dtype = arithmetic_type(w.product_type(w.inputs()));
  w.refuse_for_tensorrt(!is_float(dtype), "a product of integer matrices");
  Order order = plain_order(w.input(1).rank());
  if (op.transpose_b) std::swap(order[order.size() - 2], order.back());
  w.define(w.add("MatMul", {w.read(w.input(0), dtype), w.read(w.input(1), dtype, order)}));
}

void write(const core::Softmax& op, Writer& w) {
  const Placed x = operand(w);
  w.define(w.add("Softmax", {x.wire}, {{"axis", x.axis_of(op.axis)}}), x.order);
}

void write(const core::Norm& op, Writer& w) {
  w.define(w.add("LayerNormalization", {w.read(w.input(0)), w.read(w.input(1)), w.read(w.input(2))},
                 {{"axis", -1}, {"epsilon", static_cast<float>(op.epsilon)}}));
}

}  // namespace oarlock::onnx
