// Copies: views that must be made real, and concatenation.
#include <cstring>

#include "backends/cpu/steps/steps.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

// A copy from a strided source to a contiguous target, in independent units.
class ViewCopy {
 public:
  ViewCopy(const Kernels& kernels, Shape shape, Shape strides, int64_t element_size)
      : kernels_(kernels), shape_(std::move(shape)) {
    strides_ = {std::move(strides), contiguous_strides(shape_)};
    merge_axes(shape_, strides_);
    const auto along = std::ranges::find(strides_[0], 1) - strides_[0].begin();
    if (element_size != sizeof(float) || along + 1 >= std::ssize(shape_)) {
      plain_.emplace(shape_, strides_[0], strides_[1], element_size);
      return;
    }
    // The source runs along one axis and the target along its last, so each plane of those two is a
    // transpose.
    rows_ = shape_.back();
    source_stride_ = strides_[0].back();
    columns_ = shape_[along];
    target_stride_ = strides_[1][along];
    pieces_ = ceil_div(columns_, piece_columns());
    for (Shape* each : {&shape_, &strides_[0], &strides_[1]}) {
      each->pop_back();
      each->erase(each->begin() + along);
    }
  }

  int64_t units() const { return plain_ ? plain_->rows() : element_count(shape_) * pieces_; }

  void run(const std::byte* source, std::byte* target, Interval units) const {
    if (plain_) return plain_->run(source, target, units.begin, units.end);
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const int64_t column = unit % pieces_ * piece_columns();
      const auto plane = [&](const Shape& strides) {
        return strided_offset(unit / pieces_, shape_, strides.data());
      };
      kernels_.transpose(reinterpret_cast<const float*>(source) + plane(strides_[0]) + column, source_stride_,
                         rows_, std::min(piece_columns(), columns_ - column),
                         reinterpret_cast<float*>(target) + plane(strides_[1]) + column * target_stride_,
                         target_stride_);
    }
  }

 private:
  int64_t piece_columns() const { return rows_ < 16 ? 2048 : 64; }

  const Kernels& kernels_;
  Shape shape_;
  std::array<Shape, 2> strides_;
  std::optional<StridedCopy> plain_;
  int64_t rows_ = 0, columns_ = 0, source_stride_ = 0, target_stride_ = 0, pieces_ = 0;
};

class ViewStep final : public Step {
 public:
  ViewStep(const Kernels& table, Node& node)
      : Step(table, "copy", node.inputs, outputs_of(node)), view_(*node.as<core::Strided>()) {
    settings = view_.starts;
    takes_whole_input = true;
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
  const core::Strided& view_;
};

// Each input gives one run to each of the target's lines.
struct Interleaving {
  Shape runs;  // In bytes.
  int64_t line = 0;

  Interleaving(const Binding& binding, int axis, int64_t element_size) {
    for (const Shape& input : binding.inputs) {
      runs.push_back(element_count(std::span(input).subspan(axis)) * element_size);
      line += runs.back();
    }
  }

  template <class Source>
  void copy(const Source& source, std::byte* target, Interval lines) const {
    // A few lines at a time, so that the target is written while it is in the cache.
    const int64_t step = ceil_div(8192, line);
    for (int64_t first = lines.begin; first < lines.end; first += step) {
      std::byte* column = target;
      for (size_t input = 0; input < runs.size(); column += runs[input++]) {
        const int64_t run = runs[input];
        if (run == 0) continue;
        const std::byte* from = source(input);
        for (int64_t i = first; i < std::min(first + step, lines.end); ++i)
          std::memcpy(column + i * line, from + i * run, run);
      }
    }
  }
};

class ConcatStep final : public Step {
 public:
  ConcatStep(const Kernels& table, Node& node)
      : Step(table, "concat", node.inputs, outputs_of(node)), axis_(node.as<core::Concat>()->axis) {}

  std::optional<Job> bind(const Binding& binding) const override {
    const Interleaving interleaving(binding, axis_, size_of(outputs[0].dtype()));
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
            [interleaving = Interleaving(binding, axis_, sizeof(float)),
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

}  // namespace

StepPtr movement_step(const Kernels& kernels, Node& node) {
  if (node.as<core::Strided>() != nullptr) return std::make_unique<ViewStep>(kernels, node);
  if (node.as<core::Concat>() != nullptr) return std::make_unique<ConcatStep>(kernels, node);
  return nullptr;
}

}  // namespace oarlock::cpu
