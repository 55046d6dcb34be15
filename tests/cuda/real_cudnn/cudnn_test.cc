// The plug-in's graphs before the real cuDNN, which can plan for a GPU that it is only told about. Nothing
// runs.
//
// The linker sends the plug-in's calls here, where a description of an H100 takes the place of the handle.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <utility>

#include "backends/cuda/plugin/cudnn_graph_builder.h"

#if CUDNN_VERSION >= 90800

namespace {

constexpr std::string_view kH100 = R"({"deviceName": "H100", "deviceVer": 900, "driverVer": 13000,
  "multiProcessorCount": 132, "warpSize": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535], "regsPerBlock": 65536,
  "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800, "totalGlobalMem": 85000000000,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "supportCoopLaunch": 1, "isTccDriver": 0,
  "pciDeviceId": 0, "cudaDeviceId": 0})";

cudnnBackendDescriptor_t described_gpu = nullptr;

// A plan for attention compiles a kernel, which takes a second and cannot be loaded without a GPU. So those
// plans are only counted, by whether they have a kernel cache.
bool only_counts_plans = false;
int plans_begun = 0, plans_with_kernel_cache = 0;
cudnnBackendDescriptor_t plan_in_hand = nullptr;

}  // namespace

extern "C" {

decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* /*handle*/) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t /*stream*/) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  const auto describe_gpu = [&](cudnnBackendAttributeName_t as) {
    return __real_cudnnBackendSetAttribute(descriptor, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &described_gpu);
  };
  if (type == CUDNN_TYPE_HANDLE && name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (type == CUDNN_TYPE_HANDLE) {
    plan_in_hand = descriptor;
    ++plans_begun;
    return describe_gpu(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE) ++plans_with_kernel_cache;
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) describe_gpu(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const bool is_plan = std::exchange(plan_in_hand, nullptr) == descriptor;
  return is_plan && only_counts_plans ? CUDNN_STATUS_NOT_SUPPORTED : __real_cudnnBackendFinalize(descriptor);
}

}  // extern "C"

namespace oarlock::cuda {
namespace {

class RealCudnn : public testing::Test {
 protected:
  RealCudnn() {
    // cuDNN offers no engine that compiles unless it finds these. The toolkit's stub of the driver will do.
    for (const char* library : {OARLOCK_DRIVER, OARLOCK_NVRTC}) EXPECT_NE(dlopen(library, RTLD_NOW), nullptr);
    gpu_.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kH100.size(), kH100.data())
        .finalize();
    described_gpu = gpu_.get();
  }

  Descriptor gpu_{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR};
  std::unique_ptr<Library> cudnn_ = open_cudnn(nullptr);
};

LayoutOf<int64_t> picture(int64_t count, int64_t channels, int64_t side) {
  return {{count, channels, side, side}, {side * side * channels, 1, side * channels, channels}};
}

struct Layer {
  int64_t batch, side, inputs, outputs, size;
  Operation::Axis window;
  int64_t groups = 1;

  Operation operation(bool half) const {
    const int64_t room = side + window.before + window.after - (size - 1) * window.dilation - 1;
    Operation result{.kind = OperationKind::kConvolution, .half = half, .window = {window, window}};
    result.tensors[kInput] = picture(batch, inputs, side);
    result.tensors[kWeight] = picture(outputs, inputs / groups, size);
    result.tensors[kOutput] = picture(batch, outputs, room / window.stride + 1);
    return result;
  }
};

constexpr std::array kResNetLayers{
    Layer{1, 224, 8, 64, 7, {2, 1, 3, 3}}, Layer{1, 56, 64, 64, 3, {1, 1, 1, 1}},
    Layer{1, 56, 256, 512, 1, {2, 1, 0, 0}}, Layer{8, 7, 512, 512, 3, {1, 1, 1, 1}}};

TEST_F(RealCudnn, FusesTheLayersOfResNetWithoutCompiling) {
  only_counts_plans = false;
  for (const bool half : {false, true}) {
    for (const Layer& layer : kResNetLayers) {
      SCOPED_TRACE(testing::Message() << "half " << half << ", inputs " << layer.inputs);
      Operation operation = layer.operation(half);
      EXPECT_TRUE(cudnn_->choose(operation));
      operation.tensors[kBias] = picture(1, layer.outputs, 1);
      EXPECT_TRUE(cudnn_->choose(operation));
      operation.relu = 1;
      EXPECT_TRUE(cudnn_->choose(operation));
      operation.tensors[kExtra] = operation.tensors[kOutput];
      EXPECT_TRUE(cudnn_->choose(operation));
    }
  }
}

TEST_F(RealCudnn, TakesOddLayersInBothDirections) {
  only_counts_plans = false;
  for (const bool half : {false, true}) {
    for (const Layer& layer :
         {Layer{2, 9, 3, 5, 5, {1, 1, 2, 2}}, Layer{1, 16, 8, 8, 5, {2, 1, 1, 2}},
          Layer{1, 33, 10, 1, 3, {1, 6, 6, 6}}, Layer{1, 56, 128, 128, 3, {1, 1, 1, 1}, 32},
          Layer{1, 1, 40, 24, 3, {1, 1, 1, 1}}, Layer{1, 20, 32, 40, 3, {2, 1, 1, 0}}}) {
      SCOPED_TRACE(testing::Message() << "half " << half << ", inputs " << layer.inputs);
      Operation operation = layer.operation(half);
      EXPECT_TRUE(cudnn_->choose(operation));
      operation.kind = OperationKind::kTransposedConvolution;
      std::swap(operation.tensors[kInput], operation.tensors[kOutput]);
      EXPECT_TRUE(cudnn_->choose(operation));
    }
  }
}

TEST_F(RealCudnn, RecognisesAttentionOverSlicesOfOneProjection) {
  only_counts_plans = true;
  for (const auto& [length, depth, masked] : {std::array<int64_t, 3>{128, 64, 1}, {37, 64, 0}, {7, 16, 1}}) {
    SCOPED_TRACE(length);
    const int64_t heads = 12, width = heads * depth, row = 3 * width;
    Operation operation{.kind = OperationKind::kAttention, .half = 1, .scale = 0.125};
    operation.tensors[kInput] = {{2, heads, length, depth}, {length * row, depth, row, 1}};
    operation.tensors[kWeight] = {{2, heads, depth, length}, {length * row, depth, 1, row}, width};
    operation.tensors[kExtra] = {{2, heads, length, depth}, {length * row, depth, row, 1}, 2 * width};
    operation.tensors[kOutput] = {{2, heads, length, depth}, {length * width, depth, width, 1}};
    if (masked != 0)
      operation.tensors[kBias] = {{2, 1, length, length}, {length * length, length * length, length, 1}};
    plans_begun = plans_with_kernel_cache = 0;
    cudnn_->choose(operation);
    EXPECT_GT(plans_with_kernel_cache, 0);
    EXPECT_GT(plans_begun, plans_with_kernel_cache);
  }
}

}  // namespace
}  // namespace oarlock::cuda

#endif
