// PD_Tensor.
#include <optional>

#include "api/c/boundary.h"

using namespace oarlock::c;
using paddle_infer::PlaceType;
using paddle_infer::Tensor;

void PD_TensorDestroy(PD_Tensor* tensor) { delete tensor; }

void PD_TensorReshape(PD_Tensor* tensor, size_t rank, int32_t* shape) {
  with(tensor, [&](Tensor& self) {
    const std::span extents = elements(shape, rank);
    self.Reshape(std::vector<int>(extents.begin(), extents.end()));
  });
}

PD_OneDimArrayInt32* PD_TensorGetShape(PD_Tensor* tensor) {
  return with(tensor, [](Tensor& self) { return new_array<PD_OneDimArrayInt32>(self.shape()); });
}

void PD_TensorSetLod(PD_Tensor* tensor, PD_TwoDimArraySize* lod) {
  with(tensor, [&](Tensor& self) {
    if (lod == nullptr) oarlock::fail("the LoD is a null pointer");
    std::vector<std::vector<size_t>> levels;
    for (const PD_OneDimArraySize* level : elements(lod->data, lod->size)) {
      if (level == nullptr) oarlock::fail("a level of the LoD is a null pointer");
      const std::span offsets = elements(level->data, level->size);
      levels.emplace_back(offsets.begin(), offsets.end());
    }
    self.SetLoD(levels);
  });
}

PD_TwoDimArraySize* PD_TensorGetLod(PD_Tensor* tensor) {
  return with(tensor, [](Tensor& self) {
    const std::vector<std::vector<size_t>> lod = self.lod();
    Owned<PD_TwoDimArraySize> levels(
        new_array<PD_TwoDimArraySize>(std::vector<PD_OneDimArraySize*>(lod.size())),
        PD_TwoDimArraySizeDestroy);
    std::ranges::transform(lod, levels->data, new_array<PD_OneDimArraySize, size_t>);
    return levels.release();
  });
}

const char* PD_TensorGetName(PD_Tensor* tensor) {
  return with(tensor, [](Tensor& self) { return self.name().c_str(); });
}

PD_DataType PD_TensorGetDataType(PD_Tensor* tensor) {
  return with(tensor, [](Tensor& self) { return std::optional(c_type(self.type())); }).value_or(PD_DATA_UNK);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define OARLOCK_DEFINE_ACCESS(Suffix, T)                                                                    \
  void PD_TensorCopyFromCpu##Suffix(PD_Tensor* tensor, const T* data) {                                     \
    with(tensor, [&](Tensor& self) { self.CopyFromCpu(data); });                                            \
  }                                                                                                         \
  void PD_TensorCopyToCpu##Suffix(PD_Tensor* tensor, T* data) {                                             \
    with(tensor, [&](Tensor& self) { self.CopyToCpu(data); });                                              \
  }                                                                                                         \
  T* PD_TensorMutableData##Suffix(PD_Tensor* tensor, PD_PlaceType place) {                                  \
    return with(tensor, [&](Tensor& self) { return self.mutable_data<T>(static_cast<PlaceType>(place)); }); \
  }                                                                                                         \
  T* PD_TensorData##Suffix(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {                         \
    if (place != nullptr) *place = PD_PLACE_CPU;                                                            \
    if (size != nullptr) *size = 0;                                                                         \
    return with(tensor, [&](Tensor& self) { return self.data<T>(nullptr, size); });                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

OARLOCK_DEFINE_ACCESS(Float, float)
OARLOCK_DEFINE_ACCESS(Int64, int64_t)
OARLOCK_DEFINE_ACCESS(Int32, int32_t)
OARLOCK_DEFINE_ACCESS(Uint8, uint8_t)
OARLOCK_DEFINE_ACCESS(Int8, int8_t)
