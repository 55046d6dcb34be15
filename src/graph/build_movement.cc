// The builder's functions that move elements without changing them.
#include <algorithm>
#include <numeric>

#include "graph/builder.h"
#include "graph/strided.h"

namespace oarlock {
namespace {

using core::Strided;

// The view that turns `from` into `to`, if they differ only by axes of extent 1. Unlike a Reshape, a view
// merges with the transposes around it.
std::optional<Strided> unit_axis_view(const Dims& from, const Dims& to) {
  Strided view{Dims(from.size()), {}};
  size_t source = 0;
  for (const Dim extent : to) {
    while (!extent.is(1) && source < from.size() && from[source].is(1)) ++source;
    if (source < from.size() && same(extent, from[source])) {
      view.axes.push_back({static_cast<int>(source++), 1});
    } else if (extent.is(1)) {
      view.axes.push_back({Strided::kRepeat, 1});
    } else {
      return std::nullopt;
    }
  }
  while (source < from.size() && from[source].is(1)) ++source;
  return source == from.size() ? std::optional(view) : std::nullopt;
}

// Guards that the range lies within its axis.
void check_range(const Range& range, const Value& x, int axis) {
  const Dim extent = x.dim(axis);
  if (range.start.is(0) && range.step == 1 && same(range.count, extent)) return;
  const Dim last = range.start + (range.count - 1) * range.step;
  const auto within = [&](Dim position) { return position >= 0 && position < extent; };
  require(range.count >= 0 && (range.count == 0 || (within(range.start) && within(last))),
          "{} elements from position {} do not lie within axis {} of {}", range.count, range.start, axis, x);
}

// A step that is never taken may be huge, and must not enter the strides.
int64_t usable_step(const Range& range) { return range.count.is(0) || range.count.is(1) ? 1 : range.step; }

DType common_type(const Values& parts) {
  require(!parts.empty(), "there is no tensor to join");
  DType dtype = parts.front().dtype();
  for (const Value& part : parts) dtype = promote(dtype, part.dtype());
  return dtype;
}

}  // namespace

Value reshape(const Value& x, Dims shape) {
  const Dims requested = shape;
  const auto inferred = std::ranges::find_if(shape, [](Dim extent) { return extent.is(-1); });
  if (inferred != shape.end()) *inferred = 1;
  bool fits = std::ranges::all_of(shape, [](Dim extent) { return extent >= 0; });
  if (fits && inferred != shape.end()) {
    fits = product(shape) != 0;
    if (fits) *inferred = quotient(x.shape(), shape);
  }
  require(fits && product(shape) == x.size(), "the shape {} cannot become {}", x.shape(), requested);
  if (const auto view = unit_axis_view(x.shape(), shape)) return strided(x, *view, shape);
  if (x.node().as<core::Reshape>() != nullptr) return reshape(x.node().inputs[0], shape);
  return make_value(core::Reshape{}, {x}, {x.dtype(), std::move(shape)});
}

Value flatten(const Value& x) { return reshape(x, {x.size()}); }

Value flatten(const Value& x, int64_t first, int64_t last) {
  Dims shape = x.shape();
  const auto begin = shape.begin() + x.axis(first);
  const auto end = shape.begin() + x.axis(last) + 1;
  require(begin < end, "the axes {} to {} are in the wrong order", first, last);
  *begin = product({begin, end});
  shape.erase(begin + 1, end);
  return reshape(x, shape);
}

Value to_matrix(const Value& x, int64_t row_axes) {
  require(row_axes >= 0 && row_axes <= x.rank(), "{} cannot be split after {} axes", x, row_axes);
  const std::span<const Dim> shape = x.shape();
  return reshape(x, {product(shape.first(row_axes)), product(shape.subspan(row_axes))});
}

Value squeeze(const Value& x, int64_t axis) {
  require(x.dim(axis) == 1, "axis {} of {} cannot be removed, as its extent is not 1", axis, x);
  return pick(x, axis, 0);
}

Value unsqueeze(const Value& x, int64_t axis) {
  const int place = normalize_axis(axis, x.rank() + 1);
  Strided view = identity_view(x.rank());
  Dims shape = x.shape();
  view.axes.insert(view.axes.begin() + place, {Strided::kRepeat, 1});
  shape.insert(shape.begin() + place, 1);
  return strided(x, view, shape);
}

Value place_at(const Value& x, int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  require(axis >= 0 && axis + x.rank() <= rank, "{} does not fit at axis {} of a tensor of rank {}", x, axis,
          rank);
  if (x.rank() == rank) return x;
  Strided view{Dims(x.rank()), std::vector<Strided::Axis>(rank, {Strided::kRepeat, 1})};
  Dims shape(rank, 1);
  for (int source = 0; source < x.rank(); ++source) {
    view.axes[axis + source].source = source;
    shape[axis + source] = x.dim(source);
  }
  return strided(x, view, shape);
}

Value transpose(const Value& x, const Axes& order) {
  require(std::ssize(order) == x.rank(), "the order {} does not list each axis of {}", order, x);
  Strided view{Dims(x.rank()), {}};
  Dims shape;
  std::vector<bool> taken(x.rank());
  for (const int64_t listed : order) {
    const int axis = x.axis(listed);
    require(!taken[axis], "the order {} lists axis {} twice", order, axis);
    taken[axis] = true;
    view.axes.push_back({axis, 1});
    shape.push_back(x.dim(axis));
  }
  return strided(x, view, shape);
}

Axes all_axes(const Value& x) {
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value swap_axes(const Value& x, int64_t a, int64_t b) {
  Axes order = all_axes(x);
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return transpose(x, order);
}

Value move_axis(const Value& x, int64_t from, int64_t to) {
  Axes order = all_axes(x);
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Value broadcast_to(const Value& x, const Dims& shape) {
  const int added = static_cast<int>(shape.size()) - x.rank();
  require(added >= 0, "the shape {} does not broadcast to {}", x.shape(), shape);
  Strided view{Dims(x.rank()), {}};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim extent = axis < added ? 1 : x.dim(axis - added);
    const bool kept = axis >= added && (extent.is(1) ? shape[axis].is(1) : extent == shape[axis]);
    require(kept || (extent == 1 && shape[axis] >= 0), "the shape {} does not broadcast to {}", x.shape(),
            shape);
    view.axes.push_back({kept ? axis - added : Strided::kRepeat, 1});
  }
  return strided(x, view, shape);
}

Value tile(const Value& x, const Dims& repeats) {
  require(std::ssize(repeats) == x.rank(), "{} needs a count for each axis, not {}", x, repeats);
  Strided view{Dims(x.rank()), {}};
  Dims repeated;
  Dims merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(repeats[axis] >= 0, "the counts {} must not be negative", repeats);
    if (!repeats[axis].is(1)) {
      view.axes.push_back({Strided::kRepeat, 1});
      repeated.push_back(repeats[axis]);
    }
    view.axes.push_back({axis, 1});
    repeated.push_back(x.dim(axis));
    merged.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(strided(x, view, repeated), merged);
}

Value flip(const Value& x, int64_t axis) {
  Strided view = identity_view(x.rank());
  view.starts[x.axis(axis)] = x.dim(axis) - 1;
  view.axes[x.axis(axis)].step = -1;
  return strided(x, view, x.shape());
}

Range slice_range(Dim extent, Dim start, Dim end, int64_t step) {
  require(step != 0 && step != INT64_MIN, "a slice cannot have the step {}", step);
  const Dim low = step > 0 ? 0 : -1;
  const Dim high = extent + low;
  const auto bound = [&](Dim position) {
    if (position >= 0) return position.is(0) && step > 0 ? position : position <= high ? position : high;
    return position >= low - extent ? position + extent : low;
  };
  const Dim first = bound(start);
  const Dim distance = step > 0 ? bound(end) - first : first - bound(end);
  const Dim count = distance >= 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  // A step that reaches past the axis is never taken.
  return {first, count, Dim(std::abs(step)) > max(extent, 1) ? 1 : step};
}

std::vector<Range> whole_ranges(const Value& x) {
  std::vector<Range> ranges;
  for (const Dim extent : x.shape()) ranges.push_back({0, extent});
  return ranges;
}

Value slice(const Value& x, const std::vector<Range>& ranges) {
  require(std::ssize(ranges) == x.rank(), "{} needs {} ranges, not {}", x, x.rank(), ranges.size());
  Strided view;
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    check_range(ranges[axis], x, axis);
    view.starts.push_back(ranges[axis].start);
    view.axes.push_back({axis, usable_step(ranges[axis])});
    shape.push_back(ranges[axis].count);
  }
  return strided(x, view, shape);
}

Value slice(const Value& x, int64_t axis, Dim start, Dim end, int64_t step) {
  std::vector<Range> ranges = whole_ranges(x);
  ranges[x.axis(axis)] = slice_range(x.dim(axis), start, end, step);
  return slice(x, ranges);
}

Value narrow(const Value& x, int64_t axis, Dim start, Dim count) {
  std::vector<Range> ranges = whole_ranges(x);
  ranges[x.axis(axis)] = {start, count};
  return slice(x, ranges);
}

Value pick(const Value& x, int64_t axis, Dim index) {
  const Dim extent = x.dim(axis);
  require(index < extent && index >= -extent, "the index {} is out of range for axis {} of {}", index, axis,
          x);
  Strided view = identity_view(x.rank());
  Dims shape = x.shape();
  view.starts[x.axis(axis)] = index < 0 ? index + extent : index;
  view.axes.erase(view.axes.begin() + x.axis(axis));
  shape.erase(shape.begin() + x.axis(axis));
  return strided(x, view, shape);
}

Values split(const Value& x, int64_t axis, const Dims& sizes) {
  require(std::accumulate(sizes.begin(), sizes.end(), Dim(0)) == x.dim(axis),
          "the sizes {} do not add up to axis {} of {}", sizes, axis, x);
  Values parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(narrow(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

Values split_evenly(const Value& x, int64_t axis, int64_t parts) {
  constexpr int64_t kMaxParts = 1 << 20;
  require(parts > 0 && parts <= kMaxParts && x.dim(axis) % parts == 0,
          "axis {} of {} does not split into {} equal parts", axis, x, parts);
  return split(x, axis, Dims(parts, x.dim(axis) / parts));
}

Value sliding_windows(const Value& x, int64_t axis, const WindowAxis& window) {
  const int place = x.axis(axis);
  Strided view = identity_view(x.rank());
  Dims shape = x.shape();
  shape[place] = window_count(x.dim(place), window);
  shape.insert(shape.begin() + place + 1, window.size);
  view.axes[place].step = window.stride;
  view.axes.insert(view.axes.begin() + place + 1, {place, window.dilation});
  return strided(pad(x, place, window.before, window.after), view, shape);
}

Value update(const Value& x, const std::vector<Range>& region, const Value& updates) {
  require(std::ssize(region) == x.rank(), "{} needs {} ranges, not {}", x, x.rank(), region.size());
  core::Update op;
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    check_range(region[axis], x, axis);
    op.starts.push_back(region[axis].start);
    op.steps.push_back(usable_step(region[axis]));
    shape.push_back(region[axis].count);
  }
  return make_value(std::move(op), {x, broadcast_to(cast(updates, x.dtype()), shape)}, x.type());
}

Value pad(const Value& x, const Dims& before, const Dims& after, const Term& fill) {
  require(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
          "{} needs padding for each axis, not {} and {}", x, before, after);
  std::vector<Range> kept;
  std::vector<Range> region;
  Dims shape;
  bool all_cut = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim cut_before = before[axis] < 0 ? -before[axis] : 0;
    const Dim cut_after = after[axis] < 0 ? -after[axis] : 0;
    kept.push_back({cut_before, x.dim(axis) - cut_before - cut_after});
    region.push_back({before[axis] + cut_before, kept.back().count});
    shape.push_back(before[axis] + x.dim(axis) + after[axis]);
    all_cut = all_cut || (!(cut_before + cut_after).is(0) && kept.back().count <= 0 && shape.back() >= 0);
  }
  if (all_cut) return full(shape, fill, x.dtype());
  const Value inside = slice(x, kept);
  return same(shape, inside.shape()) ? inside : update(full(shape, fill, x.dtype()), region, inside);
}

Value pad(const Value& x, int64_t axis, Dim before, Dim after, const Term& fill) {
  Dims all_before(x.rank());
  Dims all_after(x.rank());
  all_before[x.axis(axis)] = before;
  all_after[x.axis(axis)] = after;
  return pad(x, all_before, all_after, fill);
}

Value concat(const Values& parts, int64_t axis) {
  const DType dtype = common_type(parts);
  const Value& first = parts.front();
  const int joined = first.axis(axis);
  if (parts.size() == 1) return first;
  Dims shape = first.shape();
  shape[joined] = 0;
  Values inputs;
  for (const Value& part : parts) {
    bool fits = part.rank() == first.rank();
    for (int other = 0; fits && other < first.rank(); ++other) {
      fits = other == joined || part.dim(other) == shape[other];
    }
    require(fits, "the shapes {} and {} cannot be joined along axis {}", first.shape(), part.shape(), axis);
    shape[joined] = shape[joined] + part.dim(joined);
    inputs.push_back(cast(part, dtype));
  }
  return make_value(core::Concat{joined}, std::move(inputs), {dtype, std::move(shape)});
}

Value stack(const Values& parts, int64_t axis) {
  Values layers;
  for (const Value& part : parts) {
    require(part.shape() == parts.front().shape(), "the shapes {} and {} cannot be stacked",
            parts.front().shape(), part.shape());
    layers.push_back(unsqueeze(part, axis));
  }
  return concat(layers, axis);
}

Value channels_last(const Value& x) { return move_axis(x, 1, -1); }
Value channels_first(const Value& x) { return move_axis(x, -1, 1); }

}  // namespace oarlock
