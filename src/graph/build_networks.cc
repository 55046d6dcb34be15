// The builder's matrix products, normalisations and recurrence.
#include "graph/builder.h"
#include "graph/node.h"

namespace oarlock {
namespace {

Value real_floats(const Value& x, std::string_view what) {
  require(is_float(x.dtype()), "{} needs floats, not {}", what, x.dtype());
  return widen(x);
}

// `x` in that type and shape, or `fill` throughout if it is absent.
Value shaped_or(const Value& x, double fill, const TensorType& type, std::string_view what) {
  if (!x) return full(type.shape, fill, type.dtype);
  require(x.size() == product(type.shape), "the {} has the shape {}, but {} is needed", what, x.shape(),
          type.shape);
  return reshape(cast(x, type.dtype), type.shape);
}

}  // namespace

Value matmul(const Value& a, const Value& b, bool transpose_a, bool transpose_b) {
  require(a.rank() > 0 && b.rank() > 0, "{} and {} must have an axis each to be multiplied", a, b);
  const DType dtype = promote(widen(a).dtype(), widen(b).dtype());
  Value left = cast(a.rank() == 1 ? unsqueeze(a, 0) : transpose_a ? swap_axes(a, -1, -2) : a, dtype);
  Value right = cast(b.rank() == 1 ? unsqueeze(b, 1) : b, dtype);
  transpose_b = transpose_b && b.rank() > 1;
  const Dim depth = right.dim(transpose_b ? -1 : -2);
  require(left.dim(-1) == depth, "the input {} has {} columns, but the matrix {}{} needs {}", a.shape(),
          left.dim(-1), b.shape(), transpose_b ? ", transposed," : "", depth);

  const auto leading = [](const Value& x) { return Dims(x.shape().begin(), x.shape().end() - 2); };
  Dims shape = broadcast_shape(leading(left), leading(right));
  shape.push_back(left.dim(-2));
  shape.push_back(right.dim(transpose_b ? -2 : -1));
  const auto rank = static_cast<int>(shape.size());
  left = place_at(left, rank - left.rank(), rank);
  if (right.rank() > 2) right = place_at(right, rank - right.rank(), rank);
  Value result = make_value(core::MatMul{transpose_b}, {left, right}, {dtype, shape});
  if (a.rank() == 1) result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

Value softmax(const Value& x, int64_t axis) {
  const Value input = real_floats(x, "softmax");
  if (input.dtype() == DType::kFloat64) {
    const Value shifted = input - reduce(input, Combine::kMax, {axis}, true);
    const Value powers = exp(maximum(shifted, core::Softmax::kLowestExponent));
    return powers / sum(powers, {axis}, true);
  }
  return make_value(core::Softmax{x.axis(axis)}, {input}, input.type());
}

Value layer_norm(const Value& x, const Value& gain, const Value& bias, double epsilon) {
  const Value input = real_floats(x, "normalisation");
  const TensorType row{input.dtype(), {x.dim(-1)}};
  return make_value(core::Norm{epsilon},
                    {input, shaped_or(gain, 1, row, "scale"), shaped_or(bias, 0, row, "bias")}, input.type());
}

RecurrentOutputs recurrent(const RecurrentInputs& inputs, const Cell& cell) {
  const Value projected = real_floats(inputs.projected, "a recurrent layer");
  const Value& weight = inputs.weight;
  require(weight.rank() == 2 && weight.dim(1) == weight.dim(0) * cell.gates(),
          "the recurrent weight {} is not [D,{}D]", weight.shape(), cell.gates());
  require(projected.rank() == 2 && projected.dim(1) == weight.dim(1),
          "the input {} does not have the {} columns of the recurrent weight", projected.shape(),
          weight.dim(1));
  require(inputs.starts.rank() == 1 && inputs.lengths.shape() == inputs.starts.shape(),
          "there are {} sequences but {} lengths", inputs.starts.shape(), inputs.lengths.shape());
  const DType dtype = projected.dtype();
  const Dim width = weight.dim(0);
  const TensorType rows{dtype, {projected.dim(0), width}};
  const TensorType state{dtype, {inputs.starts.dim(0), width}};
  const TensorType none{dtype, {0}};
  const bool lstm = cell.kind == Cell::kLstm;
  const Values results =
      make_values(core::Recurrent{cell, inputs.row_step},
                  {projected, cast(inputs.starts, DType::kInt64), cast(inputs.lengths, DType::kInt64),
                   shaped_or(inputs.hidden, 0, state, "initial state"),
                   shaped_or(inputs.cell, 0, lstm ? state : none, "initial cell"), cast(weight, dtype),
                   shaped_or(inputs.extra, 0, {dtype, {lstm ? 3 : 1, width}},
                             lstm ? "peephole weight" : "recurrent bias")},
                  {rows, lstm ? rows : none, state, lstm ? state : none});
  return {results[0], lstm ? results[1] : Value(), results[2], lstm ? results[3] : Value()};
}

}  // namespace oarlock
