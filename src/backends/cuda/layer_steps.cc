// The calls to cuBLASLt and cuDNN, and the kernels that stand in where a library declines.
#include "backends/cuda/kernel_writer.h"
#include "backends/cuda/steps.h"
#include "graph/builder.h"

namespace oarlock::cuda {
namespace {

// Leading axes of extent 1 make up the four.
Layout layout_of(const Dims& shape, const Dims& strides, Dim offset = 0) {
  Layout layout{{1, 1, 1, 1}, {}, offset};
  std::copy_backward(shape.begin(), shape.end(), layout.shape.end());
  std::copy_backward(strides.begin(), strides.end(), layout.strides.end());
  return layout;
}

Layout dense(const Dims& shape) { return layout_of(shape, dense_strides(shape)); }

// [N, C, H, W] over memory that is [N, H, W, C].
Layout picture(const Dims& shape) {
  const Dims strides = dense_strides(shape);
  return {{shape[0], shape[3], shape[1], shape[2]}, {strides[0], strides[3], strides[1], strides[2]}};
}

Layout in_place(const Value& value) {
  const auto* view = value.node().as<core::Strided>();
  if (view == nullptr) return dense(value.shape());
  const ViewPlace place = place_of(*view, source_of(value).shape());
  return layout_of(value.shape(), place.strides, place.offset);
}

void swap_last_axes(Layout& layout) {
  std::swap(layout.shape[2], layout.shape[3]);
  std::swap(layout.strides[2], layout.strides[3]);
}

void place(LibraryCall& call, Role role, SlotId slot, const Layout& layout) {
  call.slots[role] = slot;
  call.layouts[role] = layout;
}

}  // namespace

LibraryCall LayerPlanner::product(const Layer& layer) {
  const Node& node = layer.core.node();
  const Value &a = node.inputs[0], &b = node.inputs[1];
  const bool is_batch = !batch_count(b).is(1);
  const Dim batches = is_batch ? batch_count(layer.core) : 1;
  const Dim rows = is_batch ? a.dim(-2) : batch_count(a) * a.dim(-2), columns = layer.core.dim(-1);
  const auto matrices = [&](const Value& operand, Dim height) {
    return layout_of({batches, height, operand.dim(-1)}, {batch_stride(operand), operand.dim(-1), 1});
  };
  LibraryCall call{{.kind = OperationKind::kProduct}};
  place(call, kInput, builder_.in_memory(a, layer.dtype), matrices(a, rows));
  place(call, kWeight, builder_.in_memory(b, layer.dtype), matrices(b, b.dim(-2)));
  if (node.as<core::MatMul>()->transpose_b) swap_last_axes(call.layouts[kWeight]);
  call.layouts[kOutput] = dense({batches, rows, columns});
  if (layer.bias) place(call, kBias, builder_.in_memory(layer.bias, layer.dtype), dense({columns}));
  return call;
}

LibraryCall LayerPlanner::convolution(const Layer& layer) {
  const Node& node = layer.core.node();
  const Value &x = node.inputs[0], &filter = node.inputs[1];
  const auto* conv = node.as<core::Conv>();
  LibraryCall call{
      {.kind = conv != nullptr ? OperationKind::kConvolution : OperationKind::kTransposedConvolution}};
  for (const int axis : {0, 1}) {
    const WindowAxis& window =
        (conv != nullptr ? conv->window : node.as<core::ConvTranspose>()->window)[axis];
    call.operation.window[axis] = {window.stride, window.dilation};
    call.before[axis] = window.before;
    // A transposed convolution is the gradient of the one that leads from its result back to its input.
    call.after[axis] = conv != nullptr ? window.after
                                       : max(0, (x.dim(axis + 1) - 1) * window.stride + window.size -
                                                    window.before - layer.core.dim(axis + 1));
  }
  place(call, kInput, builder_.in_memory(x, layer.dtype), picture(x.shape()));
  place(call, kWeight, builder_.filter(node, kCudnnFilterOrder, layer.dtype),
        picture({filter.dim(0), filter.dim(2), filter.dim(3), filter.dim(1)}));
  call.layouts[kOutput] = picture(layer.core.shape());
  if (layer.bias)
    place(call, kBias, builder_.in_memory(layer.bias, layer.dtype), picture({1, 1, 1, layer.core.dim(3)}));
  return call;
}

LibraryCall LayerPlanner::attention(const Layer& layer) {
  const AttentionPattern& pattern = *layer.attention;
  LibraryCall call{{.kind = OperationKind::kAttention, .scale = pattern.scale}};
  for (const auto& [role, value] :
       {std::pair{kInput, pattern.queries}, {kWeight, pattern.keys}, {kExtra, pattern.values}})
    place(call, role, builder_.in_memory(source_of(value), layer.dtype), in_place(value));
  if (pattern.keys_transposed) swap_last_axes(call.layouts[kWeight]);
  if (!pattern.masks.empty()) place_mask(layer, call);

  // The product is written straight into the order of the view that follows it.
  Dims strides = dense_strides(layer.result.shape());
  if (const auto* view = layer.result.node().as<core::Strided>()) {
    const Dims stored = strides;
    for (size_t axis = 0; axis < stored.size(); ++axis) strides[view->axes[axis].source] = stored[axis];
  }
  call.layouts[kOutput] = layout_of(layer.core.shape(), strides);
  return call;
}

void LayerPlanner::place_mask(const Layer& layer, LibraryCall& call) {
  const auto& [mask, scores] = layer.attention->masks[0];
  Dims shape = mask.rank() == 0 ? Dims(scores.size(), 1) : mask.shape();
  if (layer.dtype != DType::kFloat16)
    return place(call, kBias, builder_.in_memory(mask, layer.dtype), dense(shape));

  // cuDNN wants a row for each query. A mask of -1e9 must not become infinite, or a row of it would give NaN.
  constexpr double kLowestScore = -60000;
  std::copy(scores.end() - 2, scores.end(), shape.end() - 2);
  auto known = half_masks_.begin();
  while (known != half_masks_.end() && !(known->value.is(mask) && same(known->shape, shape))) ++known;
  if (known == half_masks_.end()) {
    const Value whole = broadcast_to(maximum(mask, kLowestScore), shape);
    set_origin(whole, layer.core.node().origin);
    known = half_masks_.insert(known, {mask, shape, builder_.copy_of(whole, layer.dtype)});
  }
  place(call, kBias, known->slot, dense(shape));
}

Launch LayerPlanner::attention_kernel(const LibraryCall& call) {
  KernelWriter w(builder_);
  const auto& [batches, heads, queries, width] = call.layouts[kOutput].shape;
  const Dim depth = call.layouts[kWeight].shape[2], keys = call.layouts[kWeight].shape[3];
  std::vector<Code> arguments{w.numbers({heads, queries, keys, depth, width}),
                              w.number(Tensor::of<float>({static_cast<float>(call.operation.scale)}, {}))};
  for (const Role role : {kInput, kWeight, kBias, kExtra, kOutput}) {
    const Layout& layout = call.layouts[role];
    Dims strides;
    for (size_t axis = 0; axis < 4; ++axis)
      strides.push_back(layout.shape[axis].is(1) ? 0 : layout.strides[axis]);
    const Code elements = call.slots[role] == kNoSlot ? "0" : w.pointer(call.slots[role], layout.offset);
    arguments.push_back(format("{{{}, {}}}", elements, w.numbers(strides)));
  }
  w.statement(format("attend<{}>(line, {});", w.stored_type(call.slots[kOutput]), join(arguments, ", ")));
  constexpr int64_t kMostKeysAtOnce = 128;
  return std::move(w).finish(batches * heads * queries, Team::kThreadEach,
                             max(width, min(keys, kMostKeysAtOnce)));
}

std::vector<Route> LayerPlanner::routes(const Layer& layer, SlotId result) {
  const bool is_product = layer.core.node().as<core::MatMul>() != nullptr;
  LibraryCall call = layer.attention ? attention(layer) : is_product ? product(layer) : convolution(layer);
  call.slots[kOutput] = result;
  call.operation.half = layer.dtype == DType::kFloat16;
  call.operation.allows_tf32 = options_.allows_tf32;
  std::vector<Route> routes;
  if (layer.attention) {
    if (layer.dtype == DType::kFloat16) routes.push_back({"cudnn attention", call});
    routes.push_back({"attention", {}, {attention_kernel(call)}});
    return routes;
  }
  call.operation.relu = layer.relu;
  if (layer.residual)
    place(call, kExtra, builder_.in_memory(layer.residual, layer.dtype), call.layouts[kOutput]);

  // The whole layer as one expression, or else only what follows a core whose result is in memory.
  const auto kernel = [&](bool follows_core) {
    KernelWriter writer(builder_);
    const Values& operands = layer.core.node().inputs;
    writer.read_from(operands[0], call.slots[kInput]);
    if (is_product) writer.read_from(operands[1], call.slots[kWeight]);
    if (layer.bias) writer.read_from(layer.bias, call.slots[kBias]);
    if (follows_core) writer.read_from(layer.core, result);
    return std::move(writer).each_element(layer.result, result);
  };
  const std::string library = is_product ? "cublaslt" : "cudnn";
  routes.push_back(
      {library + (layer.bias ? " bias" : "") + (layer.residual ? " add" : "") + (layer.relu ? " relu" : ""),
       call});
  if (!layer.result.is(layer.core)) {
    LibraryCall bare = call;
    bare.operation.relu = 0;
    for (const Role role : {kBias, kExtra}) place(bare, role, kNoSlot, {});
    routes.push_back({library + ", then map", bare, {kernel(true)}});
  }
  routes.push_back({"direct " + name_of(layer.core.node()), {}, {kernel(false)}});
  return routes;
}

}  // namespace oarlock::cuda
