#include "operators/shapes/common.h"

#include <algorithm>

namespace oarlock {
namespace {

Tensor listed_numbers(const Op& op) {
  for (const std::string_view name : {"values", "fp32_values", "fp64_values", "fp16_values", "int64_values",
                                      "int32_values", "int8_values", "bool_values"}) {
    const Attribute* attribute = op.attribute(name);
    if (attribute == nullptr) continue;
    const auto* integers = std::get_if<std::vector<int64_t>>(attribute);
    Tensor numbers = integers != nullptr ? Tensor::of(*integers) : Tensor::of(op.numbers(name));
    if (numbers.size() > 0) return numbers;
  }
  return Tensor::of<int64_t>({});
}

}  // namespace

Dims leading_dims(const Value& x, int64_t count) {
  require(count >= -x.rank() && count <= x.rank(), "{} has fewer than {} axes", x,
          count < 0 ? -count : count);
  return {x.shape().begin(), (count < 0 ? x.shape().end() : x.shape().begin()) + count};
}

Dims trailing_dims(const Value& x, int64_t first) {
  return {x.shape().begin() + std::ssize(leading_dims(x, first)), x.shape().end()};
}

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Value with_rank(const Value& x, int rank) {
  return x.rank() >= rank ? x : place_at(x, rank - x.rank(), rank);
}

Value unflatten(const Value& x, int64_t axis, const Dims& extents) {
  return reshape(x,
                 joined(joined(leading_dims(x, x.axis(axis)), extents), trailing_dims(x, x.axis(axis) + 1)));
}

Operand with_lod_of_x(const Op& op, const Value& result) {
  const Values lod = op.lod("x");
  const bool kept = !lod.empty() && result.rank() > 0 && result.dim(0) == op.input("x").dim(0);
  return with_lod(result, kept ? lod : Values());
}

Value broadcast_assigned(Value x, const Dims& shape) {
  while (x.rank() > std::ssize(shape) && x.dim(0) == 1) x = squeeze(x, 0);
  return broadcast_to(x, shape);
}

Value listed_values(const Op& op, const Dims& shape, DType dtype) {
  Tensor numbers = listed_numbers(op);
  if (is_complex(dtype) && product(shape) * 2 == numbers.size()) {
    numbers = Tensor(DType::kComplex128, {numbers.size() / 2}, numbers.converted(DType::kFloat64).buffer());
  }
  require(product(shape) == numbers.size(), "{} values cannot fill the shape {}", numbers.size(), shape);
  return constant(numbers.converted(dtype).reshaped(pin(shape)));
}

Value checked_indices(const Value& indices, Dim extent, std::string noun) {
  require(is_integer(indices.dtype()), "each {} must be an integer, not {}", noun, indices.dtype());
  const auto check = [noun = std::move(noun)](std::span<const Tensor> inputs,
                                              std::span<const Tensor> outputs) {
    const auto limit = inputs[1].item<int64_t>();
    outputs[0].assign(inputs[0]);
    for (const int64_t index : outputs[0].elements<int64_t>()) {
      require(index >= 0 && index < limit, "the {} {} is out of range for an axis of {}", noun, index, limit);
    }
  };
  return host("check_indices", {indices, scalar(extent, DType::kInt64)},
              TensorType{DType::kInt64, indices.shape()}, check);
}

Tensor nonzero_coordinates(const Tensor& x) {
  const Tensor mask = x.converted(DType::kBool);
  const std::span elements(reinterpret_cast<const uint8_t*>(mask.bytes()), mask.size());
  const Shape& shape = x.shape();
  Tensor coordinates(DType::kInt64, {std::ssize(elements) - std::ranges::count(elements, 0), x.rank()});
  if (coordinates.size() == 0) return coordinates;
  const int64_t rank = x.rank();
  const int64_t width = shape.back();
  auto* next = coordinates.data<int64_t>();
  const int64_t* end = next + coordinates.size();
  Shape place(rank);
  for (const uint8_t* row = elements.data(); next != end; row += width) {
    // A branch on each element would be unpredictable, so each is written and only the chosen ones stay.
    int64_t* first = next;
    for (int64_t column = 0; column < width && next != end; ++column) {
      next[rank - 1] = column;
      next += rank * int64_t{row[column] != 0};
    }
    for (int64_t axis = 0; axis + 1 < rank; ++axis) {
      for (int64_t* each = first; each != next; each += rank) each[axis] = place[axis];
    }
    for (int64_t axis = rank - 1; axis-- > 0 && ++place[axis] == shape[axis];) place[axis] = 0;
  }
  return coordinates;
}

Value diagonal_numbers(Dim rows, Dim columns) { return iota_along(2, 1, columns) - iota_along(2, 0, rows); }

Value diagonal(const Value& x, int64_t offset, int64_t row_axis, int64_t column_axis) {
  const int first = x.axis(row_axis);
  const int second = x.axis(column_axis);
  require(first != second, "a diagonal needs two axes, but both are axis {} of {}", first, x);
  Axes order = all_axes(x);
  std::erase_if(order, [&](int64_t axis) { return axis == first || axis == second; });
  order.insert(order.end(), {first, second});

  const Dim columns = x.dim(second);
  const Dim first_row = max(-Dim(offset), 0);
  const Dim first_column = max(Dim(offset), 0);
  const Dim length = max(min(x.dim(first) - first_row, columns - first_column), 0);
  const Value positions = iota(length) * (columns + 1) + (first_row * columns + first_column);
  return gather(flatten(transpose(x, order), -2, -1), positions, -1);
}

}  // namespace oarlock
