// Views of a value as core::Strided nodes, for the builder and for passes.
#pragma once

#include "graph/node.h"

namespace oarlock {

// The view of a tensor of that rank which changes nothing.
core::Strided identity_view(int rank);

// The node for `view`, merged with a view that x already is. The caller has checked that it stays within x.
Value strided(const Value& x, core::Strided view, const Dims& shape);

// The order of the input's axes, if the node is a transpose and no more.
std::optional<Shape> transpose_order(const Node& node);

// The order that undoes that one.
Shape inverse_order(const Shape& order);

// Where a view's elements lie in its row-major input, counted in elements.
struct ViewLayout {
  int64_t offset = 0;
  Shape strides;
};
ViewLayout layout_of(const core::Strided& view, const Shape& input, const Extents& extents);
ViewLayout layout_of(const core::Update& region, const Shape& input, const Extents& extents);

// Row-major strides for reading `shape` as a tensor of `rank` axes, with 0 along the axes that broadcast.
Shape broadcast_strides(const Shape& shape, size_t rank);

}  // namespace oarlock
