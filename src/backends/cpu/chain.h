// Depth-first execution. The steps of a chain take turns on bands of rows, and each tensor between them is
// only a ring of the latest rows, which stays in the cache. Threads take separate pictures or strips of the
// last output.
#pragma once

#include <atomic>

#include "backends/cpu/stage.h"

namespace oarlock::cpu {

// It is built from its last step backward, and then sealed.
class Chain final : public Stage {
 public:
  Chain(const Schedule& schedule, std::span<const StepShapes> shapes, int threads, int step, RowJob job);

  // Adds the step if that pays. Every reader of its output must be in the chain already.
  bool prepend(int step, RowJob& job);

  size_t length() const { return links_.size(); }

  // Works out the turns and the memory.
  void seal();

  void run(std::span<std::byte* const> memory, std::byte* scratch, Profile* profile) override;

 private:
  static constexpr int kOutside = -1;

  struct Link {
    int step;
    RowJob job;
    std::vector<Interval> strips;  // The rows that each strip needs of it.
    std::vector<int> sources;      // For each input, the link that gives it or kOutside.
    int64_t ring_rows = 0, ring_offset = 0;
  };

  struct Turn {
    int link;
    Interval rows;
  };

  const Shape& output_shape(const Link& link) const {
    const StepShapes& shapes = shapes_[link.step];
    return schedule_.steps[link.step].step->gives_whole_output ? shapes.inputs[0] : shapes.outputs[0];
  }
  int64_t element_size(const Link& link) const {
    return schedule_.slots[schedule_.steps[link.step].outputs[0]].element_size;
  }
  void cut_strips(int64_t count);
  void plan_turns(size_t strip);
  void produce(int index, int64_t until, size_t strip, Shape& done);
  void run_task(int64_t task, std::span<std::byte* const> memory, std::byte* scratch,
                std::atomic<double>* seconds) const;

  const Schedule& schedule_;
  std::span<const StepShapes> shapes_;
  int threads_;
  std::vector<Link> links_;               // The last step first.
  std::vector<std::vector<Turn>> turns_;  // For each strip.
  int64_t pictures_, parts_ = 1;
  int64_t job_scratch_offset_ = 0;
};

}  // namespace oarlock::cpu
