// Matrix products in float64.
#include "backends/cpu/steps/steps.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

class DoubleProductStep final : public Step {
 public:
  DoubleProductStep(const Kernels& table, Node& node)
      : Step(table, "matmul", node.inputs, outputs_of(node)),
        transpose_b_(node.as<core::MatMul>()->transpose_b) {}

  std::optional<Job> bind(const Binding& binding) const override {
    const Shape& output = binding.outputs[0];
    const int64_t depth = binding.inputs[0].back();
    if (depth == 0) return fallback_job(outputs[0].node(), binding);
    const Shape batches(output.begin(), output.end() - 2);
    const int64_t rows = output[batches.size()];
    const int64_t columns = output.back();
    const Shape a_strides = broadcast_strides(binding.inputs[0], output.size());
    const Shape b_strides = broadcast_strides(binding.inputs[1], output.size());
    const int64_t panels = ceil_div(columns, kDoublePanel);
    const int64_t units = element_count(batches) * panels;
    const double flops = 2. * static_cast<double>(element_count(output)) * static_cast<double>(depth);
    const int64_t tasks = task_count(2 * flops, units, binding.threads);
    const auto run = [=, this](const Operands& operands, int64_t task, float* scratch) {
      auto* panel = reinterpret_cast<double*>(scratch);
      for (auto [unit, end] = share(units, task, tasks); unit < end; ++unit) {
        const int64_t batch = unit / panels;
        const int64_t column = unit % panels * kDoublePanel;
        const int64_t count = std::min(kDoublePanel, columns - column);
        const double* a = operands.input<double>(0) + strided_offset(batch, batches, a_strides.data());
        const double* b = operands.input<double>(1) + strided_offset(batch, batches, b_strides.data());
        if (transpose_b_) {
          kernels.transpose_doubles(b + column * depth, depth, count, depth, panel, kDoublePanel);
        } else {
          kernels.copy_plane({b + column, columns, 1, panel, kDoublePanel, depth, count, sizeof(double)});
        }
        kernels.multiply_doubles(a, rows, depth, panel, count,
                                 operands.output<double>() + batch * rows * columns + column, columns);
      }
    };
    return Job{tasks, 2 * depth * kDoublePanel, flops, run};
  }

 private:
  bool transpose_b_;
};

}  // namespace

StepPtr double_product_step(const Kernels& kernels, Node& node) {
  if (node.as<core::MatMul>() == nullptr || node.outputs[0].dtype != DType::kFloat64) return nullptr;
  return std::make_unique<DoubleProductStep>(kernels, node);
}

}  // namespace oarlock::cpu
