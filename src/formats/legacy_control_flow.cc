#include "formats/legacy_control_flow.h"

namespace oarlock {
namespace {

using Integers = std::vector<int64_t>;

void emit(const BlockEnd& end, VariableId result, std::string type, std::vector<Slot> inputs,
          Attributes attributes = {}) {
  end.draft.append(end.block, {.type = std::move(type),
                               .inputs = std::move(inputs),
                               .outputs = {{"Out", {result}}},
                               .attributes = std::move(attributes)});
}

VariableId declare(const BlockEnd& end, Variable variable) {
  variable.name = format("@{}.{}", variable.name, end.draft.depths.size());
  return end.draft.declare(std::move(variable), end.depth);
}

VariableId declare_number(const BlockEnd& end, std::string role, DType dtype) {
  return declare(end, {.name = std::move(role), .dtype = dtype, .shape = Shape{1}});
}

VariableId declare_like(const BlockEnd& end, std::string role, VariableId model) {
  Variable variable = end.draft.program.variables[model];
  variable.name = std::move(role);
  return declare(end, std::move(variable));
}

VariableId append_constant(const BlockEnd& end, std::string role, DType dtype, double value) {
  const VariableId constant = declare_number(end, std::move(role), dtype);
  emit(end, constant, "fill_constant", {},
       {{"shape", Integers{1}}, {"dtype", Integers{paddle_number(dtype)}}, {"value", std::vector{value}}});
  return constant;
}

VariableId append_row_count(const BlockEnd& end, VariableId tensor) {
  const VariableId shape = declare(end, {.name = "shape", .dtype = DType::kInt32, .shape = Shape{-1}});
  const VariableId rows = declare_number(end, "rows", DType::kInt32);
  const VariableId count = declare_number(end, "steps", DType::kInt64);
  emit(end, shape, "shape", {{"Input", {tensor}}});
  emit(end, rows, "slice", {{"Input", {shape}}},
       {{"axes", Integers{0}}, {"starts", Integers{0}}, {"ends", Integers{1}}});
  emit(end, count, "cast", {{"X", {rows}}},
       {{"in_dtype", Integers{paddle_number(DType::kInt32)}},
        {"out_dtype", Integers{paddle_number(DType::kInt64)}}});
  return count;
}

void reverse_rows(const BlockEnd& end, VariableId result, VariableId tensor) {
  emit(end, result, "flip", {{"X", {tensor}}}, {{"axis", Integers{0}}});
}

// A gather, since the shape of a slice would depend on the value of `index`.
void take_row(const BlockEnd& end, VariableId result, VariableId tensor, VariableId index) {
  const VariableId row = declare(end, {.name = "row"});
  emit(end, row, "gather", {{"X", {tensor}}, {"Index", {index}}});
  emit(end, result, "squeeze2", {{"X", {row}}}, {{"axes", Integers{0}}});
}

}  // namespace

void append_if(const BlockEnd& end, VariableId condition, Block body) {
  Operation operation{.type = "if", .inputs = {{"", {condition}}}, .outputs = {Slot{}}};
  operation.blocks.push_back(std::move(body));
  operation.blocks.emplace_back();
  end.draft.append(end.block, std::move(operation));
}

void append_while(const BlockEnd& end, VariableId condition, Block body) {
  Operation operation{.type = "while", .inputs = {{"", {condition}}, Slot{}}, .outputs = {Slot{}}};
  body.yields = {condition};
  operation.blocks.push_back(std::move(body));
  end.draft.append(end.block, std::move(operation));
}

VariableId append_all_have_elements(const BlockEnd& end, const std::vector<VariableId>& tensors) {
  const VariableId condition = append_constant(end, "all_filled", DType::kBool, 1);
  for (const VariableId tensor : tensors) {
    const VariableId empty = declare_number(end, "empty", DType::kBool);
    const VariableId filled = declare_number(end, "filled", DType::kBool);
    emit(end, empty, "is_empty", {{"X", {tensor}}});
    emit(end, filled, "logical_not", {{"X", {empty}}});
    emit(end, condition, "logical_and", {{"X", {condition}}, {"Y", {filled}}});
  }
  return condition;
}

void append_recurrence(const BlockEnd& end, Recurrence recurrence) {
  require(!recurrence.inputs.empty(), "there is no input to step along");
  Block body;
  const BlockEnd inside{end.draft, body, end.depth + 1};

  const VariableId count = append_row_count(end, recurrence.inputs[0].whole);
  const VariableId step = append_constant(end, "step", DType::kInt64, 0);
  const VariableId more = declare_number(end, "more", DType::kBool);
  emit(end, more, "less_than", {{"X", {step}}, {"Y", {count}}});

  for (const Recurrence::Sequence& input : recurrence.inputs) {
    VariableId rows = input.whole;
    if (recurrence.reverse) {
      rows = declare_like(end, "reversed", input.whole);
      reverse_rows(end, rows, input.whole);
    }
    take_row(inside, input.step, rows, step);
  }
  std::vector<VariableId> carried;
  for (const Recurrence::State& state : recurrence.states) {
    carried.push_back(declare_like(end, "state", state.initial));
    end.draft.bind(end.block, carried.back(), state.initial);
    end.draft.bind(body, state.previous, carried.back());
  }

  std::ranges::move(recurrence.body.operations, std::back_inserter(body.operations));

  for (size_t i = 0; i < carried.size(); ++i) end.draft.bind(body, carried[i], recurrence.states[i].next);
  std::vector<VariableId> arrays;
  for (const Recurrence::Sequence& output : recurrence.outputs) {
    const VariableId array = arrays.emplace_back(declare_like(end, "results", output.step));
    end.draft.program.variables[array].is_array = true;
    emit(inside, array, "write_to_array", {{"X", {output.step}}, {"I", {step}}, {"Array", {array}}});
  }
  emit(inside, step, "increment", {{"X", {step}}}, {{"step", std::vector{1.0}}});
  emit(inside, more, "less_than", {{"X", {step}}, {"Y", {count}}});
  append_while(end, more, std::move(body));

  for (size_t i = 0; i < arrays.size(); ++i) {
    const VariableId whole = recurrence.outputs[i].whole;
    emit(end, whole, "tensor_array_to_tensor", {{"X", {arrays[i]}}},
         {{"axis", Integers{0}}, {"use_stack", Integers{1}}});
    if (recurrence.reverse) reverse_rows(end, whole, whole);
  }
}

}  // namespace oarlock
