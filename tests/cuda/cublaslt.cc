// cuBLASLt: D = epilogue(alpha op(A) op(B) + beta C), of column-major matrices.
#include <cublasLt.h>

#include <algorithm>
#include <cstring>

#include "arrays.h"
#include "simulator.h"

using namespace simulator;

namespace {

constexpr size_t kWorkspaceBytes = 1000;

struct Matrices {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t count = 1;
  int64_t stride = 0;

  // Turned, which makes the columns rows.
  Stored at(const void* address) const {
    return {address, type == CUDA_R_16F, {1, count, columns, rows}, {0, stride, leading, 1}};
  }
};

struct Description {
  cublasComputeType_t compute;
  int32_t transpose_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = 0;
};

template <class T>
T& as(void* handle) {
  return *static_cast<T*>(handle);
}

template <class T>
cublasStatus_t take(T& member, const void* value, size_t bytes) {
  expect(bytes == sizeof member, "an attribute has the size that cublasLt.h gives it");
  std::memcpy(&member, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Handle, class T>
cublasStatus_t create(Handle* handle, T value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "a simulated failure of cuBLASLt"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  SIMULATED_CALL(cublasStatus_t);
  return create(handle, 0);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Matrices>(layout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy<Description>(description);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference());
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  expect(rows > 0 && columns > 0 && leading >= static_cast<int64_t>(rows),
         "a matrix has elements, and its columns do not overlap");
  return create(layout, Matrices{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  expect(scale == CUDA_R_32F, "alpha and beta are floats");
  return create(description, Description{compute});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t bytes) {
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return take(as<Matrices>(layout).count, value, bytes);
  expect(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "it knows each attribute");
  return take(as<Matrices>(layout).stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t name, const void* value,
                                              size_t bytes) {
  if (name == CUBLASLT_MATMUL_DESC_TRANSA)
    return take(as<Description>(description).transpose_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return take(as<Description>(description).epilogue, value, bytes);
  expect(name == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "it knows each attribute");
  return take(as<Description>(description).bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return take(as<Preference>(preference).workspace_bytes, value, bytes);
  expect(name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, "it knows each attribute");
  return take(as<Preference>(preference).reductions, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int /*room*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  SIMULATED_CALL(cublasStatus_t);
  const bool has_epilogue = as<Description>(description).epilogue != CUBLASLT_EPILOGUE_DEFAULT;
  *count =
      as<Preference>(preference).workspace_bytes < kWorkspaceBytes || (has_epilogue && refuses("epilogue"))
          ? 0
          : 1;
  results[0] = {.workspaceSize = kWorkspaceBytes, .state = CUBLAS_STATUS_SUCCESS};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  SIMULATED_CALL(cublasStatus_t);
  const Description settings = as<Description>(description);
  for (const void* address : std::initializer_list<const void*>{a, b, c, d, workspace, settings.bias})
    expect(reinterpret_cast<uintptr_t>(address) % 256 == 0,
           "addresses are as aligned as the preference said");
  expect(workspace_bytes >= kWorkspaceBytes && d != a && d != b,
         "a product has its workspace, and a result of its own");
  const Stored left = as<Matrices>(a_layout).at(a), right = as<Matrices>(b_layout).at(b);
  const Stored added = as<Matrices>(c_layout).at(c), result = as<Matrices>(d_layout).at(d);
  submit(stream, [=, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
    std::memset(resolve(workspace, kWorkspaceBytes), 0xff, kWorkspaceBytes);
    Array x = right.read(),
          w = settings.transpose_a == CUBLAS_OP_T ? left.read().transposed({0, 1, 3, 2}) : left.read();
    if (settings.compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
      x.round_to_tf32();
      w.round_to_tf32();
    }
    Array y = product(x, w);
    for (float& value : y.values) value *= scale;
    if (kept != 0) y = combined(y, added.read(), [&](float sum, float old) { return sum + kept * old; });
    if ((settings.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)
      y = combined(y, Stored{settings.bias, result.half, {1, 1, 1, y.shape[3]}, {0, 0, 0, 1}}.read(),
                   std::plus());
    if ((settings.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) {
      for (float& value : y.values) value = std::max(value, 0.f);
    }
    result.write(y);
  });
  return CUBLAS_STATUS_SUCCESS;
}
