// Reading and writing the parts of a tensor that indices or ranges choose.
#include <cstring>

#include "backends/cpu/steps/elements.h"
#include "backends/cpu/steps/view_copy.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

class GatherStep final : public Step {
 public:
  GatherStep(const Kernels& table, Node& node)
      : Step(table, "gather", node.inputs, outputs_of(node)), axis_(node.as<core::Gather>()->axis) {
    checks_data = true;
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const AxisSplit split = split_at_axis(binding.inputs[0], axis_);
    const int64_t count = element_count(binding.inputs[1]);
    const int64_t size = split.inner * size_of(outputs[0].dtype());
    const int64_t pieces = split.outer * count;
    const int64_t tasks =
        task_count(kFlopsPerMove * static_cast<double>(pieces * (split.inner + 2)), pieces, binding.threads);
    const auto indices = [count](const Operands& operands) {
      return std::span(operands.input<int64_t>(1), count);
    };
    return Job{
        .tasks = pieces * size == 0 ? 0 : tasks,
        .run =
            [=](const Operands& operands, int64_t task, float*) {
              const Interval part = share(pieces, task, tasks);
              for (int64_t piece = part.begin, run = 0; piece < part.end; piece += run) {
                run = std::min(part.end - piece, count - piece % count);
                take_pieces(operands.inputs[0] + piece / count * split.extent * size,
                            indices(operands).subspan(piece % count, run), size,
                            operands.outputs[0] + piece * size);
              }
            },
        .prepare =
            [=](const Operands& operands) { reference::check_indices(indices(operands), split.extent); }};
  }

 private:
  int axis_;
};

// Gives its first input with some elements changed. That input is often a constant that fills the output.
class ChangingStep : public Step {
 protected:
  ChangingStep(const Kernels& table, Node& node)
      : Step(table, name_of(node), node.inputs, outputs_of(node)),
        original_(node.inputs[0], is_cheap_view(node.inputs[0])),
        element_size_(size_of(outputs[0].dtype())) {
    inputs[0] = original_.source;
    settings = original_.starts();
    works_in_place = original_.source.is(original_.value);
  }

  // A function that copies the original to the output, unless it lies there.
  auto bind_copy(const Binding& binding) const {
    const ViewLayout layout = original_.layout(binding.inputs[0], binding.extents);
    return [copy = ViewCopy(kernels, binding.outputs[0], layout.strides, element_size_),
            offset = layout.offset * element_size_](const Operands& operands) {
      if (operands.inputs[0] != operands.outputs[0])
        copy.run(operands.inputs[0] + offset, operands.outputs[0], {0, copy.units()});
    };
  }

  ViewedValue original_;
  int64_t element_size_;
};

class UpdateStep final : public ChangingStep {
 public:
  UpdateStep(const Kernels& table, Node& node)
      : ChangingStep(table, node),
        region_(*node.as<core::Update>()),
        updates_(node.inputs[1], is_cheap_view(node.inputs[1])) {
    inputs[1] = updates_.source;
    std::ranges::copy(updates_.starts(), std::back_inserter(settings));
    std::ranges::copy(updates_.value.shape(), std::back_inserter(settings));
  }

  // The region's starts are read in the run, since in a loop they change on every turn.
  std::optional<Job> bind(const Binding& binding) const override {
    const ViewLayout from = updates_.layout(binding.inputs[1], binding.extents);
    const Shape strides = contiguous_strides(binding.outputs[0]);
    const StridedCopy write(binding.extents(updates_.value.shape()), from.strides,
                            layout_of(region_, binding.outputs[0], binding.extents).strides, element_size_);
    return Job{.run = [this, strides, write, offset = from.offset, copy = bind_copy(binding),
                       &extents = binding.extents](const Operands& operands, int64_t, float*) {
      copy(operands);
      if (write.rows() == 0) return;
      int64_t start = 0;
      for (size_t axis = 0; axis < strides.size(); ++axis)
        start += extents(region_.starts[axis]) * strides[axis];
      write.run(operands.inputs[1] + offset * element_size_, operands.outputs[0] + start * element_size_);
    }};
  }

 private:
  const core::Update& region_;
  ViewedValue updates_;
};

class ScatterStep final : public ChangingStep {
 public:
  ScatterStep(const Kernels& table, Node& node)
      : ChangingStep(table, node),
        combine_(node.as<core::Scatter>()->combine),
        combiner_(table, combine_, outputs[0].dtype()) {
    checks_data = true;
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const AxisSplit split = split_at_axis(binding.outputs[0], 0);
    const auto indices = [count = binding.inputs[1][0]](const Operands& operands) {
      return std::span(operands.input<int64_t>(1), count);
    };
    return Job{
        .run =
            [=, this, copy = bind_copy(binding)](const Operands& operands, int64_t, float*) {
              copy(operands);
              write(indices(operands), split.inner, operands);
            },
        .prepare =
            [=](const Operands& operands) { reference::check_indices(indices(operands), split.extent); }};
  }

 private:
  void write(std::span<const int64_t> indices, int64_t width, const Operands& operands) const {
    if (width == 1) {
      return visit_combination(combine_, outputs[0].dtype(), [&]<class T>(T, const auto& combined) {
        const T* next = operands.input<T>(2);
        T* out = operands.output<T>();
        for (const int64_t index : indices) out[index] = combined(out[index], *next++);
      });
    }
    const int64_t size = width * element_size_;
    for (int64_t i = 0; size > 0 && i < std::ssize(indices); ++i) {
      std::byte* row = operands.outputs[0] + indices[i] * size;
      if (combine_ == Combine::kReplace) {
        std::memcpy(row, operands.inputs[2] + i * size, size);
      } else {
        combiner_(row, operands.inputs[2] + i * size, row, width);
      }
    }
  }

  Combine combine_;
  Combiner combiner_;
};

}  // namespace

StepPtr indexing_step(const Kernels& kernels, Node& node) {
  if (node.as<core::Gather>() != nullptr) return std::make_unique<GatherStep>(kernels, node);
  if (node.as<core::Update>() != nullptr) return std::make_unique<UpdateStep>(kernels, node);
  if (node.as<core::Scatter>() != nullptr && is_common_number(node.outputs[0].dtype))
    return std::make_unique<ScatterStep>(kernels, node);
  return nullptr;
}

}  // namespace oarlock::cpu
