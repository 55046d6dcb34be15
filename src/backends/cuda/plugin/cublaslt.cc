// Matrix products. cuBLASLt's matrices are column-major, so it is asked for output' = weight' input'.
#include <cublasLt.h>

#include <algorithm>

#include "backends/cuda/plugin/libraries.h"

namespace oarlock::cuda {
namespace {

constexpr uint64_t kMostScratchBytes = 32 << 20;  // What cuBLAS's manual recommends for Hopper.

void check(cublasStatus_t status, const char* function) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string(function) + ": " + cublasLtGetStatusString(status));
}

using Matrices = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// The row-major matrices of `layout`, as cuBLASLt sees them: turned, unless `by_columns` says that they are
// stored so.
Matrices describe(const LayoutOf<int64_t>& layout, cudaDataType type, bool by_columns = false) {
  const int along = by_columns ? 2 : 3, across = by_columns ? 3 : 2;
  cublasLtMatrixLayout_t handle = nullptr;
  OARLOCK_CHECKED(cublasLtMatrixLayoutCreate, &handle, type, layout.shape[along], layout.shape[across],
                  layout.strides[across]);
  Matrices matrices(handle);
  if (const auto count = static_cast<int32_t>(layout.shape[1]); count > 1) {
    const int64_t stride = layout.strides[1];
    OARLOCK_CHECKED(cublasLtMatrixLayoutSetAttribute, handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                    sizeof count);
    OARLOCK_CHECKED(cublasLtMatrixLayoutSetAttribute, handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                    &stride, sizeof stride);
  }
  return matrices;
}

class Product final : public ChosenAlgorithm {
 public:
  Product(cublasLtHandle_t library, CUstream stream, const Operation& operation)
      : library_(library), stream_(stream) {
    const cudaDataType type = operation.half != 0 ? CUDA_R_16F : CUDA_R_32F;
    const bool tf32 = operation.half == 0 && operation.allows_tf32 != 0;
    cublasLtMatmulDesc_t handle = nullptr;
    OARLOCK_CHECKED(cublasLtMatmulDescCreate, &handle,
                    tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    description_.reset(handle);

    const LayoutOf<int64_t>& weight = operation.tensors[kWeight];
    const bool by_columns = weight.strides[2] == 1 && weight.strides[3] == weight.shape[2];
    weight_ = describe(weight, type, by_columns);
    input_ = describe(operation.tensors[kInput], type);
    output_ = describe(operation.tensors[kOutput], type);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);

    const bool relu = operation.relu != 0;
    if (operation.has(kBias)) {
      set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE,
                    relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
      set<intptr_t>(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                    kDeviceAlignment);  // The heuristics see its alignment.
    } else if (relu) {
      set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    }
  }

  // A preference assumes addresses that are multiples of 256, as these are.
  bool ask_heuristics() {
    cublasLtMatmulPreference_t preference = nullptr;
    OARLOCK_CHECKED(cublasLtMatmulPreferenceCreate, &preference);
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
    // Partial sums are neither kept in float16 nor added in whatever order they finish.
    const uint32_t partial_sums = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    OARLOCK_CHECKED(cublasLtMatmulPreferenceSetAttribute, preference,
                    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kMostScratchBytes, sizeof kMostScratchBytes);
    OARLOCK_CHECKED(cublasLtMatmulPreferenceSetAttribute, preference,
                    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &partial_sums, sizeof partial_sums);
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(library_, description_.get(), weight_.get(), input_.get(),
                                       output_.get(), output_.get(), preference, 1, &choice_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return false;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    scratch_bytes = static_cast<int64_t>(choice_.workspaceSize);
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  void execute(void* const* tensors, void* scratch) override {
    if (tensors[kBias] != nullptr) set<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, tensors[kBias]);
    const bool adds = tensors[kExtra] != nullptr;
    const float alpha = 1, beta = adds ? 1 : 0;
    OARLOCK_CHECKED(cublasLtMatmul, library_, description_.get(), &alpha, tensors[kWeight], weight_.get(),
                    tensors[kInput], input_.get(), &beta, tensors[adds ? kExtra : kOutput], output_.get(),
                    tensors[kOutput], output_.get(), &choice_.algo, scratch, choice_.workspaceSize, stream_);
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    OARLOCK_CHECKED(cublasLtMatmulDescSetAttribute, description_.get(), attribute, &value, sizeof value);
  }

  cublasLtHandle_t library_;
  CUstream stream_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description_;
  Matrices weight_, input_, output_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

class CublasLt final : public Library {
 public:
  explicit CublasLt(CUstream stream) : stream_(stream) {
    cublasLtHandle_t handle = nullptr;
    OARLOCK_CHECKED(cublasLtCreate, &handle);
    handle_.reset(handle);
  }

  std::unique_ptr<ChosenAlgorithm> choose(const Operation& operation) override {
    for (const LayoutOf<int64_t>& tensor : operation.tensors) {
      if (std::max({tensor.shape[1], tensor.shape[2], tensor.shape[3]}) > INT32_MAX) return nullptr;
    }
    auto product = std::make_unique<Product>(handle_.get(), stream_, operation);
    return product->ask_heuristics() ? std::move(product) : nullptr;
  }

 private:
  CUstream stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace

std::unique_ptr<Library> open_cublaslt(CUstream stream) { return std::make_unique<CublasLt>(stream); }

}  // namespace oarlock::cuda
