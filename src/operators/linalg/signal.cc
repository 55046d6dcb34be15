// Fourier transforms, and cutting signals into frames.
#include "operators/linalg/complex.h"
#include "operators/linalg/fourier.h"
#include "operators/shapes/common.h"

namespace oarlock {
namespace {

enum class Scaling : uint8_t { kNone, kByLength, kByRootOfLength };

struct Direction {
  bool forward;
  Scaling scaling;
};

// The attribute names the direction that is divided by the length.
Direction direction_of(const Op& op) {
  const bool forward = op.flag("forward", true);
  const int normalization = op.choice("normalization", {"backward", "forward", "ortho"});
  if (normalization == 2) return {forward, Scaling::kByRootOfLength};
  return {forward, (normalization == 1) == forward ? Scaling::kByLength : Scaling::kNone};
}

Value transformed(const Value& x, int64_t axis, Direction direction) {
  const Value rows = swap_axes(x, axis, -1);
  const DType dtype = promote(x.dtype(), DType::kComplex64);
  Value spectrum = host("fourier_transform", {rows}, TensorType{dtype, rows.shape()},
                        [direction](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
                          fourier_transform(inputs[0], outputs[0], direction.forward);
                        });
  if (direction.scaling != Scaling::kNone) {
    const Value length = scalar(x.dim(axis), real_type(dtype));
    spectrum = spectrum * (1 / (direction.scaling == Scaling::kByLength ? length : sqrt(length)));
  }
  return swap_axes(spectrum, axis, -1);
}

// The rest of a real signal's spectrum mirrors this part.
Value one_side(const Value& spectrum, int64_t axis) {
  return narrow(spectrum, axis, 0, spectrum.dim(axis) / 2 + 1);
}

Axes transform_axes(const Op& op) {
  Axes axes = op.integers("axes");
  require(!axes.empty() && axes.size() <= op.input("x").rank(), "{} cannot be transformed along the axes {}",
          op.input("x"), axes);
  return axes;
}

Value transformed_before_last_axis(Value x, const Axes& axes, Direction direction) {
  for (const int64_t axis : std::span(axes).first(axes.size() - 1)) x = transformed(x, axis, direction);
  return x;
}

Value fft(const Op& op) {
  const Axes axes = transform_axes(op);
  const Value spectrum = transformed(op.input("x"), axes.back(), direction_of(op));
  return transformed_before_last_axis(op.flag("onesided") ? one_side(spectrum, axes.back()) : spectrum, axes,
                                      direction_of(op));
}

// The input is one side of the spectrum along the last of the axes.
Value fft_to_real(const Op& op) {
  const Axes axes = transform_axes(op);
  const int64_t axis = axes.back();
  const Value given = transformed_before_last_axis(op.input("x"), axes, direction_of(op));
  Dim length = op.dim("last_dim_size", 0);
  if (length == 0) length = 2 * (given.dim(axis) - 1);
  require(length > 0, "the result would have {} points on axis {}", length, axis);
  const Value side = pad(given, axis, 0, length / 2 + 1 - given.dim(axis));
  const Value mirror = conjugate(flip(narrow(side, axis, 1, (length - 1) / 2), axis));
  return real_part(transformed(concat({side, mirror}, axis), axis, direction_of(op)));
}

// Replaces the axis by [frames, length].
Value frames_of(const Value& x, int64_t axis, int64_t length, int64_t hop) {
  require(length > 0 && hop > 0 && x.dim(axis) >= length,
          "axis {} of {} cannot be cut into frames of {} with a hop of {}", axis, x, length, hop);
  return sliding_windows(x, axis, {length, hop});
}

// Time is the first axis, with frames as [count, length], or the last, with frames as [length, count].
bool time_is_first(const Op& op) {
  const int64_t axis = op.integer("axis", -1);
  require(axis == 0 || axis == -1, "the axis must be 0 or -1, not {}", axis);
  return axis == 0;
}

Value frame(const Op& op) {
  const bool first = time_is_first(op);
  const Value frames =
      frames_of(op.input("x"), first ? 0 : -1, op.integer("frame_length"), op.integer("hop_length"));
  return first ? frames : swap_axes(frames, -1, -2);
}

Value overlap_add(const Op& op) {
  const bool first = time_is_first(op);
  const Value x = op.input("x");
  const Dim hop = op.dim("hop_length");
  require(hop > 0, "the hop {} must be positive", hop);
  const Value frames = first ? x : move_axis(move_axis(x, -2, 0), -1, 0);
  const Dim count = frames.dim(0);
  const Dim length = frames.dim(1);
  const Value times = iota_along(2, 0, count) * hop + iota_along(2, 1, length);
  const Value silence = zeros(joined({(count - 1) * hop + length}, trailing_dims(frames, 2)), x.dtype());
  const Value signal = scatter(silence, flatten(times), flatten(frames, 0, 1), Combine::kSum);
  return first ? signal : move_axis(signal, 0, -1);
}

// [batch, time] becomes [batch, frequency, frame].
Value stft(const Op& op) {
  const int64_t length = op.integer("n_fft");
  const Value frames = frames_of(op.input("x"), -1, length, op.integer("hop_length"));
  const Direction direction{true, op.flag("normalized") ? Scaling::kByRootOfLength : Scaling::kNone};
  const Value spectra = transformed(frames * reshape(op.input("window"), {length}), -1, direction);
  return swap_axes(op.flag("onesided") ? one_side(spectra, -1) : spectra, -1, -2);
}

}  // namespace

void add_signal_operators(OperatorTable& table) {
  table.add("fft_c2c,fft_r2c", "x -> out", fft);
  table.add("fft_c2r", "x -> out", fft_to_real);
  table.add("frame", "x -> out", frame);
  table.add("overlap_add", "x -> out", overlap_add);
  table.add("stft", "x window -> out", stft);
}

}  // namespace oarlock
