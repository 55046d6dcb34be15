// Convolution, pooling and resizing. ONNX's pictures are channels-first.
#include <cfloat>
#include <cmath>

#include "backends/onnx/writer.h"

namespace oarlock::onnx {
namespace {

using Windows = std::array<WindowAxis, 2>;

Order channels_first() { return {0, 3, 1, 2}; }
Dim input_extent(Writer& w, int axis) { return w.input(0).dim(axis + 1); }
Dim output_extent(Writer& w, int axis) { return w.result().shape[axis + 1]; }

// The attribute `pads`, unless the padding is not constant.
std::optional<Shape> constant_pads(Writer& w, const Windows& window) {
  const Dims pads{window[0].before, window[1].before, window[0].after, window[1].after};
  const bool constant = std::ranges::all_of(pads, [&](Dim pad) { return w.known(pad).has_value(); });
  return constant ? std::optional(hints(pads)) : std::nullopt;
}

// Takes the padding out of the window, and does it.
Wire pad_ahead(Writer& w, const Wire& x, Windows& window, double fill) {
  const auto take = [](Dim& padding) { return std::exchange(padding, 0); };
  return w.pad(x, {0, 0, take(window[0].before), take(window[1].before)},
               {0, 0, take(window[0].after), take(window[1].after)}, w.number(fill, x.dtype));
}

Attributes window_attributes(Writer& w, const Windows& window) {
  return {{"kernel_shape", Shape{window[0].size, window[1].size}},
          {"strides", Shape{window[0].stride, window[1].stride}},
          {"pads", constant_pads(w, window).value_or(Shape())}};
}

// The further padding at the end that gives a pool its count of windows when that count is rounded down.
Dim overhang(Writer& w, const WindowAxis& window, int axis) {
  const Dim room = input_extent(w, axis) + window.before + window.after - window.size;
  const Dim count = output_extent(w, axis);
  if (w.equivalent(count, room / window.stride + 1)) return 0;
  if (w.equivalent(count, (room + (window.stride - 1)) / window.stride + 1)) return window.stride - 1;
  return max((count - 1) * window.stride - room, 0);
}

// Runtimes pad a pool only by less than its size.
bool pads_itself(Writer& w, const Windows& window) {
  return constant_pads(w, window) && std::ranges::all_of(window, [](const WindowAxis& axis) {
           return std::max(axis.before.hint(), axis.after.hint()) < axis.size;
         });
}

Wire sliding_pool(Writer& w, const core::Pool& op, Wire x) {
  Windows window = op.window;
  if (op.kind == PoolKind::kAveragePadded) x = pad_ahead(w, x, window, 0);
  for (const int axis : {0, 1}) window[axis].after = window[axis].after + overhang(w, op.window[axis], axis);
  if (op.kind == PoolKind::kMax) {
    if (!pads_itself(w, window)) x = pad_ahead(w, w.cast(x, w.result().dtype), window, -FLT_MAX);
    return w.add("MaxPool", {x}, window_attributes(w, window));
  }
  const auto average = [&](const Wire& picture, Windows padding, bool counts_padding) {
    const Wire padded = counts_padding ? pad_ahead(w, picture, padding, 0) : picture;
    return w.add("AveragePool", {padded}, window_attributes(w, padding));
  };
  if (op.kind == PoolKind::kAverageWhole) return average(x, window, true);
  if (pads_itself(w, window)) return average(x, window, false);
  const Wire shape = w.add_many({DType::kInt64}, "Shape", {x}).front();
  const Wire ones = w.add("Expand", {w.number(1, x.dtype), shape});
  return w.add("Div", {average(x, window, true), average(ones, window, true)});
}

// [input, output]: the share of each input cell in each cell of an adaptive average. Cell j is in cell i if
// j * output < (i + 1) * input and i * input < (j + 1) * output.
Wire adaptive_shares(Writer& w, Dim input, Dim output, DType dtype) {
  const Wire cell_start = w.unsqueeze(w.add("Mul", {w.iota(input), w.extent(output)}), {1});
  const Wire span_start = w.add("Mul", {w.iota(output), w.extent(input)});
  const Wire inside =
      w.add("And", {w.compare("Less", cell_start, w.add("Add", {span_start, w.extent(input)})),
                    w.compare("Less", span_start, w.add("Add", {cell_start, w.extent(output)}))});
  const Wire cells = w.cast(inside, dtype);
  return w.add("Div", {cells, w.add("ReduceSum", {cells, w.integers({0})})});
}

Wire adaptive_pool(Writer& w, const core::Pool& op, const Wire& x) {
  const auto divides = [&](int axis) {
    const std::optional<int64_t> input = w.known(input_extent(w, axis));
    const std::optional<int64_t> output = w.known(output_extent(w, axis));
    return input > 0 && output && *input % *output == 0;
  };
  if (divides(0) && divides(1)) {
    Windows window;
    for (const int axis : {0, 1})
      window[axis].size = window[axis].stride = input_extent(w, axis).hint() / output_extent(w, axis).hint();
    return w.add(op.kind == PoolKind::kMax ? "MaxPool" : "AveragePool", {x}, window_attributes(w, window));
  }
  if (op.kind == PoolKind::kMax) unsupported("an adaptive maximum over uneven cells has no form in ONNX");
  const DType dtype = w.result().dtype;
  const auto shares = [&](int axis) {
    return adaptive_shares(w, input_extent(w, axis), output_extent(w, axis), dtype);
  };
  const Wire narrowed = w.add("MatMul", {w.cast(x, dtype), shares(1)});
  return w.add("MatMul", {w.add("Transpose", {shares(0)}), narrowed});
}

// The input position of each output cell, in the float32 arithmetic of graph/sampling.cc.
Wire nearest_positions(Writer& w, const core::Resize& op, int axis) {
  const auto as_float = [&](Dim dim) { return w.cast(w.extent(dim), DType::kFloat32); };
  const Wire half = w.number(0.5, DType::kFloat32);
  const Dim input = input_extent(w, axis);
  const Dim output = output_extent(w, axis);
  Wire ratio = w.add("Div", {as_float(input), as_float(output)});
  if (op.scales[axis] > 0) ratio = w.number(1. / op.scales[axis], DType::kFloat32);
  if (op.sampling.align_corners) ratio = w.add("Div", {as_float(input - 1), as_float(max(output - 1, 1))});
  Wire position = w.add("Mul", {w.cast(w.iota(output), DType::kFloat32), ratio});
  if (op.sampling.align_corners) position = w.add("Add", {position, half});
  return w.cast(w.add("Min", {position, as_float(input - 1)}), DType::kInt64);
}

// The factor for ONNX's `scales`, if it gives both the size and the ratio that the node has.
std::optional<float> scale_of(Writer& w, const core::Resize& op, int axis) {
  const Dim input = input_extent(w, axis);
  const Dim output = output_extent(w, axis);
  const float given = op.scales[axis];
  const int64_t whole_ratio = output.hint() / input.hint();
  const float scale = given > 0 ? given : static_cast<float>(whole_ratio);
  return w.equivalent(scaled(input, scale), output) ? std::optional(scale) : std::nullopt;
}

bool is_exact_scale(Writer& w, double scale, int axis) {
  const std::optional<int64_t> input = w.known(input_extent(w, axis));
  const double size = scale * static_cast<double>(input.value_or(1));
  return size == std::trunc(size);
}

Wire resize(Writer& w, const core::Resize& op, const Wire& x) {
  // Up to here, the float32 reciprocal of a whole number is not below the true one.
  constexpr float kMaxExactScale = 16;
  const Sampling& sampling = op.sampling;
  if (sampling.half_pixel && (sampling.align_corners || sampling.method == Sampling::kNearest))
    unsupported("this kind of sampling has no form in ONNX");
  const std::array scales{scale_of(w, op, 0).value_or(0), scale_of(w, op, 1).value_or(0)};
  const bool whole = std::ranges::all_of(scales, [](float scale) {
    return scale >= 1 && scale <= kMaxExactScale && scale == std::trunc(scale);
  });
  if (sampling.method == Sampling::kNearest && (!whole || sampling.align_corners))
    return w.gather(w.gather(x, nearest_positions(w, op, 0), 2), nearest_positions(w, op, 1), 3);

  constexpr std::array kModes{"nearest", "linear", "cubic"};
  const char* mapping = sampling.align_corners ? "align_corners"
                        : sampling.half_pixel  ? "pytorch_half_pixel"
                                               : "asymmetric";
  const Attributes attributes{{"mode", kModes[sampling.method]},
                              {"coordinate_transformation_mode", mapping},
                              {"nearest_mode", "floor"}};
  const bool has_scale = !sampling.align_corners && (op.scales[0] > 0 || op.scales[1] > 0);
  const bool one_cell = w.known(output_extent(w, 0)) == 1 || w.known(output_extent(w, 1)) == 1;
  if (sampling.method == Sampling::kCubic && sampling.half_pixel && one_cell)
    unsupported("a cubic resize to one cell has no form in ONNX");
  if (whole || has_scale) {
    if (scales[0] == 0 || scales[1] == 0)
      unsupported("a scale that does not give the size has no form in ONNX");
    // TensorRT samples by the ratio of the two sizes, whatever the scale.
    w.refuse_for_tensorrt(!is_exact_scale(w, scales[0], 0) || !is_exact_scale(w, scales[1], 1),
                          "a scale whose size may have to be rounded");
    return w.add("Resize", {x, Wire(), w.constant(Tensor::of<float>({1, 1, scales[0], scales[1]}))},
                 attributes);
  }
  const Dims& shape = w.result().shape;
  return w.add("Resize", {x, Wire(), Wire(), w.extents({shape[0], shape[3], shape[1], shape[2]})},
               attributes);
}

Wire picture(Writer& w) { return w.read(w.input(0), w.following_type(w.inputs()), channels_first()); }

}  // namespace

void write(const core::Conv& op, Writer& w) {
  const DType dtype = w.product_type(w.inputs());
  Wire x = w.read(w.input(0), dtype, channels_first());
  Windows window = op.window;
  if (!constant_pads(w, window)) x = pad_ahead(w, x, window, 0);
  Attributes attributes = window_attributes(w, window);
  attributes["dilations"] = Shape{window[0].dilation, window[1].dilation};
  attributes["group"] = op.groups;
  w.define(w.add("Conv", {x, w.read(w.input(1), dtype)}, attributes), channels_first());
}

void write(const core::ConvTranspose& op, Writer& w) {
  const DType dtype = w.product_type(w.inputs());
  const Wires operands{w.read(w.input(0), dtype, channels_first()), w.read(w.input(1), dtype)};
  Windows window = op.window;
  Dims missing;
  bool crops_itself = true;
  for (const int axis : {0, 1}) {
    WindowAxis& each = window[axis];
    const Dim uncropped = (input_extent(w, axis) - 1) * each.stride + each.size - each.before;
    missing.push_back(max(output_extent(w, axis) - uncropped, 0));
    each.after = uncropped.hint() - output_extent(w, axis).hint();
    crops_itself = crops_itself && w.known(each.before) && each.after.hint() >= 0 &&
                   w.equivalent(uncropped - each.after, output_extent(w, axis));
  }
  if (crops_itself)
    return w.define(w.add("ConvTranspose", operands, window_attributes(w, window)), channels_first());
  for (WindowAxis& each : window) each.before = each.after = 0;
  Wire y = w.add("ConvTranspose", operands, window_attributes(w, window));
  y = w.pad(y, Dims(4), {0, 0, missing[0], missing[1]}, w.number(0, dtype));
  for (const int axis : {0, 1}) y = w.slice(y, axis + 2, op.window[axis].before, output_extent(w, axis));
  w.define(y, channels_first());
}

void write(const core::Pool& op, Writer& w) {
  w.define(op.adaptive ? adaptive_pool(w, op, picture(w)) : sliding_pool(w, op, picture(w)),
           channels_first());
}

void write(const core::Resize& op, Writer& w) { w.define(resize(w, op, picture(w)), channels_first()); }

}  // namespace oarlock::onnx
