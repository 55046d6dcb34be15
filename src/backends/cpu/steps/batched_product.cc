// Products of two computed tensors, as in attention. Both are read in place through their transposes and
// slices.
#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/steps/steps.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

class BatchedProductStep final : public Step {
 public:
  BatchedProductStep(const Kernels& table, Node& node)
      : Step(table, "matmul", {}, outputs_of(node)),
        transpose_b_(node.as<core::MatMul>()->transpose_b),
        a_(node.inputs[0], is_contiguous_along(node.inputs[0], -1)),
        b_(node.inputs[1], true) {
    inputs = {a_.source, b_.source};
    settings = a_.starts();
    std::ranges::copy(b_.starts(), std::back_inserter(settings));
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const Shape& output = binding.outputs[0];
    const Shape batches(output.begin(), output.end() - 2);
    const int64_t rows = output[batches.size()];
    const int64_t columns = output.back();
    const int64_t depth = binding.extents(a_.value.dim(-1));
    const int64_t size = element_count(output);
    if (depth == 0) return zeros_job(size);

    const ViewLayout a = a_.layout(binding.inputs[0], binding.extents);
    ViewLayout b = b_.layout(binding.inputs[1], binding.extents);
    b.strides.insert(b.strides.begin(), output.size() - b.strides.size(), 0);
    if (transpose_b_) std::swap(b.strides[batches.size()], b.strides.back());
    const MatrixLayout layout{columns, b.strides.back(), depth, b.strides[batches.size()]};
    const Panels panels(kernels.product, kernels.lanes, depth, columns);
    // With few rows, packing would cost as much as the product.
    const bool dots = layout.run_stride == 1 && (columns == 1 || rows == 1);
    const bool weighs = !dots && rows == 1 && layout.column_stride == 1;

    const double flops = 2. * static_cast<double>(size) * static_cast<double>(depth);
    const int64_t all_rows = size / columns;
    const int64_t tasks =
        task_count(dots || weighs ? flops * 4 : flops, ceil_div(all_rows, 16), binding.threads);
    return Job{tasks, dots || weighs ? 0 : panels.size(), flops,
               [=, this](const Operands& operands, int64_t task, float* packed) {
                 const Interval part = share(all_rows, task, tasks);
                 const int64_t a_stride = a.strides[batches.size()];
                 const float* last_packed = nullptr;
                 for (int64_t row = part.begin; row < part.end;) {
                   const int64_t count = std::min(part.end - row, rows - row % rows);
                   const float* left = operands.input(0) + a.offset +
                                       strided_offset(row / rows, batches, a.strides.data()) +
                                       row % rows * a_stride;
                   const float* right =
                       operands.input(1) + b.offset + strided_offset(row / rows, batches, b.strides.data());
                   float* result = operands.output() + row * columns;
                   if (dots && columns == 1) {
                     kernels.dot_rows(left, a_stride, count, right, depth, result);
                   } else if (dots) {
                     kernels.dot_rows(right, layout.column_stride, columns, left, depth, result);
                   } else if (weighs) {
                     kernels.weigh_rows(right, layout.run_stride, depth, columns, left, result);
                   } else {
                     if (std::exchange(last_packed, right) != right)
                       pack(kernels, right, layout, panels, packed);
                     PanelProduct product = matrix_product(left, a_stride, count, depth, result, columns);
                     product.panel = packed;
                     multiply(product, panels);
                   }
                   row += count;
                 }
               }};
  }

 private:
  bool transpose_b_;
  ViewedValue a_, b_;
};

}  // namespace

StepPtr batched_product_step(const Kernels& kernels, Node& node) {
  if (node.as<core::MatMul>() == nullptr || node.outputs[0].dtype != DType::kFloat32) return nullptr;
  return std::make_unique<BatchedProductStep>(kernels, node);
}

}  // namespace oarlock::cpu
