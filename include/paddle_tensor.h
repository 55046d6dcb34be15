// Element types, and the handle through which a predictor's inputs are set and its outputs read.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "paddle_infer_declare.h"

namespace paddle_infer {

// Paddle's own types end at BFLOAT16.
enum DataType : int {
  FLOAT32,
  INT64,
  INT32,
  UINT8,
  INT8,
  FLOAT16,
  BOOL,
  FLOAT64,
  BFLOAT16,
  INT16,
  COMPLEX64,
  COMPLEX128,
};

enum class PlaceType { kUNK = -1, kCPU, kGPU, kXPU, kIPU, kCUSTOM };
enum class DataLayout { kUNK = -1, kAny, kNHWC, kNCHW };

// The bits of a 16-bit float.
struct float16 {
  uint16_t x;
};
struct bfloat16 {
  uint16_t x;
};

// -1 for a number that is no DataType.
PD_INFER_DECL int GetNumBytesOfDataType(DataType dtype);

}  // namespace paddle_infer

namespace oarlock {

class Handle;

template <paddle_infer::DataType kType>
using DataTypeIs = std::integral_constant<paddle_infer::DataType, kType>;

// clang-format off
template <class T> struct DataTypeOf;
template <class T> struct DataTypeOf<const T> : DataTypeOf<T> {};
template <> struct DataTypeOf<float> : DataTypeIs<paddle_infer::FLOAT32> {};
template <> struct DataTypeOf<int64_t> : DataTypeIs<paddle_infer::INT64> {};
template <> struct DataTypeOf<int32_t> : DataTypeIs<paddle_infer::INT32> {};
template <> struct DataTypeOf<uint8_t> : DataTypeIs<paddle_infer::UINT8> {};
template <> struct DataTypeOf<int8_t> : DataTypeIs<paddle_infer::INT8> {};
template <> struct DataTypeOf<paddle_infer::float16> : DataTypeIs<paddle_infer::FLOAT16> {};
template <> struct DataTypeOf<bool> : DataTypeIs<paddle_infer::BOOL> {};
template <> struct DataTypeOf<double> : DataTypeIs<paddle_infer::FLOAT64> {};
template <> struct DataTypeOf<paddle_infer::bfloat16> : DataTypeIs<paddle_infer::BFLOAT16> {};
template <> struct DataTypeOf<int16_t> : DataTypeIs<paddle_infer::INT16> {};
template <> struct DataTypeOf<std::complex<float>> : DataTypeIs<paddle_infer::COMPLEX64> {};
template <> struct DataTypeOf<std::complex<double>> : DataTypeIs<paddle_infer::COMPLEX128> {};
// clang-format on

}  // namespace oarlock

namespace paddle_infer {

// A view of one input or output. It stays valid over runs and shapes, and even outlives its predictor.
class PD_INFER_DECL Tensor {
 public:
  explicit Tensor(std::shared_ptr<oarlock::Handle> handle);
  virtual ~Tensor();

  // For an input, before its data.
  void Reshape(const std::vector<int>& shape);

  // Copies as many elements as the shape holds. T becomes the input's type.
  template <typename T>
  void CopyFromCpu(const T* data) {
    CopyFrom(oarlock::DataTypeOf<T>::value, data);
  }

  // T must be the tensor's type.
  template <typename T>
  void CopyToCpu(T* data) const {
    CopyTo(oarlock::DataTypeOf<T>::value, data);
  }

  // The memory that runs read this input from. It stays in place until the input grows.
  template <typename T>
  T* mutable_data(PlaceType place) {
    return static_cast<T*>(MutableData(oarlock::DataTypeOf<T>::value, place));
  }

  // The elements and their number. An output's last until the next run.
  template <typename T>
  T* data(PlaceType* place, int* size) const {
    return static_cast<T*>(Data(oarlock::DataTypeOf<T>::value, place, size));
  }

  // Each later run reads this input from `data`, or leaves this output there.
  template <typename T>
  void ShareExternalData(const T* data, const std::vector<int>& shape, PlaceType place,
                         DataLayout /*layout*/ = DataLayout::kNCHW) {
    Share(oarlock::DataTypeOf<T>::value, data, shape, place);
  }

  // {0} until the tensor is set or computed.
  std::vector<int> shape() const;

  // Offsets, outermost level first: {{0, 3, 5}} is two sequences, of 3 and 2 rows.
  void SetLoD(const std::vector<std::vector<size_t>>& lod);
  std::vector<std::vector<size_t>> lod() const;

  const std::string& name() const;
  DataType type() const;
  PlaceType place() const { return PlaceType::kCPU; }

 private:
  void CopyFrom(DataType dtype, const void* data);
  void CopyTo(DataType dtype, void* data) const;
  void* MutableData(DataType dtype, PlaceType place);
  void* Data(DataType dtype, PlaceType* place, int* size) const;
  void Share(DataType dtype, const void* data, const std::vector<int>& shape, PlaceType place);

  std::shared_ptr<oarlock::Handle> handle_;
};

}  // namespace paddle_infer
