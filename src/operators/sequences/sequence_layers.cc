// Pooling, softmax and convolution along sequences.
#include <cmath>

#include "operators/layers/on_floats.h"
#include "operators/sequences/layers.h"
#include "operators/sequences/lod.h"
#include "operators/sequences/loops.h"
#include "operators/table.h"

namespace oarlock {
namespace {

template <class T>
void pool_rows(const T* rows, int64_t count, Pooling pooling, std::span<T> result) {
  if (pooling == Pooling::kFirst || pooling == Pooling::kLast) {
    std::copy_n(rows + (pooling == Pooling::kLast ? count - 1 : 0) * result.size(), result.size(),
                result.begin());
    return;
  }
  reduce_rows(rows, count, pooling == Pooling::kMax, result);
  if (pooling != Pooling::kAverage && pooling != Pooling::kRoot) return;
  const T divisor = pooling == Pooling::kRoot ? std::sqrt(static_cast<T>(count)) : static_cast<T>(count);
  for (T& each : result) each /= divisor;
}

Operand sequence_pool(const Op& op) {
  const Value pooled =
      pool_sequences(op.input("x"), op.offsets("x"), pooling_of(op), op.number("pad_value", 0));
  Values outer_levels = op.lod("x");
  outer_levels.pop_back();
  return with_lod(pooled, outer_levels);
}

Value sequence_softmax(const Op& op) {
  const Value x = op.input("x");
  const Value offsets = op.offsets("x");
  require(x.size() == x.dim(0), "each row of {} must be one value", x);
  const Value owners = owners_of_rows(offsets, x.dim(0));
  const Value powers = exp(x - gather(pool_sequences(x, offsets, Pooling::kMax), owners));
  return powers / gather(pool_sequences(powers, offsets, Pooling::kSum), owners);
}

Value zero_row(const Value& x) {
  require(x.rank() == 2, "the sequences {} are not [rows,features]", x);
  return zeros({1, x.dim(1)}, x.dtype());
}

// out[t] = the sum over k of filter[k] * x[t + k]
Value row_conv(const Op& op) {
  const Value x = op.input("x");
  const Value filter = op.input("filter");
  require(filter.rank() == 2 && filter.dim(1) == x.dim(-1), "the filter {} does not fit {}", filter, x);
  const Dim length = filter.dim(0);
  if (!op.lod("x").empty()) {
    return sum(context_windows(x, op.offsets("x"), 0, length.pin(), zero_row(x)) * filter, {1});
  }
  require(x.rank() == 3, "the input {} must be [batch,steps,features], or have a LoD", x);
  return conv(x, unsqueeze(transpose(filter, {1, 0}), 1), {{.after = length - 1}}, filter.dim(1).pin());
}

// Each row of x, taken as a ring, convolved with the same row of y.
Value conv_shift(const Op& op) {
  const Value x = op.input("x");
  const Value y = op.input("y");
  require(x.rank() == 2 && y.rank() == 2 && x.dim(0) == y.dim(0) && y.dim(1) % 2 == 1 && y.dim(1) <= x.dim(1),
          "{} must have the rows of {}, and an odd width that is no larger", y, x);
  const Value columns = (iota_along(2, 0, x.dim(1)) + iota(y.dim(1)) - y.dim(1) / 2) % x.dim(1);
  return squeeze(matmul(gather(x, columns, 1), unsqueeze(y, 2)), 2);
}

Window patch_window(const Op& op) {
  const Shape sizes = op.integers("kernels");
  const Shape strides = op.integers("strides", {1, 1});
  const Shape pads = op.integers("paddings", {0, 0, 0, 0});
  require(sizes.size() == 2 && strides.size() == 2 && pads.size() == 4,
          "kernels={}, strides={} and paddings={} must have 2, 2 and 4 values", sizes, strides, pads);
  return {{sizes[0], strides[0], 1, pads[0], pads[2]}, {sizes[1], strides[1], 1, pads[1], pads[3]}};
}

// One row for each picture and position, of the channels' patches.
Value patches(const Value& pictures, const Window& window) {
  const Value windows = sliding_windows(sliding_windows(pictures, 3, window[1]), 2, window[0]);
  return to_matrix(transpose(windows, {0, 2, 4, 1, 3, 5}), 3);
}

// Each picture has the positions of its real size, which the input y gives before the network's strides.
Operand patches_of_real_sizes(const Op& op, const Value& x, const Window& window) {
  const Shape sizes = op.tensor("y").to_vector<int64_t>();
  const Shape strides = op.integers("out_stride", {1, 1});
  require(std::ssize(sizes) == 2 * x.dim(0), "{} real sizes do not fit the pictures {}", sizes.size(), x);
  require(strides.size() == 2 && strides[0] > 0 && strides[1] > 0, "out_stride={} is not two strides",
          strides);
  Values parts;
  Dims offsets{0};
  for (int64_t i = 0; 2 * i < std::ssize(sizes); ++i) {
    Value picture = narrow(x, 0, i, 1);
    Window unpadded = window;
    for (int axis = 0; axis < 2; ++axis) {
      const WindowAxis& along = window[axis];
      const Dim count = window_count(ceil_div(Dim(sizes[2 * i + axis]), Dim(strides[axis])), along);
      const Dim reach = (count - 1) * along.stride + along.size;
      picture = pad(picture, 2 + axis, along.before, 0);
      picture = pad(picture, 2 + axis, 0, reach - picture.dim(2 + axis));
      unpadded[axis].before = unpadded[axis].after = 0;
    }
    offsets.push_back(offsets.back() + parts.emplace_back(patches(picture, unpadded)).dim(0));
  }
  return with_lod(concat(parts, 0), {from_dims(offsets)});
}

Operand im2sequence(const Op& op) {
  const Value x = op.input("x");
  require(x.rank() == 4, "the input {} is not [N,C,H,W]", x);
  const Window window = patch_window(op);
  if (op.has_input("y") && x.dim(0) > 1) return patches_of_real_sizes(op, x, window);
  const Dim positions = window_count(x.dim(2), window[0]) * window_count(x.dim(3), window[1]);
  return with_lod(patches(x, window), {iota(x.dim(0) + 1) * positions});
}

}  // namespace

Pooling pooling_of(const Op& op) {
  return static_cast<Pooling>(op.choice("pooltype", {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"}));
}

Value pool_sequences(const Value& x, const Value& offsets, Pooling pooling, double filler) {
  const auto pool_each = [=]<class T>(T, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const int64_t* bounds = inputs[1].data<int64_t>();
    const AxisSplit pooled = split_at_axis(outputs[0].shape(), 0);
    for (int64_t i = 0; i < pooled.extent; ++i) {
      const std::span<T> result(outputs[0].data<T>() + i * pooled.inner, pooled.inner);
      if (bounds[i] == bounds[i + 1]) {
        std::ranges::fill(result, static_cast<T>(filler));
      } else {
        pool_rows(inputs[0].data<T>() + bounds[i] * pooled.inner, bounds[i + 1] - bounds[i], pooling, result);
      }
    }
  };
  TensorType type = real(x).type();
  type.shape[0] = sequence_count(offsets);
  return host("sequence_pool", {x, offsets}, type, on_floats(pool_each));
}

Value convolve_sequences(const Op& op) {
  const Value x = op.input("x");
  const Value filter = op.input("filter");
  const int64_t length = op.integer("context_length");
  if (op.integer("context_stride", 1) != 1) unsupported("the context's stride must be 1, as in Paddle");
  const Value zero = zero_row(x);
  require(filter.rank() == 2 && filter.dim(0) == x.dim(1) * length,
          "the filter {} does not fit {} rows of {}", filter, length, x);
  const Value padding = op.flag("padding_trainable") ? op.input("padding_data") : zero;
  const Value windows = context_windows(x, op.offsets("x"), op.integer("context_start", 0), length, padding);
  return matmul(to_matrix(windows, 1), filter);
}

void add_sequence_layers_operators(OperatorTable& table) {
  table.add("sequence_pool", "x -> out", sequence_pool);
  table.add("sequence_softmax", "x -> out", sequence_softmax);
  table.add("sequence_conv", "x padding_data filter -> out", convolve_sequences);
  table.add("row_conv", "x filter -> out", row_conv);
  table.add("conv_shift>", "x y -> out", conv_shift);
  table.add("im2sequence", "x y -> out", im2sequence);
}

}  // namespace oarlock
