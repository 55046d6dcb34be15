#include "api/data_type.h"

#include <algorithm>
#include <array>

namespace oarlock {
namespace {

// In the order of paddle_infer::DataType.
constexpr std::array kTypes{DType::kFloat32,  DType::kInt64,   DType::kInt32,     DType::kUInt8,
                            DType::kInt8,     DType::kFloat16, DType::kBool,      DType::kFloat64,
                            DType::kBFloat16, DType::kInt16,   DType::kComplex64, DType::kComplex128};

}  // namespace

std::optional<DType> engine_type(paddle_infer::DataType type) {
  if (static_cast<size_t>(type) >= kTypes.size()) return std::nullopt;
  return kTypes[type];
}

paddle_infer::DataType public_type(DType dtype) {
  return static_cast<paddle_infer::DataType>(std::ranges::find(kTypes, dtype) - kTypes.begin());
}

}  // namespace oarlock

int paddle_infer::GetNumBytesOfDataType(DataType dtype) {
  const std::optional<oarlock::DType> known = oarlock::engine_type(dtype);
  return known ? static_cast<int>(oarlock::size_of(*known)) : -1;
}
