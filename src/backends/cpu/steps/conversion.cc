// Quantising and dequantising that no product has taken into its epilogue: an epilogue alone.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

class ConversionStep final : public FusedStep {
 public:
  ConversionStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : FusedStep(table, name_of(node), node, std::move(fused)) {}

  std::optional<Job> bind(const Binding& binding) const override {
    const int64_t size = element_count(binding.outputs[0]);
    const int64_t tasks = task_count(kFlopsPerMove * static_cast<double>(size), size, binding.threads);
    return Job{tasks, 0, 0, [=, this](const Operands& operands, int64_t task, float*) {
                 const Interval part = share(size, task, tasks);
                 run(places(operands, part.begin, part.begin), part.size());
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& /*binding*/) const override {
    return RowJob{
        .needs = [](size_t, Interval rows) { return rows; },
        .run = [this](const Band& band) { run(places(band, band.rows.begin), band.output.row_size); }};
  }

 private:
  void run(const Places& at, int64_t count) const {
    kernels.finish_elements(at.input, reads_bytes(), count, epilogue_, at.residual, at.output);
  }
};

}  // namespace

StepPtr conversion_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<ConversionStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
