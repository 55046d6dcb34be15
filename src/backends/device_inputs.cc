#include "backends/device_inputs.h"

#include "graph/node.h"

namespace oarlock {
namespace {

thread_local DeviceInputs* current = nullptr;

}  // namespace

DeviceInputs::DeviceInputs(Download download)
    : download_(std::move(download)), outer_(std::exchange(current, this)) {}

DeviceInputs::~DeviceInputs() { current = outer_; }

void DeviceInputs::add(const Tensor& twin, const void* original) {
  // Sizes may depend on the elements of a small tensor, which are then read while binding.
  if (twin.size() <= core::Input::kMaxSampleSize) return download_(twin, original);
  unfetched_.push_back({twin, original});
}

const void* DeviceInputs::find(const Tensor& tensor) {
  if (current == nullptr) return nullptr;
  for (const Input& input : current->unfetched_) {
    if (input.twin.bytes() == tensor.bytes()) return input.original;
  }
  return nullptr;
}

void DeviceInputs::fetch(std::span<const Tensor> tensors) {
  if (current == nullptr) return;
  std::erase_if(current->unfetched_, [&](const Input& input) {
    const bool is_wanted = std::ranges::find(tensors, input.twin.bytes(), &Tensor::bytes) != tensors.end();
    if (is_wanted) current->download_(input.twin, input.original);
    return is_wanted;
  });
}

void DeviceInputs::fetch_all() {
  if (current == nullptr) return;
  for (const Input& input : std::exchange(current->unfetched_, {}))
    current->download_(input.twin, input.original);
}

}  // namespace oarlock
