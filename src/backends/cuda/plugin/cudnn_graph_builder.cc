#include "backends/cuda/plugin/cudnn_graph_builder.h"

#include <algorithm>

namespace oarlock::cuda {
namespace {

using Four = std::array<int64_t, 4>;

constexpr int64_t kTensorAlignment = 16;

class GraphBuilder {
 public:
  explicit GraphBuilder(const Operation& operation)
      : operation_(operation), type_(operation.half != 0 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT) {}

  // cuDNN has engines that need no compiling for this order: convolution, residual, bias, activation.
  void convolution() {
    int followers = int{operation_.has(kExtra)} + int{operation_.has(kBias)} + int{operation_.relu != 0};
    const LayoutOf<int64_t>& output = operation_.tensors[kOutput];
    const auto next = [&] { return followers-- > 0 ? inner(output.shape, output.strides) : given(kOutput); };
    Descriptor y = next();
    add(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window())
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, given(kInput))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, given(kWeight))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.f)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.f));
    for (const Role role : {kExtra, kBias}) {
      if (operation_.has(role)) y = pointwise(CUDNN_POINTWISE_ADD, {y, given(role)}, next());
    }
    if (operation_.relu != 0) pointwise(CUDNN_POINTWISE_RELU_FWD, {y}, next());
  }

  void transposed_convolution() {
    add(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window())
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, given(kInput))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, given(kWeight))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, given(kOutput))
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.f)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.f));
  }

  // The spelling of attention that cuDNN recognises and runs as one kernel.
  void attention() {
    const auto [batches, heads, queries, width] = operation_.tensors[kOutput].shape;
    const auto rows_of = [this, b = batches, h = heads, q = queries](
                             int64_t count, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
      return inner({b, h, q, count}, {h * q * count, q * count, count, 1}, type);
    };
    const int64_t keys = operation_.tensors[kWeight].shape[3];
    const Descriptor scale = keep(tensor(kScaleId, {1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_DATA_FLOAT)
                                      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true));
    Descriptor scores = product(given(kInput), given(kWeight), rows_of(keys));
    scores = pointwise(CUDNN_POINTWISE_MUL, {scores, scale}, rows_of(keys));
    if (operation_.has(kBias)) scores = pointwise(CUDNN_POINTWISE_ADD, {scores, given(kBias)}, rows_of(keys));
    const Descriptor largest = reduction(CUDNN_REDUCE_TENSOR_MAX, scores, rows_of(1));
    scores = pointwise(CUDNN_POINTWISE_SUB, {scores, largest}, rows_of(keys));
    const Descriptor powers = pointwise(CUDNN_POINTWISE_EXP, {scores}, rows_of(keys));
    const Descriptor total = reduction(CUDNN_REDUCE_TENSOR_ADD, powers, rows_of(1));
    // Only training uses this logarithm, but cuDNN does not know the pattern without it.
    const Descriptor logarithm = pointwise(CUDNN_POINTWISE_LOG, {total}, rows_of(1));
    pointwise(CUDNN_POINTWISE_ADD, {largest, logarithm}, rows_of(1));
    product(pointwise(CUDNN_POINTWISE_DIV, {powers, total}, rows_of(keys, type_)), given(kExtra),
            given(kOutput));
  }

  OperationGraph finish(cudnnHandle_t library, bool for_any_shape) && {
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library)
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(operations_),
             operations_.data());
    if (for_any_shape)
      graph.set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, CUDNN_TYPE_BOOLEAN, true);
    return {graph.finalize(), std::move(parts_)};
  }

 private:
  Descriptor keep(Descriptor part) { return parts_.emplace_back(part.finalize()); }
  void add(const Descriptor& operation) { operations_.push_back(keep(operation).get()); }

  static Descriptor tensor(int64_t id, const Four& shape, const Four& strides, cudnnDataType_t type) {
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kTensorAlignment);
  }

  Descriptor given(Role role) {
    auto [shape, strides, offset] = operation_.tensors[role];
    int64_t span = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) span = std::max(span, shape[axis] * strides[axis]);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1 && strides[axis] == 0) strides[axis] = span;
      if (strides[axis] <= 0) throw Declined("a view repeats or reverses an axis");
      // Its attention reads whole rows at aligned addresses.
      const bool in_rows =
          operation_.kind == OperationKind::kAttention && role != kBias && strides[axis] != 1;
      if (in_rows && strides[axis] * operation_.element_size() % kTensorAlignment != 0)
        throw Declined("a row is misaligned");
    }
    if (offset * operation_.element_size() % kTensorAlignment != 0) throw Declined("a view is misaligned");
    return keep(tensor(role + 1, shape, strides, type_));
  }

  // One that never reaches memory.
  Descriptor inner(const Four& shape, const Four& strides, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return keep(
        tensor(++last_id_, shape, strides, type).set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true));
  }

  Descriptor window() {
    const auto& [rows, columns] = operation_.window;
    return keep(
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, std::array{rows.stride, columns.stride})
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, std::array{rows.dilation, columns.dilation})
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, std::array{rows.before, columns.before})
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, std::array{rows.after, columns.after}));
  }

  // These three return `y`.
  Descriptor pointwise(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                       const Descriptor& y) {
    const Descriptor function =
        keep(Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    if (operands.size() == 2) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operands[1]);
    add(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operands[0])
            .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.f)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.f));
    return y;
  }

  Descriptor reduction(cudnnReduceTensorOp_t mode, const Descriptor& x, const Descriptor& y) {
    const Descriptor function =
        keep(Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                 .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode)
                 .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function)
            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y));
    return y;
  }

  Descriptor product(const Descriptor& a, const Descriptor& b, const Descriptor& y) {
    const Descriptor function =
        keep(Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                 .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, function)
            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, y));
    return y;
  }

  const Operation& operation_;
  cudnnDataType_t type_;
  int64_t last_id_ = kScaleId;
  std::vector<Descriptor> parts_;
  std::vector<cudnnBackendDescriptor_t> operations_;
};

}  // namespace

// Engines refuse a layout or a size with either of these kinds of status.
void check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message = std::string(function) + ": " + cudnnGetErrorString(status);
  const int kind = CUDNN_STATUS_CATEGORY(status);
  if (kind == CUDNN_STATUS_NOT_SUPPORTED || kind == CUDNN_STATUS_BAD_PARAM) throw Declined(message);
  throw std::runtime_error(message);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  OARLOCK_CHECKED(cudnnBackendCreateDescriptor, type, &handle);
  handle_.reset(handle, Destroy<cudnnBackendDestroyDescriptor>());
}

Descriptor& Descriptor::set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  OARLOCK_CHECKED(cudnnBackendSetAttribute, get(), name, type, count, values);
  return *this;
}

Descriptor& Descriptor::finalize() {
  OARLOCK_CHECKED(cudnnBackendFinalize, get());
  return *this;
}

int64_t Descriptor::read(Name name, cudnnBackendAttributeType_t type, int64_t room, void* values) const {
  int64_t count = 0;
  OARLOCK_CHECKED(cudnnBackendGetAttribute, get(), name, type, room, &count, values);
  return count;
}

OperationGraph describe(const Operation& operation, cudnnHandle_t library, bool for_any_shape) {
  GraphBuilder builder(operation);
  if (operation.kind == OperationKind::kAttention) {
    builder.attention();
  } else if (operation.kind == OperationKind::kConvolution) {
    builder.convolution();
  } else {
    builder.transposed_convolution();
  }
  return std::move(builder).finish(library, for_any_shape);
}

}  // namespace oarlock::cuda
