/* The C interface of liboarlock_tensorrt.so, which alone knows CUDA and TensorRT. It takes ONNX and host
 * memory.
 *
 * A function that can fail returns null, or a message that lasts until that thread's next call. Any thread
 * may call any function, but a context serves one thread at a time. */
#pragma once

#include <stddef.h>  // NOLINT(modernize-deprecated-headers)
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

enum { kOarlockTensorRtInterface = 1 };

/* The least, the usual and the greatest shape of an input. */
struct OarlockInputRange {
  const char* name;
  int32_t holds_extents; /* If not 0, the input is int64 of rank 1 and these bound its values instead. */
  int32_t count;
  const int64_t *least, *usual, *greatest;
};

struct OarlockBuild {
  int32_t device;
  int32_t optimization_level;
  int64_t workspace_bytes;
  const void* onnx;
  size_t onnx_bytes;
  const struct OarlockInputRange* inputs;
  size_t input_count;

  void* caller;
  int32_t (*is_cancelled)(void* caller);
  void (*take_plan)(void* caller, const void* plan, size_t bytes);
};

struct OarlockHostTensor {
  const char* name;
  int32_t rank;
  const int64_t* shape;
  void* data;
  size_t bytes;
};

struct OarlockTensorRt {
  int32_t interface_version;

  /* `identity` lasts as a message does, and names all that a plan depends on: the GPU and the versions. */
  const char* (*identify)(int32_t device, const char** identity);

  const char* (*build)(const struct OarlockBuild* build);
  const char* (*load_engine)(int32_t device, const void* plan, size_t bytes, void** engine);
  void (*free_engine)(void* engine);
  const char* (*open_context)(void* engine, void** context);
  void (*close_context)(void* context);

  /* Fills the outputs, whose shapes it checks, and returns when they are complete. */
  const char* (*run)(void* context, const struct OarlockHostTensor* inputs, size_t input_count,
                     const struct OarlockHostTensor* outputs, size_t output_count);
};

__attribute__((visibility("default"))) const struct OarlockTensorRt* oarlock_tensorrt(void);

#ifdef __cplusplus
}
#endif
