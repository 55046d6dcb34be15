// Simulated quantisation, computed in floats. A scale is the largest magnitude that the integers cover, and
// `top` is the integer that stands for it: 127 for 8 bits.
#include <cmath>
#include <numbers>

#include "operators/sequences/layers.h"
#include "operators/table.h"

namespace oarlock {
namespace {

enum Rounding : uint8_t { kHalfToEven, kHalfAway };

double top_of_bits(int64_t bits) {
  require(bits >= 1 && bits <= 32, "a width of {} bits is not from 1 to 32", bits);
  return std::ldexp(1.0, static_cast<int>(bits) - 1) - 1;
}

double top_of(const Op& op) {
  return op.has("qmax") ? op.number("qmax") : top_of_bits(op.integer("bit_length", 8));
}

// The scales, shaped to multiply x: one for each position along `axis`, or one for all if that is negative.
Value aligned(const Value& scales, const Value& x, int64_t axis) {
  if (axis < 0) {
    require(scales.size() >= 1, "the scale is empty");
    return pick(flatten(scales), 0, 0);
  }
  require(scales.size() == x.dim(axis), "{} scales do not fit axis {} of {}", scales.size(), axis, x);
  return place_at(flatten(scales), axis, x.rank());
}

// The nearest float8, where `top` is the largest e4m3 or e5m2, and otherwise the nearest integer.
Value nearest_code(const Value& x, double top) {
  const bool e4m3 = top == 448;
  if (!e4m3 && top != 57344) return map(ScalarOp::kRoundEven, {x});
  // Beside a power of two the logarithm may err, but both spacings round to that power.
  const Value exponent = clamp(floor(log(abs(x)) * std::numbers::log2e), e4m3 ? -6 : -14, 16);
  const Value spacing = pow(scalar(2, x.dtype()), exponent - (e4m3 ? 3 : 2));
  return clamp(map(ScalarOp::kRoundEven, {x / spacing}) * spacing, -top, top);
}

Value quantize(const Op& op, const Value& x, const Value& scale, Rounding usual) {
  const double top = top_of(op);
  // Paddle's guard against a scale of zero.
  const Value factor = top * (1 / where(scale <= 1e-30, scale + 1e-6, scale));
  const int64_t rounding = op.integer("round_type", usual);
  if (rounding == kHalfToEven) return clamp(nearest_code(x * factor, top), -top - 1, top);
  if (rounding != kHalfAway) unsupported("round_type={} is neither 0 nor 1", rounding);
  return map(ScalarOp::kRoundAway, {clamp(x, -scale, scale) * factor});
}

Value dequantize(const Value& x, const Value& scale, double top) {
  return cast(x, scale.dtype()) * (scale / top);
}

// Paddle reads neither the zero point nor qmin.
Value quantize_linear(const Op& op) {
  Value x = op.input("x");
  if (op.flag("only_observer")) return x;
  return quantize(op, x, aligned(op.input("scale"), x, op.integer("quant_axis", 0)), kHalfToEven);
}

Value dequantize_linear(const Op& op) {
  const Value x = op.input("x");
  const Value scales = op.input("scale");
  if (op.flag("only_observer")) return cast(x, scales.dtype());
  return dequantize(x, aligned(scales, x, op.integer("quant_axis", 0)), top_of(op));
}

enum class Scale : uint8_t { kStored, kLargest, kLargestOfChannel };

// The fake_quantize_* operators, which give the result and the scales.
OperatorFunction fake_quantize(Scale source, bool and_back) {
  return [=](const Op& op) -> Results {
    const Value x = op.input("x");
    const int64_t axis = source == Scale::kLargestOfChannel ? x.axis(op.integer("quant_axis", 0)) : -1;
    Axes others = all_axes(x);
    std::erase(others, axis);
    const Value scales =
        source == Scale::kStored ? op.input("in_scale") : flatten(reduce(abs(x), Combine::kMax, others));
    const Value scale = aligned(scales, x, axis);
    const Value integers = quantize(op, x, scale, kHalfAway);
    return {and_back ? dequantize(integers, scale, top_of(op)) : integers, with_lod(scales, {})};
  };
}

Value dequantize_max_abs(const Op& op) {
  const Value x = op.input("x");
  return dequantize(x, aligned(op.input("scale"), x, -1), op.number("max_range"));
}

// Two scales follow a layer whose weights and input were both quantised: the channels', then the input's.
Value dequantize_channels(const Op& op) {
  const Value x = op.input("x");
  const Values scales = op.inputs("scales");
  const Shape bits = op.integers("quant_bits", {8});
  require((scales.size() == 1 || scales.size() == 2) && bits.size() >= scales.size(),
          "there must be one or two scales, each with its quant_bits; there are {}, with {}", scales.size(),
          bits);
  if (scales.size() == 1) {
    return dequantize(x, aligned(scales[0], x, x.axis(op.integer("quant_axis", 0))), top_of_bits(bits[0]));
  }
  const int64_t axis = std::max<int64_t>(op.integer("x_num_col_dims", 1), 1);
  return dequantize(x, aligned(scales[0], x, axis) * aligned(scales[1], x, -1),
                    top_of_bits(bits[0]) * top_of_bits(bits[1]));
}

// The sign bit of each code is the sign, and the rest its place in the dictionary.
Value dequantize_log(const Op& op) {
  const Value codes = cast(op.input("x"), DType::kInt64);
  const Value magnitudes = gather(flatten(op.input("dict")), codes & 127);
  return where(codes < 0, -magnitudes, magnitudes);
}

// A stored row is its lowest and highest value, then one byte for each feature, packed in floats.
void unpack_rows(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const int64_t stored_width = inputs[0].dim(-1);
  float* next = outputs[0].data<float>();
  for (int64_t start = 0; start < inputs[0].size(); start += stored_width) {
    const float* row = inputs[0].data<float>() + start;
    const float step = (row[1] - row[0]) / 256;
    for (const std::byte code : std::as_bytes(std::span(row + 2, row + stored_width))) {
      *next++ = step * static_cast<float>(code) + row[0];
    }
  }
}

Operand lookup_table_dequant(const Op& op) {
  const Value table = op.input("w");
  require(table.dtype() == DType::kFloat32 && table.dim(-1) >= 2, "{} is not a table of packed rows", table);
  const Value rows = embed(op, table, column_of_ids(op));
  TensorType type = rows.type();
  type.shape.back() = (table.dim(-1) - 2) * 4;
  return with_lod(host("unpack_rows", {rows}, type, unpack_rows), op.lod("ids"));
}

}  // namespace

void add_quantization_operators(OperatorTable& table) {
  constexpr std::string_view kFake = "x in_scale -> out out_scale";
  table.add("fake_quantize_abs_max", kFake, fake_quantize(Scale::kLargest, false));
  table.add("fake_quantize_dequantize_abs_max", kFake, fake_quantize(Scale::kLargest, true));
  table.add("fake_channel_wise_quantize_abs_max", kFake, fake_quantize(Scale::kLargestOfChannel, false));
  table.add("fake_channel_wise_quantize_dequantize_abs_max", kFake,
            fake_quantize(Scale::kLargestOfChannel, true));
  table.add("fake_quantize_range_abs_max,fake_quantize_moving_average_abs_max", kFake,
            fake_quantize(Scale::kStored, false));
  table.add("fake_quantize_dequantize_moving_average_abs_max", kFake, fake_quantize(Scale::kStored, true));
  table.add("moving_average_abs_max_scale", "x -> out", [](const Op& op) { return op.input("x"); });
  table.add("quantize_linear", "x scale -> y", quantize_linear);
  table.add("dequantize_linear", "x scale -> y", dequantize_linear);
  table.add("fake_dequantize_max_abs,dequantize_abs_max", "x scale -> out", dequantize_max_abs);
  table.add("fake_channel_wise_dequantize_max_abs", "x scales -> out", dequantize_channels);
  table.add("dequantize_log", "x dict -> out", dequantize_log);
  table.add("lookup_table_dequant", "w ids -> out", lookup_table_dequant);
}

}  // namespace oarlock
