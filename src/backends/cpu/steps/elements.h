// The kernels' loops for each element type, in the graph's terms.
#pragma once

#include "backends/cpu/steps/steps.h"
#include "backends/reference/loops.h"

namespace oarlock::cpu {

inline std::optional<Element> element_of(DType dtype) {
  switch (dtype) {
    // clang-format off
    case DType::kBool: return Element::kBool;
    case DType::kUInt8: return Element::kUInt8;
    case DType::kInt32: return Element::kInt32;
    case DType::kInt64: return Element::kInt64;
    case DType::kFloat32: return Element::kFloat;
    case DType::kFloat64: return Element::kDouble;
    default: return std::nullopt;
      // clang-format on
  }
}

// Whether `value` is a slice or a broadcast that costs nothing to read in place.
bool is_cheap_view(const Value& value);

// Combines two arrays, element by element. A mean is only summed.
class Combiner {
 public:
  Combiner(const Kernels& kernels, Combine combine, DType dtype)
      : op_(combine == Combine::kMax       ? VectorOp::kMax
            : combine == Combine::kMin     ? VectorOp::kMin
            : combine == Combine::kProduct ? VectorOp::kMultiply
                                           : VectorOp::kAdd),
        on_floats_(dtype == DType::kFloat32 ? kernels.map : nullptr) {
    if (const std::optional<Element> type = element_of(dtype)) loop_ = kernels.map_loop(op_, *type);
  }

  bool exists() const { return on_floats_ != nullptr || loop_ != nullptr; }

  void operator()(const void* a, const void* b, void* out, int64_t count) const {
    if (on_floats_ == nullptr) {
      loop_(a, b, nullptr, out, count);
    } else {
      on_floats_(op_, static_cast<const float*>(a), static_cast<const float*>(b), nullptr,
                 static_cast<float*>(out), count);
    }
  }

 private:
  VectorOp op_;
  decltype(Kernels::map) on_floats_;
  MapLoop loop_ = nullptr;
};

// For loops that must go one element at a time: calls `visitor(T{}, function)`, where `function` combines two
// numbers. The type is one that is_common_number accepts.
constexpr bool is_common_number(DType dtype) {
  return dtype == DType::kInt32 || dtype == DType::kInt64 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}

template <class Visitor>
void visit_combination(Combine combine, DType dtype, const Visitor& visitor) {
  const auto with = [&]<Combine kCombine>() {
    const auto function = [](auto a, auto b) { return reference::combined(kCombine, a, b); };
    if (dtype == DType::kInt32) return visitor(int32_t{}, function);
    if (dtype == DType::kInt64) return visitor(int64_t{}, function);
    return dtype == DType::kFloat32 ? visitor(float{}, function) : visitor(double{}, function);
  };
  switch (combine) {
    // clang-format off
    case Combine::kProduct: return with.template operator()<Combine::kProduct>();
    case Combine::kMax: return with.template operator()<Combine::kMax>();
    case Combine::kMin: return with.template operator()<Combine::kMin>();
    case Combine::kReplace: return with.template operator()<Combine::kReplace>();
    default: return with.template operator()<Combine::kSum>();
      // clang-format on
  }
}

}  // namespace oarlock::cpu
