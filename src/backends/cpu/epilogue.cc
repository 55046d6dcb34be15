#include "backends/cpu/epilogue.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/quantization.h"

namespace oarlock::cpu {
namespace {

constexpr size_t kMaxStages = 24;

bool is_uniform(const std::vector<float>& values) {
  return std::ranges::count(values, values.front()) == std::ssize(values);
}

bool is_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float x) { return std::isfinite(x); });
}

}  // namespace

FusedEpilogue::FusedEpilogue(const Value& sums, const Abilities& abilities)
    : result_(sums), abilities_(abilities), channels_(abilities.per_channel ? sums.dim(-1).hint() : 1) {}

std::optional<FusedEpilogue::Channels> FusedEpilogue::per_channel(const Value& value) const {
  const auto* constant = value.node().as<core::Constant>();
  if (constant == nullptr) return std::nullopt;
  const int64_t count = value.size().hint();
  if (count != 1 && !(count == channels_ && value.dim(-1).is(channels_))) return std::nullopt;
  Channels values = constant->weight->tensor().to_vector<float>();
  values.resize(channels_ + kMaxLanes, values.front());
  return values;
}

bool FusedEpilogue::absorb(Node& reader) {
  if (stages_.size() >= kMaxStages || !(absorb_quantization(reader) || absorb_map(reader))) return false;
  result_ = Value(reader.shared_from_this(), 0);
  return true;
}

bool FusedEpilogue::absorb_quantization(const Node& reader) {
  if (!abilities_.quantizes) return false;
  if (const auto* dequantize = host_function<Dequantize>(reader)) {
    add_affine(filled(dequantize->scale), filled(0));
    return true;
  }
  const auto* quantize = host_function<Quantize>(reader);
  if (quantize == nullptr) return false;
  add_affine(filled(quantize->factor), filled(0));
  add_clamp(quantize->low, quantize->high);
  stages_.push_back({quantize->ties_away ? EpilogueStage::kRoundAway : EpilogueStage::kRoundEven});
  return true;
}

bool FusedEpilogue::absorb_map(const Node& reader) {
  const auto* map = reader.as<core::Map>();
  if (map == nullptr || reader.inputs.size() > 2 || reader.outputs[0].dtype != DType::kFloat32 ||
      !same(reader.outputs[0].shape, result_.shape()))
    return false;
  if (map->op == ScalarOp::kHardSwish) {
    stages_.push_back({EpilogueStage::kHardSwish});
    return true;
  }
  const bool on_the_right = reader.inputs.front().is(result_);
  const Value& other = on_the_right ? reader.inputs.back() : reader.inputs.front();
  if (other.is(result_)) return false;
  if (const std::optional<Channels> values = per_channel(other))
    return absorb_constant(map->op, *values, on_the_right);
  if (map->op != ScalarOp::kAdd || !abilities_.residual || residual_ || !same(other.shape(), result_.shape()))
    return false;
  const Dequantize* bytes = abilities_.quantizes ? host_function<Dequantize>(other.node()) : nullptr;
  residual_ = bytes != nullptr ? other.node().inputs[0] : other;
  stages_.push_back(bytes != nullptr ? Stage{.kind = EpilogueStage::kAddBytes, .scale = filled(bytes->scale)}
                                     : Stage{EpilogueStage::kAddFloats});
  return true;
}

bool FusedEpilogue::absorb_constant(ScalarOp op, const Channels& values, bool on_the_right) {
  const auto transformed = [&](float (*function)(float)) {
    Channels results(values.size());
    std::ranges::transform(values, results.begin(), function);
    return results;
  };
  const auto affine = [&](Channels scale, Channels bias) {
    if (!is_finite(scale) || !is_finite(bias)) return false;
    add_affine(std::move(scale), std::move(bias));
    return true;
  };
  if (op == ScalarOp::kAdd) return affine(filled(1), values);
  if (op == ScalarOp::kMultiply) return affine(values, filled(0));
  if (op == ScalarOp::kSubtract)
    return on_the_right ? affine(filled(1), transformed([](float x) { return -x; }))
                        : affine(filled(-1), values);
  if (op == ScalarOp::kDivide)
    return on_the_right && affine(transformed([](float x) { return 1 / x; }), filled(0));
  if (op == ScalarOp::kLeaky && on_the_right) {
    stages_.push_back({.kind = EpilogueStage::kLeaky, .scale = values});
    return true;
  }
  if (!is_uniform(values) || (op != ScalarOp::kMax && op != ScalarOp::kMin)) return false;
  op == ScalarOp::kMax ? add_clamp(values.front(), INFINITY) : add_clamp(-INFINITY, values.front());
  return true;
}

void FusedEpilogue::add_affine(Channels scale, Channels bias) {
  if (scale == filled(1) && bias == filled(0)) return;
  const Stage* last = stages_.empty() ? nullptr : &stages_.back();
  // clamp(y, low, high) * s + b = clamp(y * s + b, low * s + b, high * s + b) for s > 0
  if (last != nullptr && last->kind == EpilogueStage::kClamp && is_uniform(scale) && is_uniform(bias) &&
      scale[0] > 0) {
    const float low = last->low * scale[0] + bias[0];
    const float high = last->high * scale[0] + bias[0];
    stages_.pop_back();
    add_affine(std::move(scale), std::move(bias));
    return add_clamp(low, high);
  }
  // (y * s + b) * scale + bias = y * (s * scale) + (b * scale + bias), while all of those are finite.
  if (last != nullptr && last->kind == EpilogueStage::kAffine) {
    Stage merged = *last;
    for (size_t i = 0; i < scale.size(); ++i) {
      merged.scale[i] *= scale[i];
      merged.bias[i] = merged.bias[i] * scale[i] + bias[i];
    }
    if (is_finite(merged.scale) && is_finite(merged.bias)) {
      stages_.back() = std::move(merged);
      return;
    }
  }
  stages_.push_back({.kind = EpilogueStage::kAffine, .scale = std::move(scale), .bias = std::move(bias)});
}

void FusedEpilogue::add_clamp(float low, float high) {
  if (stages_.empty() || stages_.back().kind != EpilogueStage::kClamp)
    stages_.push_back({EpilogueStage::kClamp, -INFINITY, INFINITY});
  for (float* bound : {&stages_.back().low, &stages_.back().high})
    *bound = std::min(std::max(*bound, low), high);
}

void FusedEpilogue::repeat_channels(int64_t times) {
  for (Stage& stage : stages_) {
    for (Channels* values : {&stage.scale, &stage.bias}) {
      if (values->empty()) continue;
      values->resize(channels_ * times + kMaxLanes);
      for (size_t i = channels_; i < values->size(); ++i) (*values)[i] = (*values)[i - channels_];
    }
  }
  channels_ *= times;
}

Epilogue FusedEpilogue::view() {
  viewed_.clear();
  for (const Stage& stage : stages_)
    viewed_.push_back({stage.kind, stage.low, stage.high, stage.scale.data(), stage.bias.data()});
  return {viewed_.data(), viewed_.data() + viewed_.size(), result_.dtype() == DType::kInt8};
}

}  // namespace oarlock::cpu
