// The one predictor behind every interface: a model, a context, and the inputs and outputs between runs.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "oarlock_settings.h"
#include "runtime/context.h"

namespace oarlock {

// What every face says when the standard library finds no memory.
inline constexpr const char* kNoMemory = "there is no room in memory; use a smaller input or batch";

enum class Side : uint8_t { kInput, kOutput };

class Handle;

namespace cuda {
class Device;
}  // namespace cuda

// The backends have a Session too, and the linker would mix up the members of two classes of one name.
inline namespace api {

// `ports`, `find_port`, `clone` and `cancel` are safe at any time. For the rest, and for the session's
// handles, a face that lets threads share a session locks it.
class Session {
 public:
  explicit Session(const Settings& settings);
  Session(std::shared_ptr<const Model> model, const ContextOptions& options,
          const cuda::Device* gpu = nullptr);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  std::shared_ptr<Session> clone() const {
    return std::make_shared<Session>(context_.model(), options_, gpu_);
  }

  const std::vector<Port>& ports(Side side) const;
  std::vector<std::string> names(Side side) const;

  // The position in `ports`. Refuses an unknown name.
  size_t find_port(Side side, std::string_view name) const;

  // As a mutex, but a second lock on one thread is refused, and a forked child never waits for its parent.
  void lock();
  bool try_lock();
  void unlock();

  bool cancel() { return context_.cancel(); }

  // As Context::shrink, and also the room that the inputs and outputs no longer fill.
  int64_t shrink();

  Context& context() { return context_; }

  // From the tensors that the handles set, to those that they read.
  void run();

  // Passes the handles by. `inputs` are in the model's order.
  void run(std::span<const LodTensor> inputs, std::vector<LodTensor>& outputs);

 private:
  friend class oarlock::Handle;

  // What a handle needs beside the tensor.
  struct Slot {
    std::optional<Shape> shape;  // Of an input, whose elements may not be set yet.
    Tensor memory;               // Where an input lies, or where the caller wants an output.
    bool external = false;       // `memory` is the caller's.
    void* on_gpu = nullptr;      // The caller's memory is there, and `memory` stands for it on the host.
    std::thread::id sized_by;    // Who last gave the tensor its shape.
  };

  void run_on_slots();
  void deliver_external_outputs();
  void recover_from_fork();

  ContextOptions options_;
  const cuda::Device* gpu_;  // If the CUDA backend serves.
  Context context_;
  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<uint64_t> generation_;
  std::vector<LodTensor> inputs_, outputs_;
  std::vector<Slot> input_slots_, output_slots_;
};

}  // namespace api

// The most predictors in a pool.
inline constexpr size_t kMaxPoolSize = 4096;

// A session and its clones.
std::vector<std::shared_ptr<Session>> open_pool(const Settings& settings, size_t size);

// Refuses an index past the pool's end.
void check_pool_index(size_t index, size_t size);

}  // namespace oarlock
