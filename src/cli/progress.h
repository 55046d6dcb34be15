// A progress bar on the standard error, if that is a terminal.
#pragma once

#include <string>

namespace oarlock {

class Progress {
 public:
  explicit Progress(std::string label);

  // Wipes the bar.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(double share);
  void show(size_t done, size_t total) { show(static_cast<double>(done) / static_cast<double>(total)); }

 private:
  std::string label_;
  bool is_visible_;
  int percent_ = -1;
};

}  // namespace oarlock
