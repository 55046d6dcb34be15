#include "backends/cpu/chain.h"

#include <numeric>

#include "base/blocks.h"
#include "base/platform.h"
#include "base/thread_pool.h"

namespace oarlock::cpu {
namespace {

// Bounds the recursion that plans turns, and the rings that share the cache.
constexpr size_t kMaxLinks = 24;

// Rows that two strips both need are computed twice, up to this share of a step.
constexpr double kMostRepeatedWork = 0.06;

Rows whole_picture(std::byte* data, const Shape& shape, int64_t element_size, int64_t picture) {
  if (shape.size() != 4) return {reinterpret_cast<float*>(data), 1, 1, 0};
  const int64_t row_size = shape[2] * shape[3];
  if (picture > 0 && shape[0] > 1) data += picture * shape[1] * row_size * element_size;
  return {reinterpret_cast<float*>(data), row_size, std::max<int64_t>(shape[1], 1), 0};
}

int64_t aligned_bytes(int64_t count, int64_t element_size) {
  return round_up(checked_multiply(count, element_size), kAlignment);
}

}  // namespace

Chain::Chain(const Schedule& schedule, std::span<const StepShapes> shapes, int threads, int step, RowJob job)
    : schedule_(schedule), shapes_(shapes), threads_(threads), pictures_(shapes[step].outputs[0][0]) {
  links_.push_back({step, std::move(job), {}, std::vector(shapes[step].inputs.size(), kOutside)});
  // As few strips as give each thread the same work.
  cut_strips(pictures_ >= 4 * threads ? 1 : threads / std::gcd<int64_t>(pictures_, threads));
}

void Chain::cut_strips(int64_t count) {
  Link& last = links_.front();
  const int64_t height = output_shape(last)[1];
  // Winograd's tiles are four rows high.
  const int64_t granule = last.job.band % 4 == 0 ? 4 : 1;
  const int64_t granules = ceil_div(height, granule);
  count = std::min(count, granules);
  last.strips.clear();
  for (int64_t strip = 0; strip < count; ++strip) {
    const Interval part = share(granules, strip, count);
    last.strips.push_back({part.begin * granule, std::min(part.end * granule, height)});
  }
}

bool Chain::prepend(int step, RowJob& job) {
  const Shape& shape = shapes_[step].outputs[0];
  const int slot = schedule_.steps[step].outputs[0];
  if (links_.size() == kMaxLinks || shape[0] != pictures_) return false;
  // With too few rows to share out, each step alone is split some other way.
  if (2 * pictures_ * std::ssize(links_.front().strips) <= threads_) return false;
  std::vector<Interval> strips(links_.front().strips.size(), {shape[1], 0});
  std::vector<int*> readers;
  for (Link& link : links_) {
    const Schedule::Entry& entry = schedule_.steps[link.step];
    for (size_t input = 0; input < entry.inputs.size(); ++input) {
      if (entry.inputs[input] != slot) continue;
      if (entry.step->takes_whole_input || shapes_[link.step].inputs[input] != shape) return false;
      readers.push_back(&link.sources[input]);
      for (size_t strip = 0; strip < strips.size(); ++strip) {
        const Interval needed = link.job.needs(input, link.strips[strip]);
        if (needed.size() <= 0) return false;
        strips[strip] = {std::min(strips[strip].begin, needed.begin),
                         std::max(strips[strip].end, needed.end)};
      }
    }
  }
  int64_t rows = 0;
  for (const Interval strip : strips) rows += strip.size();
  if (static_cast<double>(rows) > static_cast<double>(shape[1]) * (1 + kMostRepeatedWork)) return false;
  for (int* source : readers) *source = static_cast<int>(links_.size());
  links_.push_back(
      {step, std::move(job), std::move(strips), std::vector(shapes_[step].inputs.size(), kOutside)});
  return true;
}

void Chain::produce(int index, int64_t until, size_t strip, Shape& done) {
  const Link& link = links_[index];
  while (done[index] < until) {
    const Interval rows{done[index], std::min(done[index] + link.job.band, link.strips[strip].end)};
    for (size_t input = 0; input < link.sources.size(); ++input) {
      if (link.sources[input] != kOutside)
        produce(link.sources[input], link.job.needs(input, rows).end, strip, done);
    }
    // Only now have the other readers of these inputs gone as far ahead as this turn makes them.
    for (size_t input = 0; input < link.sources.size(); ++input) {
      const int source = link.sources[input];
      if (source == kOutside) continue;
      links_[source].ring_rows =
          std::max(links_[source].ring_rows, done[source] - link.job.needs(input, rows).begin);
    }
    turns_[strip].push_back({index, rows});
    done[index] = rows.end;
  }
}

void Chain::plan_turns(size_t strip) {
  Shape done(links_.size());
  int64_t turns = 0;
  for (size_t i = 0; i < links_.size(); ++i) {
    done[i] = links_[i].strips[strip].begin;
    turns += ceil_div(links_[i].strips[strip].size(), links_[i].job.band);
  }
  turns_[strip].reserve(turns);
  produce(0, links_.front().strips[strip].end, strip, done);
}

void Chain::seal() {
  const Link& last = links_.front();
  if (links_.size() == 1) {
    // Alone, a step repeats nothing between strips; and if it has too few bands, it splits those as well.
    const int64_t bands = ceil_div(output_shape(last)[1], last.job.band);
    const double flops =
        last.job.flops + kFlopsPerMove * static_cast<double>(element_count(output_shape(last)));
    const int64_t tasks =
        ceil_div(task_count(flops, pictures_ * bands * last.job.parts, threads_), pictures_);
    const bool splits_bands = last.job.parts > 1 && bands < 2 * tasks && bands % tasks != 0;
    // Each part prepares all of the input again, so there are no more of them than there must be.
    const int64_t parts = std::min({tasks, last.job.parts, ceil_div(threads_, pictures_)});
    cut_strips(splits_bands ? ceil_div(std::min<int64_t>(tasks, threads_), parts) : tasks);
    parts_ = splits_bands ? parts : 1;
    if (task_count(flops, 2, threads_) == 1) threads_ = 1;
  }
  int64_t turns = 0;
  for (const Link& link : links_) turns += ceil_div(output_shape(link)[1], link.job.band);
  require_room(turns, 2 * sizeof(Turn));
  turns_.resize(last.strips.size());
  for (size_t strip = 0; strip < turns_.size(); ++strip) plan_turns(strip);

  size_t most_inputs = 0;
  int64_t job_scratch = 0;
  for (const Link& link : links_) {
    most_inputs = std::max(most_inputs, link.sources.size());
    job_scratch = std::max(job_scratch, link.job.scratch);
    for (size_t input = 0; input < link.sources.size(); ++input) {
      if (link.sources[input] == kOutside) reads.push_back(schedule_.steps[link.step].inputs[input]);
    }
  }
  job_scratch_offset_ = round_up(static_cast<int64_t>(most_inputs * sizeof(Rows)), kAlignment);
  scratch_bytes = checked_add(job_scratch_offset_, aligned_bytes(job_scratch, sizeof(float)));
  for (Link& link : std::span(links_).subspan(1)) {
    // With whole bands in the ring, no band wraps as it is written.
    link.ring_rows = round_up(std::max<int64_t>(link.ring_rows, 1), link.job.band);
    link.ring_offset = scratch_bytes;
    scratch_bytes = checked_add(
        scratch_bytes,
        aligned_bytes(link.ring_rows * output_shape(link)[2] * output_shape(link)[3], element_size(link)));
  }
  writes = schedule_.steps[last.step].outputs;
  seats = static_cast<int>(std::min<int64_t>(threads_, pictures_ * std::ssize(turns_) * parts_));
}

void Chain::run_task(int64_t task, std::span<std::byte* const> memory, std::byte* scratch,
                     std::atomic<double>* seconds) const {
  const FlushDenormals flush;
  const int64_t strip = task / parts_ % std::ssize(turns_);
  const int64_t picture = task / parts_ / std::ssize(turns_);
  const auto output_of = [&](int index) {
    const Link& link = links_[index];
    const Shape& shape = output_shape(link);
    if (index == 0) return whole_picture(memory[writes[0]], shape, element_size(link), picture);
    return Rows{reinterpret_cast<float*>(scratch + link.ring_offset), shape[2] * shape[3], link.ring_rows,
                link.strips[strip].begin};
  };
  auto* inputs = reinterpret_cast<Rows*>(scratch);
  for (const Turn& turn : turns_[strip]) {
    const Link& link = links_[turn.link];
    const Schedule::Entry& entry = schedule_.steps[link.step];
    for (size_t i = 0; i < link.sources.size(); ++i) {
      inputs[i] = link.sources[i] != kOutside
                      ? output_of(link.sources[i])
                      : whole_picture(memory[entry.inputs[i]], shapes_[link.step].inputs[i],
                                      schedule_.slots[entry.inputs[i]].element_size,
                                      entry.step->takes_whole_input ? 0 : picture);
    }
    const Band band{{inputs, link.sources.size()},
                    output_of(turn.link),
                    picture,
                    turn.rows,
                    task % parts_,
                    parts_,
                    reinterpret_cast<float*>(scratch + job_scratch_offset_)};
    if (seconds == nullptr) {
      link.job.run(band);
      continue;
    }
    const Stopwatch stopwatch;
    link.job.run(band);
    seconds[turn.link] += stopwatch.seconds();
  }
}

void Chain::run(std::span<std::byte* const> memory, std::byte* scratch, Profile* profile) {
  const auto run_all = [&](std::atomic<double>* seconds) {
    parallel_for(seats, pictures_ * std::ssize(turns_) * parts_, [&](int64_t task, int seat) {
      run_task(task, memory, scratch + seat * scratch_bytes, seconds);
    });
  };
  if (profile == nullptr) return run_all(nullptr);

  // The time on the clock is shared out by the time that the threads spent in each step.
  std::vector<std::atomic<double>> seconds(links_.size());
  const Stopwatch stopwatch;
  run_all(seconds.data());
  const double scale =
      stopwatch.seconds() / std::max(std::accumulate(seconds.begin(), seconds.end(), 0.), 1e-12);
  for (size_t index = links_.size(); index-- > 0;) {
    const Link& link = links_[index];
    const Step& step = *schedule_.steps[link.step].step;
    const std::string label =
        step_label(link.job.kernel.empty() ? step.kernel : link.job.kernel, shapes_[link.step]);
    profile->record(index > 0 ? label + " >" : label, *step.origin, seconds[index] * scale, link.job.flops);
  }
}

}  // namespace oarlock::cpu
