// f(transpose(x)) = transpose(f(x)), with f's axes renamed. Moving every transpose toward the outputs makes
// the one after a convolution meet the one before the next, and the pair cancels, so pictures stay
// channels-last throughout.
#include <algorithm>
#include <numeric>

#include "graph/builder.h"
#include "graph/graph.h"
#include "graph/strided.h"
#include "passes/passes.h"

namespace oarlock {
namespace {

// A value's axes in the order in which memory has them, if it is a view that reorders them.
std::optional<Axes> memory_order(const Value& value) {
  const auto* view = value.node().as<core::Strided>();
  if (view == nullptr || value.is_constant()) return std::nullopt;
  std::vector<int> sources;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const int source = view->axes[axis].source;
    // An added axis stays behind the one before it.
    sources.push_back(source != core::Strided::kRepeat || axis == 0 ? source : sources.back());
    if (source == core::Strided::kRepeat && !value.dim(axis).is(1)) return std::nullopt;
  }
  Axes order = all_axes(value);
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return sources[axis]; });
  return order == all_axes(value) ? std::nullopt : std::optional(order);
}

template <class T>
std::vector<T> reordered(const std::vector<T>& items, const Axes& order) {
  std::vector<T> result;
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

// The order of the first reordered input, unless more of the inputs would need a transpose than would lose
// one.
std::optional<Axes> common_order(const Values& inputs) {
  std::optional<Axes> order;
  for (const Value& input : inputs) {
    if (!order) order = memory_order(input);
  }
  if (!order) return std::nullopt;
  int64_t balance = 0;
  for (const Value& input : inputs) {
    const auto* view = input.node().as<core::Strided>();
    const bool costs_nothing = input.is_constant() || (view != nullptr && input.node().inputs[0].rank() == 0);
    if (!costs_nothing) balance += memory_order(input) == order ? input.size().hint() : -input.size().hint();
  }
  return balance >= 0 ? order : std::nullopt;
}

// The inputs whose layout decides the output's.
Values leading_inputs(const Node& node) {
  if (node.as<core::Concat>() != nullptr || node.as<core::Update>() != nullptr) return node.inputs;
  if (node.as<core::Map>() != nullptr) {
    Values full;
    std::ranges::copy_if(node.inputs, std::back_inserter(full),
                         [&](const Value& input) { return same(input.shape(), node.outputs[0].shape); });
    return full;
  }
  const bool along_axes = node.as<core::Reduce>() != nullptr || node.as<core::ArgReduce>() != nullptr ||
                          node.as<core::Softmax>() != nullptr || node.as<core::Scan>() != nullptr ||
                          (node.as<core::Gather>() != nullptr && node.inputs[1].rank() == 1);
  return along_axes ? Values{node.inputs[0]} : Values();
}

Value sink(const Node& node, const Axes& order) {
  const Axes back = inverse_order(order);
  CoreOp op = node.op;
  std::visit(
      [&](auto& each) {
        if constexpr (requires { each.axis; }) each.axis = static_cast<int>(back[each.axis]);
      },
      op);
  if (auto* reduce = std::get_if<core::Reduce>(&op)) {
    for (int& axis : reduce->axes) axis = static_cast<int>(back[axis]);
    std::ranges::sort(reduce->axes);
  }
  if (auto* update = std::get_if<core::Update>(&op))
    *update = {reordered(update->starts, order), reordered(update->steps, order)};
  Values inputs = node.inputs;
  for (Value& input : std::span(inputs).first(node.as<core::Gather>() != nullptr ? 1 : inputs.size())) {
    if (input.rank() > 0) input = transpose(input, order);
  }
  const TensorType& type = node.outputs[0];
  return transpose(make_value(std::move(op), std::move(inputs), {type.dtype, reordered(type.shape, order)}),
                   back);
}

// A reshape commutes with a transpose if it splits and merges only axes that are neighbours in memory too.
std::optional<Value> sink_reshape(const Value& input, const Dims& shape) {
  const std::optional<Axes> order = memory_order(input);
  if (!order) return std::nullopt;
  const Axes place = inverse_order(*order);
  std::vector<int64_t> group_place(shape.size());
  const std::span<const Dim> from = input.shape();
  const std::span<const Dim> to = shape;
  size_t i = 0;
  size_t j = 0;
  while (i < from.size() && j < to.size()) {
    size_t from_count = 1;
    size_t to_count = 1;
    while (true) {
      const Dim left = product(from.subspan(i, from_count));
      const Dim right = product(to.subspan(j, to_count));
      if (same(left, right)) break;
      const bool grow_left =
          j + to_count == to.size() || (left.hint() < right.hint() && i + from_count < from.size());
      if (!grow_left) {
        ++to_count;
      } else if (i + from_count < from.size() && place[i + from_count] == place[i + from_count - 1] + 1) {
        ++from_count;
      } else {
        return std::nullopt;
      }
    }
    std::fill_n(group_place.begin() + static_cast<int64_t>(j), to_count, place[i]);
    i += from_count;
    j += to_count;
  }
  if (i < from.size() || j < to.size()) return std::nullopt;
  Axes new_order(shape.size());
  std::iota(new_order.begin(), new_order.end(), 0);
  std::ranges::stable_sort(new_order, {}, [&](int64_t axis) { return group_place[axis]; });
  return transpose(reshape(transpose(input, *order), reordered(shape, new_order)), inverse_order(new_order));
}

}  // namespace

Values sink_transposes(const Values& outputs) {
  return rewrite(outputs, [](const Node&, const Value& current) {
    const Node& node = current.node();
    if (node.constant) return current;
    if (const auto* view = node.as<core::Strided>();
        view != nullptr && node.inputs[0].node().as<core::Strided>() != nullptr) {
      return strided(node.inputs[0], *view, current.shape());
    }
    if (node.as<core::Reshape>() != nullptr)
      return sink_reshape(node.inputs[0], current.shape()).value_or(current);
    const std::optional<Axes> order = common_order(leading_inputs(node));
    return order ? sink(node, *order) : current;
  });
}

}  // namespace oarlock
