// Reductions, normalisations, scatters and recurrent layers.
#include <limits>

#include "backends/cuda/kernel_writer.h"
#include "backends/cuda/steps.h"
#include "graph/builder.h"

namespace oarlock::cuda {
namespace {

Code combiner(Combine combine, const Code& type) {
  constexpr std::array kNames{"Sum", "Sum", "Product", "Largest", "Least", "Latest"};
  return format("{}<{}>()", kNames[static_cast<size_t>(combine)], type);
}

Tensor scalar_of(double number, DType dtype) { return Tensor::of<double>({number}, {}).converted(dtype); }

// What combining no elements gives, in the working type.
Tensor neutral(Combine combine, DType dtype) {
  const bool largest = combine == Combine::kMax;
  if (!largest && combine != Combine::kMin) return scalar_of(combine == Combine::kProduct ? 1 : 0, dtype);
  if (dtype == DType::kBool) return scalar_of(largest ? 0 : 1, dtype);
  if (is_float(dtype)) return scalar_of(std::numeric_limits<double>::infinity() * (largest ? -1 : 1), dtype);
  return Tensor::of<int64_t>({largest ? INT64_MIN : INT64_MAX}, {});
}

// One kernel over the lines of a node's first input.
class LineKernel {
 public:
  LineKernel(PlanBuilder& builder, const Node& node, const std::vector<int>& axes)
      : writer(builder), input_(node.inputs[0]), type(KernelWriter::working_type(input_.dtype())) {
    const Dims strides = dense_strides(input_.shape());
    Dims kept = input_.shape(), along(kept.size(), 1);
    for (const int axis : axes) std::swap(kept[axis], along[axis]);
    lines_ = product(kept);
    extent_ = product(along);
    inner_ = axes.empty() ? 1 : strides[axes.back()];
    const Code first = writer.offset("line", kept, strides);
    in = writer.function([&] {
      const Code step = writer.offset("j", along, strides);
      return writer.element(input_, writer.define("const i64", format("{} + {}", first, step)));
    });
  }

  Code extent() { return writer.number(extent_); }
  Code element_of(SlotId slot) { return writer.pointer(slot) + " + line"; }
  Code line_of(SlotId slot) { return line_of(slot, extent_); }
  Code line_of(SlotId slot, Dim extent) {
    const Code elements = writer.pointer(slot);
    return format("Line<{}>({}, line, {})", writer.stored_type(slot), elements,
                  writer.numbers({extent, inner_}));
  }

  std::vector<Launch> call(const Code& function, std::initializer_list<Code> arguments,
                           Team team = Team::kByExtent) {
    writer.statement(format("{}({});", function, join(arguments, ", ")));
    return {std::move(writer).finish(lines_, team, extent_, inner_)};
  }

  KernelWriter writer;

 private:
  const Value& input_;
  Dim lines_, extent_, inner_;

 public:
  Code type, in;
};

std::vector<Launch> scatter_launches(PlanBuilder& builder, const Node& node, Combine combine, SlotId result) {
  // Enough threads to fill a GPU where rows are wide, and few enough that reading all indices in each is
  // cheap.
  constexpr int64_t kMostShares = 64;
  const Value &target = node.inputs[0], &indices = node.inputs[1];
  const Dim width = product(std::span(target.shape()).subspan(1));
  const Dim shares = max(1, min(target.dim(0), kMostShares));
  const Code type = KernelWriter::working_type(target.dtype());
  KernelWriter w(builder);
  const std::array arguments{w.pointer(result),
                             w.numbers({target.dim(0), width, shares}),
                             w.pointer(builder.in_memory(indices)),
                             w.number(indices.size()),
                             w.pointer(builder.in_memory(node.inputs[2], target.dtype())),
                             combiner(combine, type),
                             w.fault(FaultSite::kIndex, node)};
  w.statement(format("scatter<{}>(line, {});", type, join(arguments, ", ")));
  return {KernelWriter(builder).each_element(target, result), std::move(w).finish(width * shares)};
}

std::vector<Launch> recurrent_launches(PlanBuilder& builder, const Node& node, const core::Recurrent& op,
                                       const std::vector<SlotId>& results) {
  using core::Recurrent;
  std::vector<Launch> launches;
  const DType dtype = node.outputs[0].dtype;
  for (const int output : {Recurrent::kAllHidden, Recurrent::kAllCells})
    launches.push_back(
        KernelWriter(builder).each_element(zeros(node.outputs[output].shape, dtype), results[output]));
  launches.push_back(
      KernelWriter(builder).each_element(node.inputs[Recurrent::kHidden], results[Recurrent::kLastHidden]));
  launches.push_back(
      KernelWriter(builder).each_element(node.inputs[Recurrent::kCell], results[Recurrent::kLastCell]));

  const Value& weight = node.inputs[Recurrent::kWeight];
  const Dim sequences = node.inputs[Recurrent::kStarts].size(), width = weight.dim(0),
            columns = weight.dim(1);
  const Cell& cell = op.cell;
  KernelWriter w(builder);
  std::vector<Code> fields{
      format("{{{}}}", w.numbers({cell.kind, cell.gate, cell.candidate, cell.cell, cell.update_keeps_old,
                                  cell.reverse})),
      w.numbers({node.inputs[Recurrent::kProjected].dim(0), width, columns, op.row_step})};
  for (const int input : {Recurrent::kProjected, Recurrent::kStarts, Recurrent::kLengths, Recurrent::kWeight,
                          Recurrent::kExtra})
    fields.push_back(w.pointer(builder.in_memory(node.inputs[input], node.inputs[input].dtype())));
  for (const SlotId result : results) fields.push_back(w.pointer(result));
  fields.push_back(w.pointer(builder.new_slot(dtype, sequences * (columns + width))));
  w.statement(format("Recurrence<{}>{{{}}}.run(line, {});", KernelWriter::working_type(dtype),
                     join(fields, ", "), w.fault(FaultSite::kSequence, node)));
  launches.push_back(std::move(w).finish(sequences, Team::kThreadEach, columns));
  return launches;
}

}  // namespace

std::vector<Launch> line_launches(PlanBuilder& builder, const Node& node,
                                  const std::vector<SlotId>& results) {
  const SlotId result = results[0];
  const DType dtype = node.inputs[0].dtype();
  if (const auto* op = node.as<core::Reduce>()) {
    LineKernel k(builder, node, op->axes);
    return k.call(format("reduce<{}, {}>", k.type, op->combine == Combine::kMean ? "true" : "false"),
                  {k.element_of(result), k.extent(), k.writer.number(neutral(op->combine, dtype)),
                   combiner(op->combine, k.type), k.in});
  }
  if (const auto* op = node.as<core::ArgReduce>()) {
    LineKernel k(builder, node, {op->axis});
    return k.call(format("arg_reduce<{}>", k.type),
                  {k.element_of(result), k.extent(), k.writer.number(op->largest), k.in});
  }
  if (const auto* op = node.as<core::TopK>()) {
    LineKernel k(builder, node, {op->axis});
    const Dim places = node.outputs[0].shape[op->axis];
    return k.call(format("top_k<{}>", k.type), {k.line_of(result, places), k.line_of(results[1], places),
                                                k.extent(), k.writer.number(op->largest), k.in});
  }
  if (const auto* op = node.as<core::Scan>()) {
    LineKernel k(builder, node, {op->axis});
    const Code total = is_float(dtype) ? "double" : "i64";  // One thread adds a whole line.
    return k.call(format("scan<{}>", total), {k.line_of(result), combiner(op->combine, total), k.in},
                  Team::kOne);
  }
  if (const auto* op = node.as<core::Softmax>()) {
    LineKernel k(builder, node, {op->axis});
    return k.call("softmax", {k.line_of(result),
                              k.writer.number(scalar_of(core::Softmax::kLowestExponent, dtype)), k.in});
  }
  if (const auto* op = node.as<core::Norm>()) {
    LineKernel k(builder, node, {node.inputs[0].rank() - 1});
    const auto row = [&](const Value& value) {
      return k.writer.function([&] { return k.writer.element(value, "j"); });
    };
    return k.call("normalize", {k.line_of(result), k.writer.number(scalar_of(op->epsilon, dtype)), k.in,
                                row(node.inputs[1]), row(node.inputs[2])});
  }
  if (const auto* op = node.as<core::Scatter>()) return scatter_launches(builder, node, op->combine, result);
  return recurrent_launches(builder, node, std::get<core::Recurrent>(node.op), results);
}

}  // namespace oarlock::cuda
