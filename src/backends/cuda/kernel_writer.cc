#include "backends/cuda/kernel_writer.h"

#include <bit>

#include "backends/cuda/fusion.h"

namespace oarlock::cuda {
namespace {

// A kernel's parameters may take 32,764 bytes.
constexpr size_t kMostArguments = 4095;

const char* function_of(ScalarOp op) {
#define OARLOCK_NAME(name, operands, types) #name,
  constexpr std::array kNames{OARLOCK_SCALAR_OPS(OARLOCK_NAME)};
#undef OARLOCK_NAME
  return kNames[static_cast<size_t>(op)];
}

Code converted(const Code& x, DType from, DType to) {
  if (to == DType::kFloat16) return format("from_half(to_half((float){}))", x);
  if (is_integer(to) && is_float(from)) return format("to_int{}({})", to == DType::kInt64 ? 64 : 32, x);
  return x;
}

Dim extent_after(const Value& value, int axis) { return product(std::span(value.shape()).subspan(axis + 1)); }

}  // namespace

Code KernelWriter::held_type(DType dtype) {
  constexpr std::array kNames{"bool", "unsigned char", "signed char", "short", "int", "i64"};
  return is_float(dtype) ? working_type(dtype) : kNames.at(static_cast<size_t>(dtype));
}

Code KernelWriter::working_type(DType dtype) {
  return dtype == DType::kFloat64 ? "double" : is_float(dtype) ? "float" : "i64";
}

Code KernelWriter::stored_type(SlotId slot) const {
  const DType dtype = builder_.dtype(slot);
  return dtype == DType::kBool ? "Bool" : dtype == DType::kFloat16 ? "Half" : held_type(dtype);
}

Code KernelWriter::argument(Argument argument, std::string_view member) {
  arguments_.push_back(argument);
  return format("a.w[{}].{}", arguments_.size() - 1, member);
}

Code KernelWriter::number(Dim dim) { return argument({dim}, "i"); }

Code KernelWriter::numbers(const Dims& dims) {
  std::vector<Code> each;
  for (const Dim dim : dims) each.push_back(number(dim));
  return join(each, ", ");
}

Code KernelWriter::number(const Tensor& scalar) {
  if (scalar.dtype() == DType::kFloat64)
    return argument({std::bit_cast<int64_t>(scalar.item<double>())}, "d");
  if (is_float(scalar.dtype())) return argument({std::bit_cast<uint32_t>(scalar.item<float>())}, "f");
  return number(scalar.item<int64_t>());
}

Code KernelWriter::pointer(SlotId slot, Dim offset) {
  return format("({}*){}", stored_type(slot), argument({offset * size_of(builder_.dtype(slot)), slot}, "p"));
}

Code KernelWriter::fault(FaultSite::Kind kind, const Node& node) {
  const Code words = pointer(kFaultSlot);
  return format("Fault{{{}, {}}}", words, number(builder_.add_fault_site(kind, node)));
}

Code KernelWriter::define(std::string_view type, const Code& expression) {
  Code name = new_name();
  statement(format("{} {} = {};", type, name, expression));
  return name;
}

void KernelWriter::in_scope(const std::function<void()>& write) {
  const size_t elements = elements_.size(), offsets = offsets_.size();
  write();
  elements_.resize(elements);
  offsets_.resize(offsets);
}

Code KernelWriter::function(const std::function<Code()>& write) {
  Code name = new_name();
  statement(format("const auto {} = [&](i64 j) {{", name));
  in_scope([&] { statement(format("return {}; }};", write())); });
  return name;
}

Launch KernelWriter::finish(Dim lines, Team team, Dim extent, Dim inner) && {
  const Code opening = format("  const i64 line = this_line();\n  if (line >= {}) return;\n", number(lines));
  if (arguments_.size() > kMostArguments) unsupported("a kernel would need {} arguments", arguments_.size());
  const size_t kernel = builder_.add_kernel({arguments_.size(), opening + body_});
  return {kernel, std::move(arguments_), lines, team, extent, inner};
}

Launch KernelWriter::each_element(const Value& value, SlotId target) && {
  const Code result = element(value, "line");
  statement(format("store({} + line, {});", pointer(target), result));
  return std::move(*this).finish(value.size());
}

SlotId KernelWriter::memory(const Value& value) {
  const auto substitute = substitutes_.find({&value.node(), value.index()});
  return substitute != substitutes_.end() ? substitute->second : builder_.in_memory(value);
}

Code KernelWriter::offset(const Code& position, const Dims& shape, const Dims& strides, Dim start) {
  // From the last axis to the first, with neighbours merged where the strides run on evenly.
  Dims extents, steps;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis].is(1)) continue;
    if (!steps.empty() && same(strides[axis], steps.back() * extents.back())) {
      extents.back() = extents.back() * shape[axis];
    } else {
      extents.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  if (start.is(0) && steps.size() == 1 && steps[0].is(1)) return position;
  if (start.is(0) && std::ranges::all_of(steps, [](Dim step) { return step.is(0); })) return "0";

  Dims settings = extents;
  settings.insert(settings.end(), steps.begin(), steps.end());
  settings.push_back(start);
  for (const KnownOffset& known : offsets_) {
    if (known.position == position && same(known.settings, settings)) return known.name;
  }
  const Code rest = define("i64", position);
  Code name = define("i64", start.is(0) ? "0" : number(start));
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    const Code place = axis + 1 == steps.size() ? rest : format("peel({}, {})", rest, number(extents[axis]));
    if (!steps[axis].is(0)) {
      statement(format("{} += {} * {};", name, place, number(steps[axis])));
    } else if (place != rest) {
      statement(place + ";");
    }
  }
  offsets_.push_back({position, std::move(settings), name});
  return name;
}

Code KernelWriter::element(const Value& value, const Code& position) {
  for (const KnownElement& known : elements_) {
    if (known.node == &value.node() && known.index == value.index() && known.position == position)
      return known.name;
  }
  Code name = define("const " + held_type(value.dtype()), compute(value, position));
  elements_.push_back({&value.node(), value.index(), position, name});
  return name;
}

Code KernelWriter::compute(const Value& value, const Code& position) {
  const Node& node = value.node();
  if (const auto* op = node.as<core::Constant>(); op != nullptr && value.size().is(1))
    return number(op->weight->tensor());
  if (const auto* op = node.as<core::FromDims>(); op != nullptr && value.size().is(1))
    return number(op->values[0]);
  if (substitutes_.contains({&node, value.index()}) || builder_.find(value) != kNoSlot)
    return format("load({} + {})", pointer(memory(value)), position);
  if (only_reshapes(node)) return element(node.inputs[0], position);
  if (is_iota(node)) return position;
  if (const auto* op = node.as<core::Strided>()) {
    const ViewPlace place = place_of(*op, node.inputs[0].shape());
    return element(node.inputs[0], offset(position, value.shape(), place.strides, place.offset));
  }
  if (const auto* op = node.as<core::Map>()) return map(value, op->op, position);
  if (const auto* op = node.as<core::Concat>()) return concat(value, op->axis, position);
  if (const auto* op = node.as<core::Update>()) return update(value, *op, position);
  if (const auto* op = node.as<core::Gather>()) return gather(value, op->axis, position);
  if (const auto* op = node.as<core::MatMul>()) return matrix_product(value, op->transpose_b, position);
  if (const auto* op = node.as<core::Pool>()) return pool(value, *op, position);
  if (const auto* op = node.as<core::Resize>()) return resize(value, *op, position);
  require(node.as<core::Conv>() != nullptr || node.as<core::ConvTranspose>() != nullptr,
          "the plan for the GPU has no memory for {}", name_of(node));
  return convolution(value, position);
}

Code KernelWriter::map(const Value& value, ScalarOp op, const Code& position) {
  const Node& node = value.node();
  std::vector<Code> operands;
  for (const Value& input : node.inputs) {
    Dims strides = input.rank() == 0 ? Dims(value.rank()) : dense_strides(input.shape());
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input.dim(axis).is(1)) strides[axis] = 0;
    }
    const bool is_whole = same(input.shape(), value.shape());
    operands.push_back(element(input, is_whole ? position : offset(position, value.shape(), strides)));
  }
  const DType dtype = node.inputs.back().dtype();
  if (op == ScalarOp::kCast) return converted(operands[0], dtype, value.dtype());
  if (op == ScalarOp::kSelect) return format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (op == ScalarOp::kNot && dtype == DType::kBool) return "!" + operands[0];
  for (Code& operand : operands) operand = format("({}){}", working_type(dtype), operand);
  if (divides_integers(node))
    operands[1] = format("{}.divisor({})", fault(FaultSite::kDivision, node), operands[1]);
  return format("{}({})", function_of(op), join(operands, ", "));
}

Code KernelWriter::concat(const Value& value, int axis, const Code& position) {
  const Dim inner = extent_after(value, axis);
  Code result = define(held_type(value.dtype()), "0");
  const Code outer = define("i64", position);
  const Code place = define("i64", format("peel({}, {})", outer, number(value.dim(axis) * inner)));
  for (const Value& part : value.node().inputs) {
    const Code length = define("const i64", number(part.dim(axis) * inner));
    statement(format("if ({0} >= 0 && {0} < {1}) {{", place, length));
    in_scope([&] {
      const Code within = define("const i64", format("{} * {} + {}", outer, length, place));
      statement(format("{} = {}; }}", result, element(part, within)));
    });
    statement(format("{} -= {};", place, length));
  }
  return result;
}

Code KernelWriter::update(const Value& value, const core::Update& op, const Code& position) {
  const Value &whole = value.node().inputs[0], &part = value.node().inputs[1];
  Code result = define(held_type(value.dtype()), "0");
  const Code region = define("Region", format("Region({})", position));
  Dim covered = 1;  // Neighbouring axes that the part fills count as one.
  const auto take_covered = [&] {
    if (!covered.is(1))
      statement(format("{0}.take({1}, 0, {1}, 1);", region, number(std::exchange(covered, 1))));
  };
  for (int axis = value.rank(); axis-- > 0;) {
    if (op.steps[axis] == 1 && same(part.dim(axis), value.dim(axis))) {
      covered = covered * value.dim(axis);
      continue;
    }
    take_covered();
    const Code settings = numbers({value.dim(axis), op.starts[axis], part.dim(axis)});
    statement(
        format("{}.take({}, {});", region, settings, op.steps[axis] == 1 ? "1" : number(op.steps[axis])));
  }
  take_covered();
  statement(format("if ({}.inside) {{", region));
  in_scope([&] { statement(format("{} = {}; }} else {{", result, element(part, region + ".position"))); });
  in_scope([&] { statement(format("{} = {}; }}", result, element(whole, position))); });
  return result;
}

Code KernelWriter::gather(const Value& value, int axis, const Code& position) {
  const Value &table = value.node().inputs[0], &indices = value.node().inputs[1];
  Code result = define(held_type(value.dtype()), "0");
  const Code outer = define("i64", position);
  const Code inner = define("const i64", number(extent_after(table, axis)));
  const Code extent = define("const i64", number(table.dim(axis)));
  const Code within = define("const i64", format("peel({}, {})", outer, inner));
  const Code index =
      element(indices, define("const i64", format("peel({}, {})", outer, number(indices.size()))));
  statement(format("if ({}.admits({}, {})) {{", fault(FaultSite::kIndex, value.node()), index, extent));
  in_scope([&] {
    const Code source =
        define("const i64", format("({} * {} + {}) * {} + {}", outer, extent, index, inner, within));
    statement(format("{} = {}; }}", result, element(table, source)));
  });
  return result;
}

Code KernelWriter::matrix_product(const Value& value, bool transpose_b, const Code& position) {
  const Value &a = value.node().inputs[0], &b = value.node().inputs[1];
  const Dim depth = a.dim(-1), columns = value.dim(-1);
  const Code batch = define("i64", position);
  const Code column = define("const i64", format("peel({}, {})", batch, number(columns)));
  const Code row = define("const i64", format("peel({}, {})", batch, number(value.dim(-2))));
  const auto line_of = [&](const Value& operand, const Code& line, Dim stride) {
    const Code first = pointer(memory(operand));
    const Code matrix = number(batch_stride(operand));
    return define("const auto", format("{} + {} * {} + {} * {}", first, batch, matrix, line, number(stride)));
  };
  const Code left = line_of(a, row, depth);
  const Code right = line_of(b, column, transpose_b ? depth : 1);
  return format("dot({}, {}, {}, ({})0)", left, right, numbers({transpose_b ? 1 : columns, depth}),
                working_type(value.dtype()));
}

}  // namespace oarlock::cuda
