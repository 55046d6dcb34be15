// `oarlock bench`: how long a model takes, and how much memory.
#include <atomic>
#include <cmath>
#include <future>
#include <iostream>
#include <numeric>

#include "backends/cpu/isa.h"
#include "base/platform.h"
#include "cli/commands.h"
#include "cli/numbers.h"
#include "cli/profiling.h"
#include "cli/progress.h"

namespace oarlock {
namespace {

constexpr int kWarmUpRuns = 2;
constexpr std::array<std::pair<const char*, double>, 5> kPercentiles{
    {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}}};

struct Measurement {
  int threads = 0;
  double load_seconds = 0, first_run_seconds = 0, wall_seconds = 0;
  std::vector<double> latencies;  // Rising.
  int64_t peak_bytes = 0;

  // By nearest rank.
  double percentile(double share) const {
    const auto rank = static_cast<size_t>(std::ceil(share * static_cast<double>(latencies.size())));
    return latencies[std::max<size_t>(rank, 1) - 1];
  }
  double mean() const {
    return std::reduce(latencies.begin(), latencies.end()) / static_cast<double>(latencies.size());
  }
  double runs_per_second() const { return static_cast<double>(latencies.size()) / wall_seconds; }
};

double timed_run(Context& context, const std::vector<LodTensor>& inputs, std::vector<LodTensor>& outputs) {
  const Stopwatch stopwatch;
  context.run(inputs, outputs);
  return stopwatch.seconds();
}

// Each context runs on a thread of its own, until the time or the number of runs is used up.
void time_runs(const std::vector<std::unique_ptr<Context>>& contexts, const std::vector<LodTensor>& inputs,
               const BenchOptions& options, Measurement& measurement) {
  Progress progress("Timing");
  const Stopwatch wall;
  std::atomic<int64_t> started = 0;
  const auto share_done = [&](int64_t runs) {
    if (options.runs > 0) return static_cast<double>(runs) / static_cast<double>(options.runs);
    return runs == 0 ? 0 : wall.seconds() / options.seconds;
  };
  const auto work = [&](Context& context, bool shows_progress) {
    std::vector<double> latencies;
    std::vector<LodTensor> outputs;
    for (double done = share_done(started++); done < 1; done = share_done(started++)) {
      if (shows_progress) progress.show(done);
      latencies.push_back(timed_run(context, inputs, outputs));
    }
    return latencies;
  };
  std::vector<std::future<std::vector<double>>> others;
  for (const auto& context : std::span(contexts).subspan(1)) {
    others.push_back(std::async(std::launch::async, work, std::ref(*context), false));
  }
  measurement.latencies = work(*contexts.front(), true);
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(measurement.latencies));
  measurement.wall_seconds = wall.seconds();
  std::ranges::sort(measurement.latencies);
}

void measure_runs(const std::shared_ptr<const Model>& model, const std::vector<LodTensor>& inputs,
                  const BenchOptions& options, Measurement& measurement) {
  const int threads =
      options.shares_cores ? std::max(cpu_quota() / options.clones, 1) : options.settings.threads;
  std::vector<std::unique_ptr<Context>> contexts;
  for (int clone = 0; clone < options.clones; ++clone) {
    Context& context =
        *contexts.emplace_back(std::make_unique<Context>(model, ContextOptions{.threads = threads}));
    std::vector<LodTensor> outputs;
    if (clone == 0) measurement.first_run_seconds = timed_run(context, inputs, outputs);
    for (int run = 0; run < kWarmUpRuns; ++run) context.run(inputs, outputs);
  }
  measurement.threads = contexts.front()->threads();
  time_runs(contexts, inputs, options, measurement);
  measurement.peak_bytes = peak_memory();
}

std::string milliseconds(double seconds) { return to_fixed(seconds * 1e3, seconds < 1e-3 ? 4 : 2); }

void print_text(const Measurement& measurement, const BenchOptions& options) {
  std::string latencies;
  for (const auto& [name, share] : kPercentiles) {
    latencies += format("{} {}  ", name, milliseconds(measurement.percentile(share)));
  }
  std::cout << format("Engine       {}, threads {}, clones {}\n", cpu::best_kernels().name,
                      measurement.threads, options.clones)
            << format("Load         {} ms\n", milliseconds(measurement.load_seconds))
            << format("First run    {} ms\n", milliseconds(measurement.first_run_seconds))
            << format("Latency      {}mean {} ms\n", latencies, milliseconds(measurement.mean()))
            << format("Throughput   {} runs a second, over {} runs\n",
                      to_fixed(measurement.runs_per_second(), 1), measurement.latencies.size())
            << format("Peak memory  {}\n", with_prefix(static_cast<double>(measurement.peak_bytes), "B"));
}

void add_to_json(const Measurement& measurement, const BenchOptions& options, JsonReport& json) {
  json.add("isa", cpu::best_kernels().name);
  json.add("threads", measurement.threads);
  json.add("clones", options.clones);
  json.add("load_ms", measurement.load_seconds * 1e3);
  json.add("first_run_ms", measurement.first_run_seconds * 1e3);
  json.add_object("latency_ms", [&] {
    for (const auto& [name, share] : kPercentiles) json.add(name, measurement.percentile(share) * 1e3);
    json.add("mean", measurement.mean() * 1e3);
  });
  json.add("runs", measurement.latencies.size());
  json.add("runs_per_second", measurement.runs_per_second());
  json.add("peak_memory_bytes", measurement.peak_bytes);
}

}  // namespace

void bench_command(const BenchOptions& options) {
  Measurement measurement;
  const Stopwatch loading;
  const auto model = std::make_shared<const Model>(options.read_program(), options.model_options());
  measurement.load_seconds = loading.seconds();
  const std::vector<LodTensor> inputs = read_or_invent_inputs(model->inputs(), options.inputs);
  measure_runs(model, inputs, options, measurement);

  std::vector<ProfiledRun> runs;
  if (options.profile || !options.trace_file.empty()) runs = profile_runs(model, inputs, measurement.threads);
  if (!options.trace_file.empty()) write_trace(runs, options.trace_file);
  if (options.json) {
    JsonReport json;
    report_inputs(json, "inputs", model->inputs(), inputs);
    add_to_json(measurement, options, json);
    if (options.profile) report_costliest_steps(json, runs, options.top);
    return json.print();
  }
  std::cout << format("Inputs       {}\n", describe_inputs(model->inputs(), inputs));
  print_text(measurement, options);
  if (options.profile) print_costliest_steps(runs, options.top);
}

}  // namespace oarlock
