// One group of a cut graph. It runs on an engine whenever one covers the shapes in hand, and natively
// otherwise.
#pragma once

#include "backends/onnx/onnx.h"
#include "backends/tensorrt/device.h"
#include "backends/tensorrt/source_ranges.h"
#include "passes/cut.h"

namespace oarlock::tensorrt {

struct GroupSetup {
  std::shared_ptr<const Options> options;
  const Device& device;
  const SourceRanges& ranges;
  onnx::Translation translation;
  std::unique_ptr<Executable> native;
};

std::unique_ptr<Executable> compile_group(const Part& part, GroupSetup setup);

}  // namespace oarlock::tensorrt
