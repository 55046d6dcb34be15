// Copies: views that must be made real, and concatenation.
#include "backends/cpu/steps/elements.h"
#include "backends/cpu/steps/view_copy.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

class ViewStep final : public Step {
 public:
  ViewStep(const Kernels& table, Node& node)
      : Step(table, "copy", node.inputs, outputs_of(node)), view_(*node.as<core::Strided>()) {
    settings = view_.starts;
    // A computed picture on its way to channels first may end a chain.
    gives_whole_output =
        transpose_order(node) == Shape{0, 3, 1, 2} && inputs[0].node().as<core::Input>() == nullptr;
    takes_whole_input = !gives_whole_output;
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const ViewLayout layout = layout_of(view_, binding.inputs[0], binding.extents);
    const int64_t size = size_of(outputs[0].dtype());
    const ViewCopy copy(kernels, binding.outputs[0], layout.strides, size);
    const int64_t units = copy.units();
    const int64_t tasks = task_count(kFlopsPerMove * static_cast<double>(element_count(binding.outputs[0])),
                                     units, binding.threads);
    return Job{tasks, 0, 0,
               [=, offset = layout.offset * size](const Operands& operands, int64_t task, float*) {
                 copy.run(operands.inputs[0] + offset, operands.outputs[0], share(units, task, tasks));
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& shape = binding.outputs[0];
    if (gives_whole_output) return planes_job(shape[1], shape[2], shape[3]);
    const ViewLayout layout = layout_of(view_, binding.inputs[0], binding.extents);
    const ViewCopy copy(kernels, {shape[2], shape[3]}, {layout.strides[2], layout.strides[3]}, sizeof(float));
    // With many planes, a row at a time would use only a little of each cache line.
    if (layout.strides[3] != 1 && layout.strides[2] != 1) return std::nullopt;
    return RowJob{.needs = [](size_t, Interval) { return Interval{}; },
                  .run =
                      [=, units = copy.units()](const Band& band) {
                        const int64_t y = band.rows.begin;
                        const float* source = band.inputs[0].data + layout.offset +
                                              band.picture * layout.strides[0] + y * layout.strides[1];
                        copy.run(reinterpret_cast<const std::byte*>(source),
                                 reinterpret_cast<std::byte*>(band.output[y]), {0, units});
                      }};
  }

 private:
  RowJob planes_job(int64_t channels, int64_t height, int64_t width) const {
    constexpr int64_t kLeastPixels = 256;  // Of one plane at a time, so that whole cache lines are written.
    return {.band = ceil_div(kLeastPixels, width),
            .needs = [](size_t, Interval rows) { return rows; },
            .run =
                [=, this](const Band& band) {
                  for (int64_t y = band.rows.begin; y < band.rows.end;) {
                    const Interval piece = band.piece_from(y, band.inputs);
                    kernels.transpose(band.inputs[0][y], channels, piece.size() * width, channels,
                                      band.output.data + y * width, height * width);
                    y = piece.end;
                  }
                }};
  }

  const core::Strided& view_;
};

// Each input gives one run to each of the target's lines.
struct Interleaving {
  const Kernels& kernels;
  int64_t element_size;
  Shape runs;
  int64_t line = 0;

  Interleaving(const Kernels& table, const Binding& binding, int axis, int64_t size)
      : kernels(table), element_size(size) {
    for (const Shape& input : binding.inputs) {
      runs.push_back(element_count(std::span(input).subspan(axis)));
      line += runs.back();
    }
  }

  template <class Source>
  void copy(const Source& source, std::byte* target, Interval lines) const {
    // A few lines at a time, so that the target is written while it is in the cache.
    const int64_t step = ceil_div(8192, line * element_size);
    for (int64_t first = lines.begin; first < lines.end; first += step) {
      int64_t place = first * line;
      for (size_t input = 0; input < runs.size(); place += runs[input++]) {
        const int64_t run = runs[input];
        if (run == 0) continue;
        kernels.copy_plane({source(input) + first * run * element_size, run, 1, target + place * element_size,
                            line, std::min(step, lines.end - first), run, element_size});
      }
    }
  }
};

class ConcatStep final : public Step {
 public:
  ConcatStep(const Kernels& table, Node& node)
      : Step(table, "concat", node.inputs, outputs_of(node)), axis_(node.as<core::Concat>()->axis) {}

  std::optional<Job> bind(const Binding& binding) const override {
    const Interleaving interleaving(kernels, binding, axis_, size_of(outputs[0].dtype()));
    const int64_t lines = split_at_axis(binding.outputs[0], axis_).outer;
    const int64_t tasks = task_count(kFlopsPerMove * static_cast<double>(element_count(binding.outputs[0])),
                                     lines, binding.threads);
    return Job{tasks, 0, 0, [=](const Operands& operands, int64_t task, float*) {
                 interleaving.copy([&](size_t input) { return operands.inputs[input]; }, operands.outputs[0],
                                   share(lines, task, tasks));
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    if (axis_ != 3) return std::nullopt;
    return RowJob{
        .needs = [](size_t, Interval rows) { return rows; },
        .run =
            [interleaving = Interleaving(kernels, binding, axis_, sizeof(float)),
             width = binding.outputs[0][2]](const Band& band) {
              const int64_t y = band.rows.begin;
              interleaving.copy(
                  [&](size_t input) { return reinterpret_cast<const std::byte*>(band.inputs[input][y]); },
                  reinterpret_cast<std::byte*>(band.output[y]), {0, width});
            }};
  }

 private:
  int axis_;
};

// The same, where some parts are slices, which it reads in place.
class ConcatViewsStep final : public Step {
 public:
  ConcatViewsStep(const Kernels& table, Node& node)
      : Step(table, "concat", {}, outputs_of(node)), axis_(node.as<core::Concat>()->axis) {
    for (const Value& part : node.inputs) {
      inputs.push_back(parts_.emplace_back(part, is_slice(part)).source);
      std::ranges::copy(parts_.back().starts(), std::back_inserter(settings));
      settings.push_back(part.dim(axis_));
    }
  }

  static bool is_slice(const Value& part) { return is_cheap_view(part) && is_contiguous_along(part, -1); }

  std::optional<Job> bind(const Binding& binding) const override {
    struct Copy {
      StridedCopy rows;
      int64_t from, to;  // In bytes.
    };
    const int64_t size = size_of(outputs[0].dtype());
    const Shape strides = contiguous_strides(binding.outputs[0]);
    std::vector<Copy> copies;
    for (int64_t start = 0; const ViewedValue& part : parts_) {
      const Shape shape = binding.extents(part.value.shape());
      const ViewLayout layout = part.layout(binding.inputs[copies.size()], binding.extents);
      copies.push_back({StridedCopy(shape, layout.strides, strides, size), layout.offset * size,
                        start * strides[axis_] * size});
      start += shape[axis_];
    }
    const int64_t tasks = task_count(kFlopsPerMove * static_cast<double>(element_count(binding.outputs[0])),
                                     binding.threads, binding.threads);
    return Job{tasks, 0, 0, [=](const Operands& operands, int64_t task, float*) {
                 for (size_t i = 0; i < copies.size(); ++i) {
                   const Interval rows = share(copies[i].rows.rows(), task, tasks);
                   if (rows.size() > 0)
                     copies[i].rows.run(operands.inputs[i] + copies[i].from,
                                        operands.outputs[0] + copies[i].to, rows.begin, rows.end);
                 }
               }};
  }

 private:
  int axis_;
  std::vector<ViewedValue> parts_;
};

}  // namespace

StepPtr movement_step(const Kernels& kernels, Node& node) {
  if (node.as<core::Strided>() != nullptr) return std::make_unique<ViewStep>(kernels, node);
  if (node.as<core::Concat>() == nullptr) return nullptr;
  if (std::ranges::any_of(node.inputs, ConcatViewsStep::is_slice))
    return std::make_unique<ConcatViewsStep>(kernels, node);
  return std::make_unique<ConcatStep>(kernels, node);
}

}  // namespace oarlock::cpu
