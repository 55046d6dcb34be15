// A group's ONNX model, built for some range of shapes.
#pragma once

#include "backends/onnx/model.h"
#include "backends/tensorrt/device.h"
#include "backends/tensorrt/options.h"

namespace oarlock::tensorrt {

// What a build needs. It may outlive the graph that it came from.
struct Blueprint {
  std::shared_ptr<const Options> options;
  Device device;
  onnx::Model model;
  bool takes_extents;  // As its last input.
};

// `bounds` has a place for each axis of each input in turn, and then for each extent that the last one holds.
struct Engine {
  Device::Handle handle;
  Bounds bounds;
};

// From the cache, or else built and then stored there.
Engine make_engine(const Blueprint& blueprint, const Bounds& bounds,
                   const std::function<bool()>& is_cancelled);

}  // namespace oarlock::tensorrt
