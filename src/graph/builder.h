// Builds core graphs, in the manner of NumPy. Every function checks its operands and throws an Error that
// shows the numbers, so a backend sees only well-formed nodes.
#pragma once

#include <concepts>
#include <initializer_list>
#include <variant>

#include "base/weight.h"
#include "graph/parameters.h"
#include "graph/scalar_op.h"
#include "graph/value.h"

namespace oarlock {

using Axes = std::vector<int64_t>;

// An operand of elementwise arithmetic. A number or a Dim takes the type of the Values beside it: with an
// integer tensor, 0.5 is 0.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Value value) : content_(std::move(value)) {}
  Term(Dim dim) : content_(dim) {}
  Term(double number) : content_(number) {}
  template <std::integral T>
  Term(T number) : content_(Dim(static_cast<int64_t>(number))) {}
  // NOLINTEND(google-explicit-constructor)

  const Value* value() const { return std::get_if<Value>(&content_); }
  Value as(DType dtype) const;

 private:
  std::variant<Value, Dim, double> content_;
};

// ---- Sources

Value constant(Tensor tensor);
Value constant(WeightPtr weight);
Value scalar(const Term& number, DType dtype);
Value full(const Dims& shape, const Term& number, DType dtype);
Value zeros(const Dims& shape, DType dtype);
Value from_dims(const Dims& dims, DType dtype = DType::kInt64);  // Of rank 1.
Value iota(Dim count, DType dtype = DType::kInt64);              // 0, 1, 2...

// 0, 1, 2... along `axis` of a tensor of that rank, whose other extents are 1.
Value iota_along(int rank, int64_t axis, Dim count, DType dtype = DType::kInt64);

// ---- Elementwise. Operands broadcast and are promoted. Halves, and integers given to a function of floats,
// become float32.

DType promote(DType a, DType b);
Dims broadcast_shape(const Dims& a, const Dims& b);

Value map(ScalarOp op, std::initializer_list<Term> operands);
Value cast(const Value& x, DType dtype);

// float32 for a half, and otherwise x.
Value widen(const Value& x);

// One side must be a Value, so that arithmetic on Dims and numbers stays as it is.
template <class A, class B>
concept WithValue = (std::same_as<A, Value> && std::convertible_to<B, Term>) ||
                    (std::same_as<B, Value> && std::convertible_to<A, Term>);

#define OARLOCK_BINARY(name, expression) \
  template <class A, class B>            \
  requires WithValue<A, B> Value name(const A& a, const B& b) { return expression; }
OARLOCK_BINARY(operator+, map(ScalarOp::kAdd, {a, b}))
OARLOCK_BINARY(operator-, map(ScalarOp::kSubtract, {a, b}))
OARLOCK_BINARY(operator*, map(ScalarOp::kMultiply, {a, b}))
OARLOCK_BINARY(operator/, map(ScalarOp::kDivide, {a, b}))
OARLOCK_BINARY(operator%, map(ScalarOp::kRemainder, {a, b}))
OARLOCK_BINARY(operator<, map(ScalarOp::kLess, {a, b}))
OARLOCK_BINARY(operator>, map(ScalarOp::kLess, {b, a}))
OARLOCK_BINARY(operator<=, map(ScalarOp::kLessEqual, {a, b}))
OARLOCK_BINARY(operator>=, map(ScalarOp::kLessEqual, {b, a}))
OARLOCK_BINARY(operator&, map(ScalarOp::kAnd, {a, b}))
OARLOCK_BINARY(operator|, map(ScalarOp::kOr, {a, b}))
OARLOCK_BINARY(operator^, map(ScalarOp::kXor, {a, b}))
#undef OARLOCK_BINARY

Value operator-(const Value& x);
Value operator~(const Value& x);

Value equal(const Term& a, const Term& b);
Value not_equal(const Term& a, const Term& b);
Value minimum(const Term& a, const Term& b);
Value maximum(const Term& a, const Term& b);
Value pow(const Value& x, const Term& exponent);
Value where(const Value& condition, const Term& a, const Term& b);  // Any non-zero condition is true.
Value clamp(const Value& x, const Term& low, const Term& high);

Value abs(const Value& x);
Value floor(const Value& x);
Value ceil(const Value& x);
Value sqrt(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value relu(const Value& x);
Value square(const Value& x);
Value is_nan(const Value& x);

// ---- Moving elements

// One extent may be the constant -1.
Value reshape(const Value& x, Dims shape);
Value flatten(const Value& x);                               // To rank 1.
Value flatten(const Value& x, int64_t first, int64_t last);  // Merges those axes, both included.
Value to_matrix(const Value& x, int64_t row_axes);  // The first axes make the rows; 0 to rank of them.
Value squeeze(const Value& x, int64_t axis);
Value unsqueeze(const Value& x, int64_t axis);

// Adds axes of extent 1 on both sides, so that x's axes begin at `axis` of a tensor of that rank.
Value place_at(const Value& x, int64_t axis, int rank);

Value transpose(const Value& x, const Axes& order);  // Axis i of the result is axis order[i] of x.
Value swap_axes(const Value& x, int64_t a, int64_t b);
Value move_axis(const Value& x, int64_t from, int64_t to);
Value broadcast_to(const Value& x, const Dims& shape);
Value tile(const Value& x, const Dims& repeats);  // One count for each axis.
Value flip(const Value& x, int64_t axis);

// Python's start:end:step on an axis of that extent: negative bounds wrap, and all are clamped.
Range slice_range(Dim extent, Dim start, Dim end, int64_t step = 1);
std::vector<Range> whole_ranges(const Value& x);

Value slice(const Value& x, const std::vector<Range>& ranges);  // One range for each axis, within it.
Value slice(const Value& x, int64_t axis, Dim start, Dim end, int64_t step = 1);  // As in Python.
Value narrow(const Value& x, int64_t axis, Dim start, Dim count);                 // Must lie within the axis.
Value pick(const Value& x, int64_t axis, Dim index);  // Drops the axis. A negative index wraps.
Values split(const Value& x, int64_t axis, const Dims& sizes);
Values split_evenly(const Value& x, int64_t axis, int64_t parts);

// Replaces the axis by two: the window's position, then the place within it. Padding is zeros.
Value sliding_windows(const Value& x, int64_t axis, const WindowAxis& window);

// x with the region replaced by `updates`, which broadcast to it.
Value update(const Value& x, const std::vector<Range>& region, const Value& updates);

// One count for each axis on each side. A negative count crops.
Value pad(const Value& x, const Dims& before, const Dims& after, const Term& fill = 0);
Value pad(const Value& x, int64_t axis, Dim before, Dim after, const Term& fill = 0);

Value concat(const Values& parts, int64_t axis);
Value stack(const Values& parts, int64_t axis);

// ---- Indexing. An index outside its axis is an Error in the run, which shows the index.

// int64 indices in [0, extent), from ones in [-extent, extent).
Value wrap_indices(const Value& indices, Dim extent);

// The indices' axes replace `axis`. Negative indices are errors: see wrap_indices.
Value gather(const Value& x, const Value& indices, int64_t axis = 0);

// Combines updates[i] into x[indices[i]] for each i in order; `indices` has rank 1.
Value scatter(const Value& x, const Value& indices, const Value& updates, Combine combine);

// Positions in a row-major tensor of that shape, from one tensor of indices for each axis. They broadcast and
// wrap.
Value flat_indices(const Values& indices, const Dims& shape);

// ---- Reductions. An empty list of axes reduces nothing. Max and min of bool are "any" and "all".

Axes all_axes(const Value& x);
Value reduce(const Value& x, Combine combine, const Axes& axes, bool keep_dims = false);
Value sum(const Value& x, const Axes& axes, bool keep_dims = false);
Value mean(const Value& x, const Axes& axes, bool keep_dims = false);
Value arg_reduce(const Value& x, int64_t axis, bool largest, bool keep_dims = false);  // int64
Value scan(const Value& x, Combine combine, int64_t axis);                             // Inclusive.

struct Sorted {
  Value values, indices;
};
Sorted top_k(const Value& x, int64_t axis, Dim k, bool largest);  // Stable. With k the extent, it sorts.

// ---- Networks. Pictures are channels-last, [N, spatial..., C], with one to three spatial axes. Passes
// remove the transposes between neighbours, so an operator simply converts on the way in and out.

Value channels_last(const Value& x);
Value channels_first(const Value& x);

// NumPy's rules for vectors and for leading axes.
Value matmul(const Value& a, const Value& b, bool transpose_a = false, bool transpose_b = false);

// The number of positions of a window, or an Error if it has none or its settings are impossible.
Dim window_count(Dim extent, const WindowAxis& window, bool ceil_mode = false);

// The filter is [O, C / groups, kernel...]; the window's sizes are taken from it.
Value conv(const Value& x, const Value& filter, Window window, int64_t groups);

// The filter is [C, O / groups, kernel...]. `size` is the output's spatial extents, counted from `before`.
Value conv_transpose(const Value& x, const Value& filter, Window window, int64_t groups, const Dims& size);

Value pool(const Value& x, PoolKind kind, const Window& window, bool ceil_mode = false);
Value adaptive_pool(const Value& x, PoolKind kind, const Dims& size);
Value resize(const Value& x, const std::vector<ResizeAxis>& axes, const Sampling& sampling);
Value softmax(const Value& x, int64_t axis);

// Over the last axis. The gain and the bias may be absent.
Value layer_norm(const Value& x, const Value& gain, const Value& bias, double epsilon);

// S sequences over T rows: step t of sequence s is row starts[s] + t * row_step. LoD batches have a row step
// of 1, and time-major padded ones of S.
struct RecurrentInputs {
  Value projected;        // [T, gates * D]: the input's part of every gate, with the biases.
  Value starts, lengths;  // [S], integers.
  Dim row_step = 1;
  Value weight;        // [D, gates * D]
  Value hidden, cell;  // [S, D], or absent for zeros.
  Value extra;         // kLstm: the peepholes, [3, D]. kGruLate: the bias b, [D]. Absent for zeros.
};
struct RecurrentOutputs {
  Value hidden, cell;            // [T, D], with zeros in the rows of no sequence. Only kLstm has cells.
  Value last_hidden, last_cell;  // [S, D]
};
RecurrentOutputs recurrent(const RecurrentInputs& inputs, const Cell& cell);

// ---- Plain C++ for what the core cannot say, where the shapes follow from the inputs' shapes.

Values host(std::string name, Values inputs, std::vector<TensorType> outputs, HostFunction function);
Value host(std::string name, Values inputs, TensorType output, HostFunction function);

}  // namespace oarlock
