#include "backends/cuda/lane.h"

#include "base/fork.h"

namespace oarlock::cuda {

Lane::Lane(const Device& device) : device_(device) {
  void* stream = nullptr;
  device.call(&Plugin::open_stream, &stream);
  stream_ = device.own(stream, &Plugin::close_stream);
}

// Growing is slow and outdates the captured graphs, so it leaves room to spare where there is any.
std::byte* Lane::reserve(Block& block, MemoryKind kind, int64_t bytes) {
  if (bytes > block.bytes) {
    const int64_t ample = block.bytes == 0 ? bytes : checked_add(bytes, bytes / 2);
    block = {};
    try {
      block = {device_.allocate(kind, ample), ample};
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kExhausted) throw;
      block = {device_.allocate(kind, bytes), bytes};
    }
  }
  return static_cast<std::byte*>(block.memory.get());
}

int64_t Lane::shrink(int64_t kept) {
  int64_t freed = 0;
  for (Block* block : {&arena_, &staging_}) {
    if (block->bytes > kept) freed += std::exchange(*block, {}).bytes;
  }
  return freed;
}

LibraryPlan Lane::plan(const Operation& operation) {
  constexpr size_t kMostPlans = 4096;  // Those that are in use outlive the table.
  std::string key(reinterpret_cast<const char*>(&operation), sizeof operation);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  if (plans_.size() == kMostPlans) plans_.clear();
  LibraryPlan plan;
  void* handle = nullptr;
  device_.call(&Plugin::plan, stream(), &operation, &handle, &plan.scratch_bytes);
  if (handle != nullptr) plan.handle = device_.own(handle, &Plugin::free_plan, stream_);
  return plans_[std::move(key)] = plan;
}

std::shared_ptr<Lane> Lanes::of(const Workspace& workspace) {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  std::erase_if(lanes_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<Lane> lane = lanes_[&workspace].lock();
  if (!lane) lanes_[&workspace] = lane = std::make_shared<Lane>(device_);
  return lane;
}

int64_t Lanes::shrink(const Workspace& workspace, int64_t kept) {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Lane> lane = lanes_[&workspace].lock();
  return lane ? lane->shrink(kept) : 0;
}

}  // namespace oarlock::cuda
