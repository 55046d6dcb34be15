#include "cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "base/text.h"

namespace oarlock {

Progress::Progress(std::string label) : label_(std::move(label)), is_visible_(isatty(STDERR_FILENO) != 0) {
  show(0);
}

Progress::~Progress() {
  if (is_visible_) std::cerr << "\r\x1b[K";
}

void Progress::show(double share) {
  constexpr int kWidth = 40;
  const int percent = static_cast<int>(100 * std::clamp(share, 0., 1.));
  if (!is_visible_ || std::exchange(percent_, percent) == percent) return;
  std::string bar(kWidth * percent / 100, '#');
  bar.resize(kWidth, '.');
  std::cerr << format("\r{} [{}] {:>3}%", label_, bar, percent);
}

}  // namespace oarlock
