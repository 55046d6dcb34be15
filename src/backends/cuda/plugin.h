// The interface of liboarlock_cuda.so, which alone knows the driver, NVRTC, cuBLASLt and cuDNN. Only plain
// data crosses it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace oarlock::cuda {

inline constexpr int32_t kInterfaceVersion = 2;

// Of all memory that is given to `execute`.
inline constexpr int64_t kDeviceAlignment = 256;

enum class MemoryKind : int32_t { kDevice, kPinned };

// Work for cuBLASLt or cuDNN: activation(operation(input, weight) + bias + extra), except for attention.
//
//                           kInput       kWeight          kBias        kExtra       kOutput
//   kProduct                [1,B,M,K]    [1,B,K,N]        [1,1,1,N]    as kOutput   [1,B,M,N]
//   kConvolution            [N,C,H,W]    [O,C/groups,..]  [1,O,1,1]    as kOutput   [N,O,H,W]
//   kTransposedConvolution  [N,C,H,W]    [C,O,..]                                   [N,O,H,W]
//   kAttention              [B,H,Q,D]    keys [B,H,D,K]   [B,H,Q,K]    [B,H,K,E]    [B,H,Q,E]
//
// Attention is softmax(input weight * scale + bias) extra, where the bias's B and H may be 1.
enum class OperationKind : int64_t { kProduct, kConvolution, kTransposedConvolution, kAttention };
enum Role : uint8_t { kInput, kWeight, kBias, kExtra, kOutput, kRoles };

// In elements. An absent tensor is all zeros.
template <class Number>
struct LayoutOf {
  std::array<Number, 4> shape, strides;
  Number offset;
};

// It has no padding, so its bytes can be compared.
struct Operation {
  struct Axis {
    int64_t stride, dilation, before, after;
  };

  OperationKind kind;
  int64_t half;  // Of every tensor, which is otherwise float32. Sums are float32 either way.
  int64_t allows_tf32, relu;
  double scale;
  std::array<Axis, 2> window;
  std::array<LayoutOf<int64_t>, kRoles> tensors;

  bool has(Role role) const { return tensors[role].shape[0] != 0; }
  int64_t element_size() const { return half != 0 ? 2 : 4; }
};

// A block has `lanes` threads along x and `lines` along y.
struct Grid {
  uint32_t blocks, lanes, lines;
};

// Each function returns null, or a message that lasts until that thread's next call. Any thread may call any
// function, but a stream and its plans serve one thread at a time.
struct Plugin {
  using Message = const char*;

  int32_t interface_version;

  // A GPU is never closed. `identity` names all that compiled code depends on.
  Message (*open)(int32_t index, void** gpu, const char** identity);

  // The address is null if there is no room.
  Message (*allocate)(void* gpu, MemoryKind kind, size_t bytes, void** address);
  Message (*free)(void* gpu, MemoryKind kind, void* address);
  Message (*owns)(void* gpu, const void* address, bool* answer);

  // `image` lasts until that thread's next compilation. Modules are never unloaded.
  Message (*compile)(void* gpu, const char* source, const char** image, size_t* bytes);
  Message (*load)(void* gpu, const char* image, void** module);
  Message (*find_kernel)(void* gpu, void* module, const char* name, void** kernel);

  Message (*open_stream)(void* gpu, void** stream);
  Message (*close_stream)(void* gpu, void* stream);

  // For these two, a null stream is CUDA's default one.
  Message (*copy)(void* gpu, void* stream, void* target, const void* source, size_t bytes);
  Message (*wait)(void* gpu, void* stream);

  // The kernel's one parameter is an array of 64-bit words.
  Message (*launch)(void* gpu, void* stream, void* kernel, Grid grid, const int64_t* words);

  // Chooses by heuristics, and runs nothing. The plan is null if the library cannot do the operation.
  Message (*plan)(void* gpu, void* stream, const Operation* operation, void** plan, int64_t* scratch_bytes);
  Message (*free_plan)(void* gpu, void* plan);
  Message (*execute)(void* gpu, void* plan, void* const* tensors, void* scratch);

  // Between these two, launches and executions are recorded and not run.
  Message (*begin_capture)(void* gpu, void* stream);
  Message (*end_capture)(void* gpu, void* stream, void** graph);
  Message (*replay)(void* gpu, void* stream, void* graph);
  Message (*free_graph)(void* gpu, void* graph);
};

}  // namespace oarlock::cuda

// Gives the Plugin.
extern "C" __attribute__((visibility("default"))) const void* oarlock_cuda();
