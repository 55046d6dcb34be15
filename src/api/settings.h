// The settings by name, for summaries and pickles.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "paddle_analysis_config.h"

namespace oarlock {

struct NamedSetting {
  const char* name;
  std::variant<bool*, int*, int64_t*, uint64_t*, double*, Precision*, std::string*, NameList*, NameSet*,
               NamedShapes*>
      value;
};

// All but the model's buffers and the pointers to devices.
std::vector<NamedSetting> named_settings(Settings& settings);

// A line for each setting.
std::string summarize(Settings settings);

// "name=value" for each setting that was changed and has no effect.
std::vector<std::string> ignored_settings(Settings settings);

// The inverse of ToNativeConfig.
paddle::AnalysisConfig modernize(const paddle::NativeConfig& native);

}  // namespace oarlock
