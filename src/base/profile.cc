#include "base/profile.h"

#include "base/text.h"

namespace oarlock {

void Profile::record(const std::string& kernel, const std::string& origin, double seconds, double flops) {
  const auto [place, added] = index_.try_emplace(kernel + '\n' + origin, steps_.size());
  if (added) steps_.push_back({kernel, origin});
  Step& step = steps_[place->second];
  ++step.calls;
  step.seconds += seconds;
  step.flops += flops;
}

std::string to_text(const Profile& profile) {
  constexpr std::string_view kRow = "{:>7} {:>10} {:>6} {:>8} {:>7}  {:<40} {}\n";
  Profile::Step total{"total", "", 1};
  for (const Profile::Step& step : profile.steps()) {
    total.seconds += step.seconds;
    total.flops += step.flops;
  }
  const auto row = [&](const Profile::Step& step) {
    const double rate = step.seconds > 0 ? step.flops / step.seconds : 0;
    const auto percent = [](double part, double whole) {
      return part > 0 && whole > 0 ? to_fixed(100 * part / whole, 1) + "%" : "-";
    };
    return format(kRow, step.calls, to_fixed(step.seconds * 1e3 / static_cast<double>(step.calls), 4),
                  percent(step.seconds, total.seconds), rate > 0 ? to_fixed(rate * 1e-9, 1) : "-",
                  percent(rate, profile.peak_flops), step.kernel, step.origin);
  };
  std::string table = format(kRow, "calls", "ms a call", "time", "GFLOP/s", "of peak", "step", "from");
  for (const Profile::Step& step : profile.steps()) table += row(step);
  return table + row(total);
}

}  // namespace oarlock
