// The time of each step, from a few runs of their own, so that measuring it does not slow the timed runs.
#pragma once

#include <filesystem>

#include "cli/json_report.h"
#include "runtime/context.h"

namespace oarlock {

struct ProfiledRun {
  double start, seconds;
  Profile profile;
};

std::vector<ProfiledRun> profile_runs(const std::shared_ptr<const Model>& model,
                                      const std::vector<LodTensor>& inputs, int threads);

void print_costliest_steps(const std::vector<ProfiledRun>& runs, size_t count);
void report_costliest_steps(JsonReport& json, const std::vector<ProfiledRun>& runs, size_t count);

// In Chrome's trace event format, which Perfetto opens.
void write_trace(const std::vector<ProfiledRun>& runs, const std::filesystem::path& path);

}  // namespace oarlock
