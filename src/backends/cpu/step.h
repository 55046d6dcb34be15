// A step is one kernel with everything fused into it. It is made while compiling and shared by all contexts;
// binding it to shapes gives a job.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "graph/node.h"

namespace oarlock::cpu {

struct Interval {
  int64_t begin = 0, end = 0;
  int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal pieces of [0, total).
inline Interval share(int64_t total, int64_t part, int64_t parts) {
  return {total * part / parts, total * (part + 1) / parts};
}

// How many tasks to make of `units` independent pieces that take `flops` in all. Other work counts as the
// arithmetic that would take as long.
inline int64_t task_count(double flops, int64_t units, int threads) {
  // About 5 microseconds, below which handing over costs more than it saves; and a few tasks for each
  // thread, so that one that starts late is helped.
  constexpr double kLeastFlops = 5e5;
  constexpr double kFlopsWorthSplitting = 1e7;
  if (threads == 1 || flops < 2 * kLeastFlops) return 1;
  const auto each = static_cast<int64_t>(std::clamp(flops / threads / kFlopsWorthSplitting, 1., 4.));
  return std::max<int64_t>(1, std::min({units, threads * each, static_cast<int64_t>(flops / kLeastFlops)}));
}

// What reading and writing one float costs, in those terms.
inline constexpr double kFlopsPerMove = 12;

// These references last only while binding, except `extents`.
struct Binding {
  const Extents& extents;
  int threads;
  std::span<const Shape> inputs, outputs;
};

struct Operands {
  std::span<std::byte*const> inputs, outputs;

  template <class T = float>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T = float>
  T* output(size_t index = 0) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
};

// Work on whole tensors.
struct Job {
  int64_t tasks = 1;
  int64_t scratch = 0;  // Floats for each task.
  double flops = 0;
  std::function<void(const Operands&, int64_t task, float* scratch)> run;

  // Called first, on the caller's thread and in its floating-point mode. Only this may throw.
  std::function<void(const Operands&)> prepare;
};

// The rows of one [H, W, C] picture: all of them, or the latest in a ring.
struct Rows {
  float* data;
  int64_t row_size;
  int64_t capacity, first;

  float* operator[](int64_t y) const { return static_cast<float*>(at(y, sizeof(float))); }
  void* at(int64_t y, int64_t element_size) const {
    // Whole pictures need no division.
    const int64_t row = y - first < capacity ? y - first : (y - first) % capacity;
    return reinterpret_cast<std::byte*>(data) + row * row_size * element_size;
  }
  int64_t contiguous_from(int64_t y) const { return capacity - (y - first) % capacity; }
};

struct Band {
  std::span<const Rows> inputs;
  Rows output;
  int64_t picture;
  Interval rows;
  int64_t part, parts;  // Of the channels or the columns.
  float* scratch;

  // The longest piece from `y` that no ring wraps in, among the output and the inputs that it reads row for
  // row.
  Interval piece_from(int64_t y, std::span<const Rows> aligned_inputs) const {
    int64_t count = std::min(rows.end - y, output.contiguous_from(y));
    for (const Rows& input : aligned_inputs) count = std::min(count, input.contiguous_from(y));
    return {y, y + count};
  }
};

// Work on a band of output rows of one picture, which lets steps run depth first.
struct RowJob {
  std::string_view kernel;
  int64_t band = 1;   // The most rows in one call, and the number that suits it best.
  int64_t parts = 1;  // The most pieces that a band can be split into.
  int64_t scratch = 0;
  double flops = 0;

  // The rows of an input that some output rows read. They never move up as the output rows move down.
  std::function<Interval(size_t input, Interval rows)> needs;
  std::function<void(const Band&)> run;
};

class Step {
 public:
  explicit Step(const Kernels& table, std::string name, Values operands, Values results)
      : kernels(table), kernel(std::move(name)), inputs(std::move(operands)), outputs(std::move(results)) {}
  virtual ~Step() = default;

  // A step has one form or both. With both, the first serves when it is not in a chain.
  virtual std::optional<Job> bind(const Binding& /*binding*/) const { return std::nullopt; }
  virtual std::optional<RowJob> bind_rows(const Binding& /*binding*/) const { return std::nullopt; }

  const Kernels& kernels;
  std::string kernel;
  Values inputs, outputs;
  Origin origin;

  // The Dims other than shapes that binding reads.
  Dims settings;

  // Whether the row form takes input 0 whole, as one block in `data`, rather than as a picture.
  bool takes_whole_input = false;

  // Whether the row form goes by the rows of input 0, and finds each picture of the output whole in `data`.
  bool gives_whole_output = false;

  // Whether the row form serves for an output that is not float32.
  bool has_typed_rows = false;

  // Whether output 0 may be given the memory of input 0.
  bool works_in_place = false;

  // Whether it must run even for empty outputs, since it may have an index or a LoD to refuse.
  bool checks_data = false;
};

}  // namespace oarlock::cpu
