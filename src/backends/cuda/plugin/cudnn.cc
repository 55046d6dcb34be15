// Convolution and attention: the first engine on the list of cuDNN's heuristics that is fit to use.
#include <algorithm>
#include <map>

#include "backends/cuda/plugin/cudnn_graph_builder.h"

static_assert(CUDNN_VERSION >= 90500, "Oarlock needs cuDNN 9.5 or later");

namespace oarlock::cuda {
namespace {

constexpr int64_t kMostScratchBytes = 256 << 20;
constexpr int64_t kMostEngines = 32;  // Of each list.

class ExecutionPlan final : public ChosenAlgorithm {
 public:
  ExecutionPlan(cudnnHandle_t library, const Operation& operation, std::vector<Descriptor> parts,
                Descriptor plan)
      : library_(library),
        operation_(operation),
        scale_(static_cast<float>(operation.scale)),
        parts_(std::move(parts)),
        plan_(std::move(plan)) {
    plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &scratch_bytes);
  }

  void execute(void* const* tensors, void* scratch) override {
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    for (int role = 0; role < kRoles; ++role) {
      if (tensors[role] == nullptr) continue;
      ids.push_back(role + 1);
      addresses.push_back(static_cast<char*>(tensors[role]) +
                          operation_.tensors[role].offset * operation_.element_size());
    }
    if (operation_.kind == OperationKind::kAttention) {
      ids.push_back(kScaleId);
      addresses.push_back(&scale_);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
             addresses.data())
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, scratch)
        .finalize();
    OARLOCK_CHECKED(cudnnBackendExecute, library_, plan_.get(), pack.get());
  }

 private:
  cudnnHandle_t library_;
  Operation operation_;
  float scale_;
  std::vector<Descriptor> parts_;  // The plan is destroyed before these.
  Descriptor plan_;
};

std::vector<Descriptor> ranked_configurations(const Descriptor& heuristics) {
  const auto results = CUDNN_ATTR_ENGINEHEUR_RESULTS;
  const int64_t count =
      std::min(heuristics.read(results, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr), kMostEngines);
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> handles(count);
  for (cudnnBackendDescriptor_t& handle : handles)
    handle = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const int64_t filled =
      count > 0 ? heuristics.read(results, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, handles.data()) : 0;
  configurations.erase(configurations.begin() + std::min(filled, count), configurations.end());
  return configurations;
}

template <class Note, size_t kMostNotes>
std::vector<Note> notes_of(const Descriptor& engine, Descriptor::Name name,
                           cudnnBackendAttributeType_t type) {
  std::vector<Note> notes(kMostNotes);
  notes.resize(std::min<size_t>(engine.read(name, type, kMostNotes, notes.data()), kMostNotes));
  return notes;
}

bool is_fit(const Descriptor& configuration, const Operation& operation) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
  for (const auto note : notes_of<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT>(
           engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)) {
    // On float32, tensor cores mean TF32.
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && operation.half == 0 && operation.allows_tf32 == 0)
      return false;
    constexpr std::array kInexact{
        CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
        CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,    CUDNN_NUMERICAL_NOTE_FFT,
        CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,   CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};
    if (std::ranges::count(kInexact, note) != 0) return false;
  }
  // Compiling for each layer at each shape would take seconds. Attention has no other engines.
  const auto behaviour = notes_of<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT>(
      engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  return operation.kind == OperationKind::kAttention ||
         std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

class Cudnn final : public Library {
 public:
  explicit Cudnn(CUstream stream) {
    cudnnHandle_t handle = nullptr;
    OARLOCK_CHECKED(cudnnCreate, &handle);
    handle_.reset(handle);
    OARLOCK_CHECKED(cudnnSetStream, handle, stream);
  }

  std::unique_ptr<ChosenAlgorithm> choose(const Operation& operation) override {
    if (operation.kind != OperationKind::kAttention) return choose(operation, false);
    const size_t version = cudnnGetVersion();
    // NVIDIA's own front end refuses the attention of these versions, and PyTorch keeps a single key from
    // cuDNN.
    if (version == 91000 || version == 91001 || operation.tensors[kWeight].shape[3] == 1) return nullptr;
    std::unique_ptr<ChosenAlgorithm> for_any_shape = choose(operation, true);
    return for_any_shape ? std::move(for_any_shape) : choose(operation, false);
  }

 private:
  std::unique_ptr<ChosenAlgorithm> choose(const Operation& operation, bool for_any_shape) {
    try {
      const OperationGraph described = describe(operation, handle_.get(), for_any_shape);
      const Descriptor* kernels = for_any_shape ? &kernel_cache(operation, described) : nullptr;
      for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        if (auto plan = first_fit(operation, described, mode, kernels)) return plan;
      }
      return nullptr;
    } catch (const Declined&) {
      return nullptr;
    }
  }

  std::unique_ptr<ChosenAlgorithm> first_fit(const Operation& operation, const OperationGraph& described,
                                             cudnnBackendHeurMode_t mode, const Descriptor* kernels) const {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, described.graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    try {
      heuristics.finalize();
    } catch (const Declined&) {
      return nullptr;  // The other list may still have an engine.
    }
    for (const Descriptor& configuration : ranked_configurations(heuristics)) {
      if (!is_fit(configuration, operation)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (kernels != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, *kernels);
      // Whatever keeps one engine from being built, the next may do.
      if (cudnnBackendFinalize(plan.get()) != CUDNN_STATUS_SUCCESS) continue;
      std::vector<Descriptor> parts = described.parts;
      parts.insert(parts.end(), {described.graph, heuristics, configuration});
      auto chosen = std::make_unique<ExecutionPlan>(handle_.get(), operation, std::move(parts), plan);
      if (chosen->scratch_bytes <= kMostScratchBytes) return chosen;
    }
    return nullptr;
  }

  // One serves the graphs that differ only in their extents, so that a new length compiles nothing.
  const Descriptor& kernel_cache(const Operation& operation, const OperationGraph& described) {
    const std::array key{int64_t{operation.has(kBias)}, operation.tensors[kInput].shape[3],
                         operation.tensors[kOutput].shape[3]};
    if (const auto known = kernel_caches_.find(key); known != kernel_caches_.end())
      return known->second.kernels;
    Descriptor kernels(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
    kernels.set(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, described.graph).finalize();
    return kernel_caches_.emplace(key, KernelCache{described, kernels}).first->second.kernels;
  }

  struct KernelCache {
    OperationGraph first;
    Descriptor kernels;
  };

  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<std::array<int64_t, 3>, KernelCache> kernel_caches_;
};

}  // namespace

std::unique_ptr<Library> open_cudnn(CUstream stream) { return std::make_unique<Cudnn>(stream); }

}  // namespace oarlock::cuda
