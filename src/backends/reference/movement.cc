// Operators that copy elements of any type.
#include <cstring>

#include "backends/reference/loops.h"
#include "base/strided_copy.h"
#include "graph/strided.h"

namespace oarlock::reference {

void check_indices(std::span<const int64_t> indices, int64_t extent) {
  // A loop without a branch is vectorised. The sign bit is set by any index that is out of range.
  uint64_t signs = 0;
  for (const uint64_t index : indices) signs |= index | (extent - 1 - index);
  if (static_cast<int64_t>(signs) >= 0) return;
  for (const int64_t index : indices) {
    require(index >= 0 && index < extent, "the index {} is out of range: it must be at least 0 and below {}",
            index, extent);
  }
}

void compute(const core::Strided& op, const Call& call) {
  const Tensor& input = call.inputs[0];
  const Tensor& output = call.outputs[0];
  if (output.size() == 0) return;
  const ViewLayout view = layout_of(op, input.shape(), call.extents);
  const int64_t size = size_of(input.dtype());
  StridedCopy(output.shape(), view.strides, contiguous_strides(output.shape()), size)
      .run(input.bytes() + view.offset * size, output.bytes());
}

void compute(const core::Update& op, const Call& call) {
  const Tensor& updates = call.inputs[1];
  const Tensor& output = call.outputs[0];
  output.assign(call.inputs[0]);
  if (updates.size() == 0) return;
  const ViewLayout region = layout_of(op, output.shape(), call.extents);
  const int64_t size = size_of(output.dtype());
  StridedCopy(updates.shape(), contiguous_strides(updates.shape()), region.strides, size)
      .run(updates.bytes(), output.bytes() + region.offset * size);
}

void compute(const core::Concat& op, const Call& call) {
  const Tensor& output = call.outputs[0];
  const AxisSplit whole = split_at_axis(output.shape(), op.axis);
  const int64_t slab = whole.inner * size_of(output.dtype());
  std::byte* target = output.bytes();
  for (const Tensor& input : call.inputs) {
    const int64_t run = input.shape()[op.axis] * slab;
    for (int64_t i = 0; run > 0 && i < whole.outer; ++i) {
      std::memcpy(target + i * whole.extent * slab, input.bytes() + i * run, run);
    }
    target += run;
  }
}

void compute(const core::Gather& op, const Call& call) {
  const Tensor& input = call.inputs[0];
  const std::span<const int64_t> indices = call.inputs[1].elements<int64_t>();
  const AxisSplit split = split_at_axis(input.shape(), op.axis);
  check_indices(indices, split.extent);
  const int64_t slab = split.inner * size_of(input.dtype());
  std::byte* target = call.outputs[0].bytes();
  for (int64_t i = 0; call.outputs[0].size() > 0 && i < split.outer; ++i) {
    const std::byte* source = input.bytes() + i * split.extent * slab;
    for (const int64_t index : indices) {
      // A constant size lets the commonest case be one move.
      if (slab == sizeof(float)) {
        std::memcpy(target, source + index * slab, sizeof(float));
      } else {
        std::memcpy(target, source + index * slab, slab);
      }
      target += slab;
    }
  }
}

}  // namespace oarlock::reference
