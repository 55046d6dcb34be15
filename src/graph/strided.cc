#include "graph/strided.h"

#include <algorithm>

namespace oarlock {
namespace {

using core::Strided;

Strided compose(const Strided& inner, const Strided& outer) {
  Strided result{inner.starts, {}};
  for (size_t axis = 0; axis < inner.axes.size(); ++axis) {
    const Strided::Axis& through = inner.axes[axis];
    if (through.source == Strided::kRepeat) continue;
    result.starts[through.source] = result.starts[through.source] + outer.starts[axis] * through.step;
  }
  for (const Strided::Axis& axis : outer.axes) {
    const Strided::Axis through = axis.source == Strided::kRepeat ? axis : inner.axes[axis.source];
    result.axes.push_back({through.source, checked_multiply(through.step, axis.step)});
  }
  return result;
}

bool is_identity(const Strided& view, const Dims& from, const Dims& to) {
  if (!same(from, to)) return false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (!to[axis].is(1) && (view.axes[axis].source != static_cast<int>(axis) || view.axes[axis].step != 1)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Strided identity_view(int rank) {
  Strided view{Dims(rank), {}};
  for (int axis = 0; axis < rank; ++axis) view.axes.push_back({axis, 1});
  return view;
}

Value strided(const Value& x, Strided view, const Dims& shape) {
  if (is_identity(view, x.shape(), shape)) return x;
  if (const auto* inner = x.node().as<Strided>())
    return strided(x.node().inputs[0], compose(*inner, view), shape);
  Value result = make_value(std::move(view), {x}, {x.dtype(), shape});
  // Biases and scales stay constants as they are given axes and turned, which is how rewrites know them.
  constexpr int64_t kSmall = 4096;
  const auto* constant = x.node().as<core::Constant>();
  if (constant == nullptr || !result.is_constant() || element_count(constant->weight->shape()) > kSmall ||
      !only_reshapes(result.node()))
    return result;
  return make_value(
      core::Constant{std::make_shared<const Weight>(constant->weight->tensor().reshaped(hints(shape)))}, {},
      result.type());
}

std::optional<Shape> transpose_order(const Node& node) {
  const auto* view = node.as<core::Strided>();
  if (view == nullptr || view->axes.size() != view->starts.size()) return std::nullopt;
  Shape order;
  for (const core::Strided::Axis& axis : view->axes) {
    if (axis.source == core::Strided::kRepeat || axis.step != 1 ||
        std::ranges::count(order, axis.source) > 0 ||
        !same(node.outputs[0].shape[order.size()], node.inputs[0].dim(axis.source)))
      return std::nullopt;
    order.push_back(axis.source);
  }
  return order;
}

Shape inverse_order(const Shape& order) {
  Shape result(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) result[order[axis]] = axis;
  return result;
}

ViewLayout layout_of(const Strided& view, const Shape& input, const Extents& extents) {
  const Shape strides = contiguous_strides(input);
  ViewLayout layout;
  for (size_t axis = 0; axis < input.size(); ++axis)
    layout.offset += extents(view.starts[axis]) * strides[axis];
  for (const Strided::Axis& axis : view.axes) {
    layout.strides.push_back(axis.source == Strided::kRepeat ? 0 : strides[axis.source] * axis.step);
  }
  return layout;
}

ViewLayout layout_of(const core::Update& region, const Shape& input, const Extents& extents) {
  Strided view{region.starts, {}};
  for (const int64_t step : region.steps) view.axes.push_back({static_cast<int>(view.axes.size()), step});
  return layout_of(view, input, extents);
}

Shape broadcast_strides(const Shape& shape, size_t rank) {
  Shape strides = contiguous_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

}  // namespace oarlock
