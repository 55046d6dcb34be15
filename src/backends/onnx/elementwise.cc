// The functions of a Map.
#include <numbers>

#include "backends/half_range.h"
#include "backends/onnx/writer.h"

namespace oarlock::onnx {
namespace {

// The ONNX operator that is the same function, or null.
const char* same_function(ScalarOp op) {
  switch (op) {
    // clang-format off
    case ScalarOp::kNegate: return "Neg";
    case ScalarOp::kAbs: return "Abs";
    case ScalarOp::kFloor: return "Floor";
    case ScalarOp::kCeil: return "Ceil";
    case ScalarOp::kRoundEven: return "Round";
    case ScalarOp::kSqrt: return "Sqrt";
    case ScalarOp::kExp: return "Exp";
    case ScalarOp::kLog: return "Log";
    case ScalarOp::kSin: return "Sin";
    case ScalarOp::kCos: return "Cos";
    case ScalarOp::kTan: return "Tan";
    case ScalarOp::kAsin: return "Asin";
    case ScalarOp::kAcos: return "Acos";
    case ScalarOp::kAtan: return "Atan";
    case ScalarOp::kSinh: return "Sinh";
    case ScalarOp::kCosh: return "Cosh";
    case ScalarOp::kTanh: return "Tanh";
    case ScalarOp::kAsinh: return "Asinh";
    case ScalarOp::kAcosh: return "Acosh";
    case ScalarOp::kAtanh: return "Atanh";
    case ScalarOp::kErf: return "Erf";
    case ScalarOp::kSigmoid: return "Sigmoid";
    case ScalarOp::kHardSwish: return "HardSwish";
    case ScalarOp::kAdd: return "Add";
    case ScalarOp::kSubtract: return "Sub";
    case ScalarOp::kMultiply: return "Mul";
    case ScalarOp::kDivide: return "Div";
    case ScalarOp::kMin: return "Min";
    case ScalarOp::kMax: return "Max";
    case ScalarOp::kPow: return "Pow";
    default: return nullptr;
      // clang-format on
  }
}

Wire is_negative(Writer& w, const Wire& x) { return w.compare("Less", x, w.number(0, x.dtype)); }
Wire is_zero(Writer& w, const Wire& x) { return w.compare("Equal", x, w.number(0, x.dtype)); }
Wire below_half(Writer& w, const Wire& x) {
  return w.compare("Less", w.add("Abs", {x}), w.number(0.5, x.dtype));
}
Wire truncated(Writer& w, const Wire& x) {
  return w.where(is_negative(w, x), w.add("Ceil", {x}), w.add("Floor", {x}));
}

Wire float_remainder(Writer& w, const Wire& a, const Wire& b) {
  w.refuse_for_tensorrt(true, "the exact remainder of floats");
  const Wire rest = w.add("Mod", {a, b}, {{"fmod", 1}});
  const Wire signs_differ = w.add("Xor", {is_negative(w, rest), is_negative(w, b)});
  return w.where(w.add("And", {signs_differ, w.add("Not", {is_zero(w, rest)})}), w.add("Add", {rest, b}),
                 rest);
}

// Nothing for a function that is not one of these.
std::optional<Wire> float_function(ScalarOp op, Writer& w, const Wires& operands) {
  const Wire& x = operands.front();
  const Wire& y = operands.back();
  const auto with = [&](const char* type, const Wire& a, double b) {
    return w.add(type, {a, w.number(b, a.dtype)});
  };
  // Even one number must stay an operand if the result has its axes from it.
  const auto setting = [&] {
    return w.input(0).rank() >= w.input(1).rank() ? scalar_constant(w.input(1)) : std::nullopt;
  };
  switch (op) {
    case ScalarOp::kMax:
      return setting() == 0 ? std::optional(w.add("Relu", {x})) : std::nullopt;
    case ScalarOp::kTrunc:
      return truncated(w, x);
    case ScalarOp::kRoundAway: {
      const Wire whole = truncated(w, x);
      return w.where(below_half(w, w.add("Sub", {x, whole})), whole,
                     w.add("Add", {whole, w.add("Sign", {x})}));
    }
    case ScalarOp::kExpm1: {  // Near 0, it is 2 sinh(x / 2) exp(x / 2).
      const Wire half = with("Mul", x, 0.5);
      const Wire near = with("Mul", w.add("Mul", {w.add("Sinh", {half}), w.add("Exp", {half})}), 2);
      return w.where(below_half(w, x), near, with("Sub", w.add("Exp", {x}), 1));
    }
    case ScalarOp::kLog1p: {  // Near 0, it is 2 atanh(x / (x + 2)).
      const Wire near = with("Mul", w.add("Atanh", {w.add("Div", {x, with("Add", x, 2)})}), 2);
      return w.where(below_half(w, x), near, w.add("Log", {with("Add", x, 1)}));
    }
    case ScalarOp::kGelu: {
      const Wire erf = w.add("Erf", {with("Div", x, std::numbers::sqrt2)});
      return with("Mul", w.add("Mul", {x, with("Add", erf, 1)}), 0.5);
    }
    case ScalarOp::kLeaky:
      if (const std::optional<double> slope = setting(); slope && x.dtype != DType::kFloat64)
        return w.add("LeakyRelu", {x}, {{"alpha", static_cast<float>(*slope)}});
      return w.where(is_negative(w, x), w.add("Mul", {x, y}), x);
    case ScalarOp::kRemainder:
      return float_remainder(w, x, y);
    case ScalarOp::kFloorDivide: {
      const Wire whole = w.add("Div", {w.add("Sub", {x, float_remainder(w, x, y)}), y});
      return w.where(is_zero(w, y), w.add("Div", {x, y}), w.add("Round", {whole}));
    }
    default:
      return std::nullopt;
  }
}

std::optional<Wire> integer_function(ScalarOp op, Writer& w, const Wires& operands) {
  w.refuse_for_tensorrt(op == ScalarOp::kPow, "powers of integers");
  if (op != ScalarOp::kDivide && op != ScalarOp::kFloorDivide && op != ScalarOp::kRemainder)
    return std::nullopt;
  const Wire& a = operands[0];
  const bool is_safe = scalar_constant(w.input(1)).value_or(0) != 0;
  const Wire b = is_safe ? operands[1] : w.checked(operands[1], is_zero(w, operands[1]), 1);
  if (op == ScalarOp::kDivide) return w.add("Div", {a, b});
  const Wire rest = w.add("Mod", {a, b});
  return op == ScalarOp::kRemainder ? rest : w.add("Div", {w.add("Sub", {a, rest}), b});
}

const char* logical_function(ScalarOp op) {
  if (op == ScalarOp::kNot) return "Not";
  if (op == ScalarOp::kAnd) return "And";
  if (op == ScalarOp::kOr) return "Or";
  return op == ScalarOp::kXor ? "Xor" : nullptr;
}

Wire apply(ScalarOp op, Writer& w, const Wires& operands) {
  if (op == ScalarOp::kSelect) return w.where(operands[0], operands[1], operands[2]);
  if (op == ScalarOp::kEqual) return w.compare("Equal", operands[0], operands[1]);
  if (op == ScalarOp::kLess) return w.compare("Less", operands[0], operands[1]);
  if (op == ScalarOp::kLessEqual) return w.compare("LessOrEqual", operands[0], operands[1]);
  if (const char* type = logical_function(op)) {
    if (operands[0].dtype == DType::kBool) return w.add(type, operands);
    w.refuse_for_tensorrt(true, "bitwise operators");
    return w.add(format("Bitwise{}", type), operands);
  }
  const auto special = is_float(operands[0].dtype) ? float_function : integer_function;
  if (const std::optional<Wire> result = special(op, w, operands)) return *result;
  if (same_function(op) == nullptr) unsupported("{} has no form in ONNX", op);
  return w.add(same_function(op), operands);
}

// ONNX's softmax lacks the clamp that keeps a logarithm of Paddle's finite.
Wire clamped_softmax(Writer& w, const Node& softmax, const Order& order) {
  const Wire x = w.read(softmax.inputs[0], softmax.inputs[0].dtype(), order);
  const int64_t axis = Placed{x, order}.axis_of(softmax.as<core::Softmax>()->axis);
  const Wire shifted = w.add("Sub", {x, w.add("ReduceMax", {x, w.integers({axis})})});
  const Wire clamped = w.add("Max", {shifted, w.number(core::Softmax::kLowestExponent, x.dtype)});
  return w.add("Softmax", {clamped}, {{"axis", axis}});
}

}  // namespace

void write(const core::Map& op, Writer& w) {
  const Order order = w.shared_order(w.inputs());
  const Value& last = w.inputs().back();
  if (op.op == ScalarOp::kCast)
    return w.define(w.cast(w.read(last, last.dtype(), order), w.result().dtype), order);
  if (op.op == ScalarOp::kLog && last.node().as<core::Softmax>() != nullptr)
    return w.define(w.add("Log", {clamped_softmax(w, last.node(), order)}), order);
  DType dtype = logical_function(op.op) != nullptr ? last.dtype() : arithmetic_type(last.dtype());
  if (dtype == DType::kFloat32 && keeps_half_range(op.op, w.inputs())) dtype = w.following_type(w.inputs());
  Wires operands;
  for (const Value& operand : w.inputs()) {
    const bool is_condition = op.op == ScalarOp::kSelect && operands.empty();
    operands.push_back(w.read(operand, is_condition ? DType::kBool : dtype, order));
  }
  w.define(apply(op.op, w, operands), order);
}

}  // namespace oarlock::onnx
