// The kernel writer's convolution, pooling and resizing.
#include <cstring>

#include "backends/cuda/kernel_writer.h"
#include "backends/cuda/layers.h"
#include "graph/sampling.h"

namespace oarlock::cuda {
namespace {

// `entries(extents, input, output)` lists one for each output cell along the axis.
template <class Entry, class Entries>
SlotId axis_table(PlanBuilder& builder, const Value& value, int axis, Dims settings, const Entries& entries) {
  const Dim input = value.node().inputs[0].dim(axis + 1), output = value.dim(axis + 1);
  settings.push_back(input);
  return builder.new_table(sizeof(Entry), output, settings, [=](const Extents& extents, std::byte* table) {
    const std::vector<Entry> all = entries(extents, extents(input), extents(output));
    std::memcpy(table, all.data(), all.size() * sizeof(Entry));
  });
}

}  // namespace

Code KernelWriter::pixel_and_picture(const Value& value, const Code& position) {
  const auto extent = [&](const Value& x) {
    return format("Extent{{{}}}", numbers({x.dim(1), x.dim(2), x.dim(3)}));
  };
  const Value& input = value.node().inputs[0];
  const SlotId slot = memory(input);
  const Code pixel = format("Pixel({}, {})", position, extent(value));
  const Code elements = pointer(slot);
  return format("{}, Picture<{}>{{{}, {}}}", pixel, stored_type(slot), elements, extent(input));
}

Code KernelWriter::convolution(const Value& value, const Code& position) {
  const Node& node = value.node();
  const auto* conv = node.as<core::Conv>();
  const Shape shape = hints(node.inputs[1].shape());
  const int output_axis = conv != nullptr ? 0 : 1;

  // Neighbouring threads have neighbouring outputs, so those come last unless the filter is also cuDNN's.
  const std::array order =
      suits_cudnn(node) ? kCudnnFilterOrder : std::array{2, 3, 1 - output_axis, output_axis};
  const SlotId filter = builder_.filter(node, order, value.dtype());
  std::array<int64_t, 4> strides{};
  for (int64_t place = 3, stride = 1; place >= 0; stride *= shape[order[place--]])
    strides[order[place]] = stride;

  std::vector<Code> arguments{pixel_and_picture(value, position)};
  const Code weights = pointer(filter);
  arguments.push_back(format("Filter<{}>{{{}, {}}}", stored_type(filter), weights,
                             numbers({strides[output_axis], strides[3], strides[1 - output_axis]})));
  for (const WindowAxis& axis : conv != nullptr ? conv->window : node.as<core::ConvTranspose>()->window)
    arguments.push_back(
        format("Window{{{}}}", numbers({axis.size, axis.stride, axis.dilation, axis.before})));
  if (conv != nullptr) {
    // A depthwise layer is worth a kernel without the innermost loop.
    arguments.push_back(shape[1] == 1 ? "1" : number(shape[1]));
    arguments.push_back(shape[0] == conv->groups ? "1" : number(shape[0] / conv->groups));
  }
  return format("{}<{}>({})", conv != nullptr ? "convolve" : "convolve_transposed",
                working_type(value.dtype()), join(arguments, ", "));
}

Code KernelWriter::pool(const Value& value, const core::Pool& op, const Code& position) {
  std::vector<Code> arguments{pixel_and_picture(value, position)};
  for (const int axis : {0, 1}) {
    const auto spans = [op, axis](const Extents& extents, int64_t input, int64_t output) {
      return pool_spans(op, axis, input, output, extents);
    };
    const Dims padding{op.window[axis].before, op.window[axis].after};
    arguments.push_back("(PoolSpan*)" + pointer(axis_table<PoolSpan>(builder_, value, axis, padding, spans)));
  }
  return format("pool<{}, {}>({})", working_type(value.dtype()), op.kind == PoolKind::kMax ? "true" : "false",
                join(arguments, ", "));
}

Code KernelWriter::resize(const Value& value, const core::Resize& op, const Code& position) {
  std::vector<Code> arguments{pixel_and_picture(value, position)};
  for (const int axis : {0, 1}) {
    const auto taps = [op, axis](const Extents&, int64_t input, int64_t output) {
      return resize_taps(op, axis, input, output);
    };
    arguments.push_back("(ResizeTaps*)" + pointer(axis_table<ResizeTaps>(builder_, value, axis, {}, taps)));
  }
  return format("resize<{}, {}>({})", working_type(value.dtype()), tap_count(op.sampling.method),
                join(arguments, ", "));
}

}  // namespace oarlock::cuda
