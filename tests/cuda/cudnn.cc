// cuDNN's graph interface: descriptors are tables of attributes, and a plan interprets its graph.
//
// The heuristics list first the engines that the plug-in must pass over.
#include <cudnn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>

#include "arrays.h"
#include "simulator.h"

using namespace simulator;

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace {

using Name = cudnnBackendAttributeName_t;

constexpr int64_t kWorkspaceBytes = 3000;

enum Engine : int64_t { kCompiled, kNondeterministic, kTensorCore, kPlain };

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  Engine engine = kPlain;
  std::map<Name, std::string> values;
  std::map<Name, std::vector<Descriptor>> parts;

  template <class T>
  std::vector<T> list(Name name) const {
    expect(values.contains(name) && values.at(name).size() % sizeof(T) == 0,
           "each needed attribute is set, in its type");
    std::vector<T> items(values.at(name).size() / sizeof(T));
    std::memcpy(items.data(), values.at(name).data(), values.at(name).size());
    return items;
  }
  template <class T>
  T value(Name name) const {
    return list<T>(name).at(0);
  }
  bool flag(Name name) const { return values.contains(name) && value<char>(name) != 0; }
  const Descriptor& part(Name name) const {
    expect(parts.contains(name), "each needed descriptor is set");
    return parts.at(name).at(0);
  }
  Four four(Name name) const {
    const std::vector<int64_t> items = list<int64_t>(name);
    return {items.at(0), items.at(1), items.at(2), items.at(3)};
  }

  // Of a tensor.
  int64_t id() const { return value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }
  Four shape() const { return four(CUDNN_ATTR_TENSOR_DIMENSIONS); }
  bool is_half() const { return value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_HALF; }
};

Descriptor& as_descriptor(cudnnBackendDescriptor_t handle) { return *static_cast<Descriptor*>(handle); }

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE;
  return is_wide ? 8 : 4;
}

// The same for both directions, in terms of the forward one.
struct Convolution {
  explicit Convolution(const Descriptor& operation)
      : is_forward(operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR),
        x(operation.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X
                                    : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX)),
        w(operation.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W
                                    : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W)),
        y(operation.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y
                                    : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY)) {
    const Descriptor& settings =
        operation.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC
                                  : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC);
    expect(
        settings.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
        "no filter is flipped");
    window = {settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
              settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
              settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
              settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)};
  }

  static bool is(const Descriptor& operation) {
    return operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
           operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
  }

  bool is_forward;
  const Descriptor &x, &w, &y;
  Window window;
};

class Interpreter {
 public:
  Interpreter(const Descriptor& pack, Engine engine) : engine_(engine) {
    const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto addresses = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    for (size_t i = 0; i < ids.size(); ++i) addresses_[ids[i]] = addresses.at(i);
  }

  // A value is taken from the host at the call.
  void take_values(const Descriptor& operation) {
    for (const auto& [name, parts] : operation.parts) {
      if (!parts[0].flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) continue;
      known_.emplace(parts[0].id(), Array(parts[0].shape())).first->second.values = {
          *static_cast<float*>(addresses_.at(parts[0].id()))};
    }
  }

  void run(const Descriptor& operation) {
    if (Convolution::is(operation)) {
      const Convolution conv(operation);
      if (conv.is_forward)
        return write(conv.y, convolved(factor(conv.x), factor(conv.w), conv.window, conv.y.shape()));
      write(conv.x, convolved_backward(factor(conv.y), factor(conv.w), conv.window, conv.x.shape()));
    } else if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
      write(operation.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC),
            product(factor(operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC)),
                    factor(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC))));
    } else if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
      const Descriptor& y = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
      const Array x = read(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
      const auto mode = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                            .value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
      write(y, mode == CUDNN_REDUCE_TENSOR_MAX ? reduced(x, y.shape(), -INFINITY, fmaxf)
                                               : reduced(x, y.shape(), 0, std::plus()));
    } else {
      static const std::map<cudnnPointwiseMode_t, std::function<float(float, float)>> kFunctions{
          {CUDNN_POINTWISE_ADD, std::plus()},
          {CUDNN_POINTWISE_SUB, std::minus()},
          {CUDNN_POINTWISE_MUL, std::multiplies()},
          {CUDNN_POINTWISE_DIV, std::divides()},
          {CUDNN_POINTWISE_EXP, [](float x, float) { return std::exp(x); }},
          {CUDNN_POINTWISE_LOG, [](float x, float) { return std::log(x); }},
          {CUDNN_POINTWISE_RELU_FWD, [](float x, float) { return std::max(x, 0.f); }}};
      const auto mode = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                            .value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
      const bool is_unary =
          mode == CUDNN_POINTWISE_EXP || mode == CUDNN_POINTWISE_LOG || mode == CUDNN_POINTWISE_RELU_FWD;
      write(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC),
            combined(
                read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)),
                is_unary ? Array({1, 1, 1, 1}) : read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)),
                kFunctions.at(mode)));
    }
  }

 private:
  Stored in_memory(const Descriptor& tensor) const {
    expect(addresses_.contains(tensor.id()), "each tensor is computed before it is read, or has an address");
    const void* address = addresses_.at(tensor.id());
    expect(reinterpret_cast<intptr_t>(address) % tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
           "a tensor is as aligned as it said");
    return {address, tensor.is_half(), tensor.shape(), tensor.four(CUDNN_ATTR_TENSOR_STRIDES)};
  }

  Array read(const Descriptor& tensor) const {
    return known_.contains(tensor.id()) ? known_.at(tensor.id()) : in_memory(tensor).read();
  }

  Array factor(const Descriptor& tensor) const {
    Array array = read(tensor);
    if (engine_ != kPlain) array.round_to_tf32();
    return array;
  }

  void write(const Descriptor& tensor, Array array) {
    if (!tensor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) return in_memory(tensor).write(array);
    expect(array.shape == tensor.shape(), "a result has the shape that was declared for it");
    if (tensor.is_half()) array.round_to_half();
    expect(known_.emplace(tensor.id(), std::move(array)).second, "each tensor has an identifier of its own");
  }

  Engine engine_;
  std::map<int64_t, void*> addresses_;
  std::map<int64_t, Array> known_;
};

const std::vector<Descriptor>& operations_of(const Descriptor& graph) {
  return graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

std::vector<Engine> engines_for(const Descriptor& graph) {
  const std::vector<Descriptor>& operations = operations_of(graph);
  if (!Convolution::is(operations[0]) || (operations.size() > 1 && refuses("epilogue"))) return {kCompiled};
  return {kCompiled, kNondeterministic, kTensorCore, kPlain};
}

bool can_finalize(const Descriptor& descriptor) {
  if (Convolution::is(descriptor)) {
    const Convolution conv(descriptor);
    return conv.window.fits(conv.x.shape(), conv.w.shape(), conv.y.shape());
  }
  if (descriptor.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
    expect(std::ranges::min(descriptor.shape()) > 0 &&
               std::ranges::min(descriptor.four(CUDNN_ATTR_TENSOR_STRIDES)) > 0,
           "extents and strides are positive");
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const Descriptor& configuration = descriptor.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    const bool is_attention =
        !Convolution::is(operations_of(configuration.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH))[0]);
    expect(configuration.engine != kNondeterministic && (configuration.engine == kCompiled) == is_attention,
           "an unfit engine is passed over");
    return !refuses("engine");
  }
  return true;
}

bool is_torn_down = false;

}  // namespace

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "a simulated failure of cuDNN"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  SIMULATED_CALL(cudnnStatus_t);
  // As cuDNN does for the parts that it loads on their first use.
  [[maybe_unused]] static const int kRegistered = std::atexit([] { is_torn_down = true; });
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  expect(!is_torn_down, "cuDNN is not called once exit has torn it down");
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  *handle = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete &as_descriptor(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  Descriptor& descriptor = as_descriptor(handle);
  expect(!descriptor.is_final, "a finalized descriptor is not changed");
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR)
    descriptor.values[name].assign(static_cast<const char*>(values), count * size_of(type));
  for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
    descriptor.parts[name].push_back(as_descriptor(static_cast<const cudnnBackendDescriptor_t*>(values)[i]));
    expect(descriptor.parts[name].back().is_final, "a descriptor is finalized before another takes it");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  SIMULATED_CALL(cudnnStatus_t);
  Descriptor& descriptor = as_descriptor(handle);
  descriptor.is_final = can_finalize(descriptor);
  return descriptor.is_final ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle, Name name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room, int64_t* count,
                                       void* values) {
  SIMULATED_CALL(cudnnStatus_t);
  const Descriptor& descriptor = as_descriptor(handle);
  expect(descriptor.is_final, "only a finalized descriptor is read");
  const auto give = [&](auto value, bool is_there = true) {
    *count = is_there ? 1 : 0;
    if (is_there) std::memcpy(values, &value, sizeof value);
  };
  const auto fill = [&](int64_t index, Engine engine) -> Descriptor& {
    Descriptor& target = as_descriptor(static_cast<cudnnBackendDescriptor_t*>(values)[index]);
    target.engine = engine;
    target.is_final = true;
    return target;
  };
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const Descriptor& graph = descriptor.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    const std::vector<Engine> engines = engines_for(graph);
    *count = std::ssize(engines);
    for (int64_t i = 0; i < std::min(room, *count); ++i)
      fill(i, engines[i]).parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {graph};
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    fill(0, descriptor.engine);
    *count = 1;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    give(descriptor.engine == kNondeterministic ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                : CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
         descriptor.engine != kPlain);
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
    give(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, descriptor.engine == kCompiled);
  } else {
    expect(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "it knows each attribute");
    give(kWorkspaceBytes);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variants) {
  SIMULATED_CALL(cudnnStatus_t);
  const Descriptor& pack = as_descriptor(variants);
  expect(as_descriptor(plan).is_final && pack.is_final && handle->stream != nullptr,
         "a plan is complete, and has a stream");
  const Descriptor& configuration = as_descriptor(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const std::vector<Descriptor>& operations =
      operations_of(configuration.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
  Interpreter prepared(pack, configuration.engine);
  for (const Descriptor& operation : operations) prepared.take_values(operation);
  submit(handle->stream, [=, workspace = pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)] {
    std::memset(resolve(workspace, kWorkspaceBytes), 0xff, kWorkspaceBytes);
    Interpreter interpreter = prepared;
    for (const Descriptor& operation : operations) interpreter.run(operation);
  });
  return CUDNN_STATUS_SUCCESS;
}
