#include "backends/cpu/epilogue.h"

#include <algorithm>
#include <cmath>

namespace oarlock::cpu {

FusedEpilogue::FusedEpilogue(const Value& product)
    : result_(product), channels_(product.dim(-1).hint()), scale_(filled(1)), bias_(filled(0)) {}

std::optional<FusedEpilogue::Channels> FusedEpilogue::per_channel(const Value& value) const {
  const auto* constant = value.node().as<core::Constant>();
  if (constant == nullptr) return std::nullopt;
  const int64_t count = value.size().hint();
  if (count != 1 && !(count == channels_ && value.dim(-1).is(channels_))) return std::nullopt;
  Channels values = constant->weight->tensor().to_vector<float>();
  values.resize(channels_ + kMaxLanes, values.front());
  return values;
}

bool FusedEpilogue::absorb(Node& reader, bool allow_residual) {
  const auto* map = reader.as<core::Map>();
  if (map == nullptr || settings_.late_residual || reader.inputs.size() > 2) return false;
  if (reader.outputs[0].dtype != DType::kFloat32 || !same(reader.outputs[0].shape, result_.shape()))
    return false;
  const bool on_the_right = reader.inputs.front().is(result_);
  const Value& other = on_the_right ? reader.inputs.back() : reader.inputs.front();
  if (map->op == ScalarOp::kHardSwish && can_activate()) {
    settings_.activation = Epilogue::kHardSwish;
  } else if (other.is(result_)) {
    return false;
  } else if (const std::optional<Channels> values = per_channel(other)) {
    if (!absorb_constant(map->op, *values, on_the_right)) return false;
  } else if (map->op == ScalarOp::kAdd && allow_residual && !residual_ &&
             same(other.shape(), result_.shape())) {
    residual_ = other;
    settings_.late_residual = !can_activate();
  } else {
    return false;
  }
  result_ = Value(reader.shared_from_this(), 0);
  return true;
}

bool FusedEpilogue::absorb_constant(ScalarOp op, const Channels& values, bool on_the_right) {
  const auto transformed = [&](float (*function)(float)) {
    Channels results(values.size());
    std::ranges::transform(values, results.begin(), function);
    return results;
  };
  if (op == ScalarOp::kAdd) return absorb_affine(filled(1), values);
  if (op == ScalarOp::kMultiply) return absorb_affine(values, filled(0));
  if (op == ScalarOp::kSubtract) {
    return on_the_right ? absorb_affine(filled(1), transformed([](float x) { return -x; }))
                        : absorb_affine(filled(-1), values);
  }
  if (op == ScalarOp::kDivide)
    return on_the_right && absorb_affine(transformed([](float x) { return 1 / x; }), filled(0));
  if (op == ScalarOp::kLeaky && on_the_right && can_activate()) {
    settings_.activation = Epilogue::kLeaky;
    slopes_ = values;
    return true;
  }
  const bool uniform = std::ranges::count(values, values.front()) == std::ssize(values);
  if (!uniform || (op != ScalarOp::kMax && op != ScalarOp::kMin)) return false;
  if (can_activate()) {
    settings_.activation = Epilogue::kClamp;
    settings_.low = -INFINITY;
    settings_.high = INFINITY;
  }
  if (settings_.activation != Epilogue::kClamp || !late_scale_.empty()) return false;
  for (float* bound : {&settings_.low, &settings_.high}) {
    *bound = op == ScalarOp::kMax ? std::max(*bound, values.front()) : std::min(*bound, values.front());
  }
  return true;
}

// (x * s + b) * scale + bias = x * (s * scale) + (b * scale + bias), while all of those are finite.
bool FusedEpilogue::absorb_affine(const Channels& scale, const Channels& bias) {
  const bool early = can_activate() && (!residual_ || scale == filled(1));
  const bool first_late = !early && late_scale_.empty();
  Channels new_scale = first_late ? filled(1) : early ? scale_ : late_scale_;
  Channels new_bias = first_late ? filled(0) : early ? bias_ : late_bias_;
  for (size_t i = 0; i < scale.size(); ++i) {
    new_scale[i] *= scale[i];
    new_bias[i] = new_bias[i] * scale[i] + bias[i];
    if (!std::isfinite(new_scale[i]) || !std::isfinite(new_bias[i])) return false;
  }
  (early ? scale_ : late_scale_) = std::move(new_scale);
  (early ? bias_ : late_bias_) = std::move(new_bias);
  return true;
}

void FusedEpilogue::repeat_channels(int64_t times) {
  for (Channels* values : {&scale_, &bias_, &slopes_, &late_scale_, &late_bias_}) {
    if (values->empty()) continue;
    values->resize(channels_ * times + kMaxLanes);
    for (size_t i = channels_; i < values->size(); ++i) (*values)[i] = (*values)[i - channels_];
  }
  channels_ *= times;
}

Epilogue FusedEpilogue::view() const {
  Epilogue epilogue = settings_;
  epilogue.scale = scale_.data();
  epilogue.bias = bias_.data();
  epilogue.slopes = slopes_.data();
  epilogue.late_scale = late_scale_.empty() ? nullptr : late_scale_.data();
  epilogue.late_bias = late_bias_.data();
  return epilogue;
}

}  // namespace oarlock::cpu
