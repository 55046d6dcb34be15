// Concatenation along the channels, with an epilogue: in a densely connected network, the joining, the
// normalisation and the activation are one pass. A part that is a slice of another tensor's channels is read
// in place.
#include "backends/cpu/steps/fused.h"

namespace oarlock::cpu {
namespace {

struct Part {
  int64_t channels;
  int64_t start, stride;  // In its source.
};

// Where the value's channels start in those of the tensor that it slices, if that is all it does.
std::optional<int64_t> channel_slice_start(const Value& value) {
  const auto* view = value.node().as<core::Strided>();
  if (view == nullptr) return std::nullopt;
  const Value& source = value.node().inputs[0];
  if (source.rank() != value.rank() || !source.dim(-1).constant()) return std::nullopt;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const bool whole = view->starts[axis].is(0) && same(source.dim(axis), value.dim(axis));
    if (view->axes[axis].source != axis || view->axes[axis].step != 1 || (!whole && axis + 1 < value.rank()))
      return std::nullopt;
  }
  return view->starts.back().constant();
}

class JoinChannelsStep final : public Step {
 public:
  JoinChannelsStep(const Kernels& table, const Node& node, FusedEpilogue fused)
      : Step(table, "concat", {}, {fused.result()}),
        fused_(std::move(fused)),
        epilogue_(fused_.view()),
        channels_(outputs[0].dim(-1).hint()) {
    origin = node.origin;
    for (const Value& part : node.inputs) {
      const std::optional<int64_t> start = channel_slice_start(part);
      inputs.push_back(start ? part.node().inputs[0] : part);
      parts_.push_back({part.dim(-1).hint(), start.value_or(0), inputs.back().dim(-1).hint()});
    }
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const int64_t size = element_count(binding.outputs[0]);
    const int64_t pixels = size / channels_;
    const int64_t tasks = task_count(kFlopsPerMove * static_cast<double>(size), pixels, binding.threads);
    return Job{tasks, 0, 0, [=, this](const Operands& operands, int64_t task, float*) {
                 run([&](size_t i) { return operands.input(i); }, operands.output(),
                     share(pixels, task, tasks));
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    return RowJob{.needs = [](size_t, Interval rows) { return rows; },
                  .run =
                      [this, width = binding.outputs[0][2]](const Band& band) {
                        const int64_t y = band.rows.begin;
                        run([&](size_t i) { return band.inputs[i][y]; }, band.output[y], {0, width});
                      }};
  }

 private:
  template <class Source>
  void run(const Source& source, float* output, Interval pixels) const {
    // Few enough pixels that their lines of the output are completed while in L1.
    const int64_t step = round_up(ceil_div(2048, channels_), 8);
    for (int64_t first = pixels.begin; first < pixels.end; first += step) {
      int64_t channel = 0;
      for (size_t i = 0; i < parts_.size(); channel += parts_[i++].channels) {
        const Part& part = parts_[i];
        kernels.finish_pixels(source(i) + first * part.stride + part.start, part.stride,
                              std::min(step, pixels.end - first), part.channels, epilogue_, channel,
                              output + first * channels_, channels_);
      }
    }
  }

  FusedEpilogue fused_;
  Epilogue epilogue_;
  int64_t channels_;
  std::vector<Part> parts_;
};

}  // namespace

bool joins_channels(const Node& node) {
  const auto* concat = node.as<core::Concat>();
  const TensorType& type = node.outputs.front();
  return concat != nullptr && type.dtype == DType::kFloat32 && type.shape.size() == 4 && concat->axis == 3 &&
         std::ranges::all_of(node.inputs,
                             [](const Value& part) { return part.dim(3).constant().has_value(); });
}

StepPtr join_channels_step(const Kernels& kernels, const Node& node, FusedEpilogue epilogue) {
  return std::make_unique<JoinChannelsStep>(kernels, node, std::move(epilogue));
}

}  // namespace oarlock::cpu
