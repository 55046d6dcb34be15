// Convolutions, plain and transposed, in two and three dimensions.
#include "operators/layers/convolution.h"

#include "operators/fused/epilogue.h"
#include "operators/layers/pictures.h"
#include "operators/table.h"

namespace oarlock {
namespace {

Value add_bias(const Op& op, const Layout& layout, const Value& core_result) {
  const Value y = layout.from_core(core_result);
  return op.has_input("bias") ? y + layout.per_channel(op.input("bias"), y) : y;
}

Dims transposed_size(const Op& op, const Dims& extents, const Window& window) {
  const Dims requested = op.dims("output_size", {});
  const Shape extra = op.integers("output_padding", {});
  require(requested.empty() || requested.size() == extents.size(), "output_size={} must have {} numbers",
          requested, extents.size());
  require(extra.empty() || extra.size() == extents.size(), "output_padding={} must have {} numbers", extra,
          extents.size());
  Dims size;
  for (size_t i = 0; i < extents.size(); ++i) {
    const WindowAxis& axis = window[i];
    const Dim least = (extents[i] - 1) * axis.stride + axis.span() - axis.before - axis.after;
    const Dim added = !requested.empty() ? requested[i] - least : !extra.empty() ? extra[i] : 0;
    const int64_t limit = std::max(axis.stride, axis.dilation);
    require(added >= 0 && added < limit,
            "output_size or output_padding asks for an extent of {}, outside {} to {}", least + added, least,
            least + limit - 1);
    size.push_back(least + added);
  }
  return size;
}

// Before Paddle had fused_conv2d, its oneDNN passes recorded their fusions on the plain operators.
Value with_onednn_fusions(const Op& op, Value y) {
  if (op.flag("fuse_residual_connection")) y = y + op.input("residual_data");
  if (op.flag("fuse_relu")) y = relu(y);
  if (op.flag("fuse_brelu")) y = clamp(y, 0, op.number("fuse_brelu_threshold", 6));
  return fused_epilogue(op, y);
}

}  // namespace

Shape kernel_of(const Value& filter) {
  require(filter.rank() >= 3, "the filter {} has no spatial axes", filter.shape());
  return pin(std::span(filter.shape()).subspan(2));
}

Value convolution(const Op& op) {
  const Layout layout(op);
  const Value filter = op.input("filter");
  const Value x = layout.to_core(op.input("input"));
  const Dims extents = spatial_extents(x);
  const Window window = allow_overhang(read_window(op, extents, kernel_of(filter)), extents);
  return add_bias(op, layout, conv(x, filter, window, op.integer("groups", 1)));
}

Value transposed_convolution(const Op& op) {
  const Layout layout(op);
  const Value x = layout.to_core(op.input("input"));
  const Value filter = op.input("filter");
  const Dims extents = spatial_extents(x);
  const Window window = read_window(op, extents, kernel_of(filter));
  const Dims size = transposed_size(op, extents, window);
  return add_bias(op, layout, conv_transpose(x, filter, window, op.integer("groups", 1), size));
}

void add_convolution_operators(OperatorTable& table) {
  table.add("conv2d,depthwise_conv2d,conv3d", "input filter -> output",
            [](const Op& op) { return with_onednn_fusions(op, convolution(op)); });
  table.add("conv2d_transpose,depthwise_conv2d_transpose,conv3d_transpose",
            "input filter output_size -> output",
            [](const Op& op) { return with_onednn_fusions(op, transposed_convolution(op)); });
}

}  // namespace oarlock
