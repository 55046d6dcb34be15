// Where the time of a run went.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/platform.h"

namespace oarlock {

class Profile {
 public:
  struct Step {
    std::string kernel;  // "winograd [1,160,160,24]"
    std::string origin;  // The model's own operator and variable.
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
  };

  // Adds a call to the step with that kernel and origin.
  void record(const std::string& kernel, const std::string& origin, double seconds, double flops);

  // In order of first call.
  const std::vector<Step>& steps() const { return steps_; }

  // What the threads in use could do at best, in FLOP/s; 0 if unknown.
  double peak_flops = 0;

 private:
  std::vector<Step> steps_;
  std::unordered_map<std::string, size_t> index_;
};

// A table of each step's time, GFLOP/s and share of the peak.
std::string to_text(const Profile& profile);

class Stopwatch {
 public:
  double seconds() const { return clock_seconds() - start_; }

 private:
  double start_ = clock_seconds();
};

}  // namespace oarlock
