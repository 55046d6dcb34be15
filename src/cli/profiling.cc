#include "cli/profiling.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "base/whole_file.h"
#include "cli/numbers.h"

namespace oarlock {
namespace {

constexpr size_t kMostRuns = 10;
constexpr double kMostSeconds = 2;

// In an average run.
struct StepCost {
  std::string kernel, origin;
  double seconds, share, flops_per_second;
};

std::vector<StepCost> costliest_steps(const std::vector<ProfiledRun>& runs, size_t count) {
  Profile all;
  double total = 0;
  for (const ProfiledRun& run : runs) {
    for (const Profile::Step& step : run.profile.steps()) {
      all.record(step.kernel, step.origin, step.seconds, step.flops);
      total += step.seconds;
    }
  }
  std::vector<StepCost> costs;
  for (const Profile::Step& step : all.steps()) {
    if (step.seconds <= 0) continue;
    costs.push_back({step.kernel, step.origin, step.seconds / static_cast<double>(runs.size()),
                     step.seconds / total, step.flops / step.seconds});
  }
  std::ranges::stable_sort(costs, std::greater(), &StepCost::seconds);
  costs.resize(std::min(count, costs.size()));
  return costs;
}

}  // namespace

std::vector<ProfiledRun> profile_runs(const std::shared_ptr<const Model>& model,
                                      const std::vector<LodTensor>& inputs, int threads) {
  Context context(model, {.threads = threads, .profile = true});
  std::vector<LodTensor> outputs;
  context.run(inputs, outputs);
  context.take_profile();

  std::vector<ProfiledRun> runs;
  for (double start = 0; runs.size() < kMostRuns && start < kMostSeconds; start += runs.back().seconds) {
    const Stopwatch stopwatch;
    context.run(inputs, outputs);
    runs.push_back({start, stopwatch.seconds(), context.take_profile()});
  }
  return runs;
}

void print_costliest_steps(const std::vector<ProfiledRun>& runs, size_t count) {
  constexpr std::string_view kRow = "{:>9} {:>6} {:>8}  {:<36} {}\n";
  std::cout << '\n' << format(kRow, "ms a run", "time", "GFLOP/s", "step", "from");
  for (const StepCost& step : costliest_steps(runs, count)) {
    std::cout << format(kRow, to_fixed(step.seconds * 1e3, 3), to_percent(step.share, 1),
                        step.flops_per_second > 0 ? to_fixed(step.flops_per_second * 1e-9, 1) : "-",
                        step.kernel, step.origin);
  }
}

void report_costliest_steps(JsonReport& json, const std::vector<ProfiledRun>& runs, size_t count) {
  json.add_objects("steps", costliest_steps(runs, count), [&](const StepCost& step) {
    json.add("step", step.kernel);
    json.add("from", step.origin);
    json.add("ms", step.seconds * 1e3);
    json.add("share", step.share);
    json.add("gflops", step.flops_per_second * 1e-9);
  });
}

// The steps of a chain take turns band by band, and those of a loop turn by turn. Each is shown once, with
// all of its time in the run.
void write_trace(const std::vector<ProfiledRun>& runs, const std::filesystem::path& path) {
  std::vector<std::pair<double, Profile::Step>> events;
  for (const ProfiledRun& run : runs) {
    events.emplace_back(run.start, Profile::Step{"run", "", 1, run.seconds});
    double start = run.start;
    for (Profile::Step step : run.profile.steps()) {
      step.seconds = std::min(step.seconds, run.start + run.seconds - start);
      events.emplace_back(start, step);
      start += step.seconds;
    }
  }
  // Perfetto counts whole nanoseconds, and drops an event that overlaps the one before by even one.
  const auto microseconds = [](double seconds) { return std::floor(seconds * 1e9 / 125) / 8; };
  JsonReport json;
  json.add("displayTimeUnit", "ms");
  json.add_objects("traceEvents", events, [&](const auto& event) {
    // Not a structured binding, which clang 14 cannot capture.
    const double start = event.first;
    const auto& step = event.second;
    json.add("name", step.kernel);
    json.add("ph", "X");
    json.add("pid", 1);
    json.add("tid", 1);
    json.add("ts", microseconds(start));
    json.add("dur", microseconds(start + step.seconds) - microseconds(start));
    json.add_object("args", [&] {
      json.add("from", step.origin);
      json.add("calls", step.calls);
      json.add("flops", step.flops);
    });
  });
  write_whole_file(path, json.finish());
}

}  // namespace oarlock
