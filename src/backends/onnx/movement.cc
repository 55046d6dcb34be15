// Operators that copy elements, and the integer helpers among the hosts.
#include "backends/onnx/writer.h"

namespace oarlock::onnx {
namespace {

using core::Strided;

// start + i * step, for i below `count`.
Wire positions(Writer& w, Dim start, Dim count, int64_t step) {
  const Wire steps = step == 1 ? w.iota(count) : w.add("Mul", {w.iota(count), w.extent(step)});
  return w.known(start) == 0 ? steps : w.add("Add", {steps, w.extent(start)});
}

// a[..., None] + b
Wire outer_sum(Writer& w, const Wire& a, int64_t rank_of_a, const Wire& b) {
  return w.add("Add", {w.unsqueeze(a, {rank_of_a}), b});
}

// Replaces an axis of `x` by the view's axes `readers`, which read the input's axis `source`.
Wire select_along(Writer& w, const Strided& view, const Wire& x, int64_t axis, int64_t source,
                  const Shape& readers) {
  const Dim start = view.starts[source];
  const Dim extent = w.input(0).dim(source);
  if (readers.empty())
    return w.known(extent) == 1 ? w.squeeze(x, {axis}) : w.gather(x, w.extent(start), axis);
  const Dims& shape = w.result().shape;
  const int64_t step = view.axes[readers[0]].step;
  if (readers.size() == 1 && step > 0) {
    const bool whole = step == 1 && w.equivalent(shape[readers[0]], extent);
    return whole ? x : w.slice(x, axis, start, shape[readers[0]], step);
  }
  Wire indices = positions(w, start, shape[readers[0]], step);
  for (int64_t i = 1; i < std::ssize(readers); ++i)
    indices = outer_sum(w, indices, i, positions(w, 0, shape[readers[i]], view.axes[readers[i]].step));
  return w.gather(x, indices, axis);
}

// The one element that fills the value, if it is a broadcast of one.
Value filling_of(const Value& value) {
  const bool fills = value.node().as<Strided>() != nullptr && value.node().inputs[0].rank() == 0;
  return fills ? value.node().inputs[0] : Value();
}

Wire outside(Writer& w, const Wire& indices, const Wire& low, const Wire& end) {
  return w.add("Or", {w.compare("Less", indices, low), w.compare("LessOrEqual", end, indices)});
}

Wire checked_indices(Writer& w, const Value& indices, Dim extent) {
  Wire wire = w.read(indices);
  const auto* stored = indices.node().as<core::Constant>();
  if (stored != nullptr && w.known(extent)) {
    const auto inside = [&](int64_t index) { return index >= 0 && index < extent.hint(); };
    if (std::ranges::all_of(stored->weight->tensor().to_vector<int64_t>(), inside)) return wire;
  }
  return w.checked(wire, outside(w, wire, w.extent(0), w.extent(extent)), 0);
}

}  // namespace

void write(const core::FromDims& op, Writer& w) {
  w.define(w.result().shape.empty() ? w.extent(op.values[0]) : w.extents(op.values));
}

void write(const core::Reshape& /*op*/, Writer& w) {
  w.define(w.reshape(w.read(w.input(0), w.placed(w.input(0)).wire.dtype), w.result().shape));
}

void write(const Strided& op, Writer& w) {
  const Placed source = w.placed(w.input(0));
  const auto readers_of = [&](int64_t input_axis) {
    Shape readers;
    for (int64_t axis = 0; axis < std::ssize(op.axes); ++axis) {
      if (op.axes[axis].source == input_axis) readers.push_back(axis);
    }
    return readers;
  };
  Wire x = source.wire;
  Order order;
  for (const int64_t input_axis : source.order) {
    const Shape readers = readers_of(input_axis);
    x = select_along(w, op, x, std::ssize(order), input_axis, readers);
    order.insert(order.end(), readers.begin(), readers.end());
  }
  const Shape repeated = readers_of(Strided::kRepeat);
  Dims counts(op.axes.size(), 1);
  for (const int64_t axis : repeated) {
    order.insert(order.begin() + axis, axis);
    counts[axis] = w.result().shape[axis];
  }
  x = w.unsqueeze(x, repeated);
  const bool grows = std::ranges::any_of(counts, [&](Dim count) { return w.known(count) != 1; });
  w.define(grows ? w.add("Expand", {x, w.extents(counts)}) : x, order);
}

void write(const core::Update& op, Writer& w) {
  const Value& updates = w.input(1);
  const Dims& shape = w.result().shape;
  if (shape.empty()) return w.define(w.read(updates));
  const Value filling = filling_of(w.input(0));
  if (filling && std::ranges::count(op.steps, 1) == std::ssize(op.steps)) {
    const DType dtype = arithmetic_type(w.following_type(std::array{updates, filling}));
    const Order order = w.placed(updates).order;
    Dims before;
    Dims after;
    for (const int64_t axis : order) {
      before.push_back(op.starts[axis]);
      const bool whole = w.equivalent(shape[axis], updates.dim(axis));
      after.push_back(whole ? 0 : shape[axis] - updates.dim(axis) - op.starts[axis]);
    }
    return w.define(w.pad(w.read(updates, dtype, order), before, after, w.read(filling, dtype)), order);
  }
  Wire indices = positions(w, op.starts[0], updates.dim(0), op.steps[0]);
  for (int64_t axis = 1; axis < updates.rank(); ++axis) {
    indices = outer_sum(w, w.add("Mul", {indices, w.extent(shape[axis])}), axis,
                        positions(w, op.starts[axis], updates.dim(axis), op.steps[axis]));
  }
  const auto flat = [&](const Value& value) {
    return w.reshape(w.read(value, arithmetic_type(value.dtype())), {value.size()});
  };
  const Wire places = w.reshape(indices, {updates.size(), 1});
  w.define(w.reshape(w.add("ScatterND", {flat(w.input(0)), places, flat(updates)}), shape));
}

void write(const core::Concat& op, Writer& w) {
  const Order order = w.shared_order(w.inputs());
  const DType dtype = w.following_type(w.inputs());
  Wires parts;
  for (const Value& part : w.inputs()) parts.push_back(w.read(part, dtype, order));
  w.define(w.add("Concat", parts, {{"axis", Placed{{}, order}.axis_of(op.axis)}}), order);
}

void write(const core::Gather& op, Writer& w) {
  const Value& x = w.input(0);
  const Wire indices = checked_indices(w, w.input(1), x.dim(op.axis));
  w.define(w.gather(w.read(x, w.placed(x).wire.dtype), indices, op.axis));
}

void write(const core::Scatter& op, Writer& w) {
  w.refuse_for_tensorrt(true, "a scatter whose indices may repeat");
  const DType dtype = arithmetic_type(w.result().dtype);
  const Wire x = w.read(w.input(0), dtype);
  const Wire places = w.unsqueeze(w.read(w.input(1)), {1});
  const Wire updates = w.read(w.input(2), dtype);
  const auto scatter = [&](const Wire& into, const Wire& from, const char* reduction) {
    return w.add("ScatterND", {into, places, from}, {{"reduction", reduction}});
  };
  if (op.combine != Combine::kReplace) {
    constexpr std::array kReductions{"add", "", "mul", "max", "min"};
    return w.define(scatter(x, updates, kReductions[static_cast<size_t>(op.combine)]));
  }
  // ONNX does not say which of two updates to a row wins, so the last is found first.
  const Dim rows = w.input(0).dim(0);
  const Wire winners = scatter(w.iota(rows), positions(w, rows, w.input(1).dim(0), 1), "max");
  w.define(w.gather(w.add("Concat", {x, updates}, {{"axis", 0}}), winners, 0));
}

void write(const core::Host& op, Writer& w) {
  if (op.name == "iota") return w.define(w.iota(w.result().shape[0]));
  if (op.name != "wrap_indices") unsupported("{} has no form in ONNX", op.name);
  const Wire extent = w.read(w.input(1));
  Wire indices = w.read(w.input(0));
  indices = w.checked(indices, outside(w, indices, w.add("Sub", {w.extent(0), extent}), extent), 0);
  w.define(w.where(w.compare("Less", indices, w.extent(0)), w.add("Add", {indices, extent}), indices));
}

}  // namespace oarlock::onnx
