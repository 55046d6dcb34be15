// Decides which layers become integers, by running the model with and without them.
#pragma once

#include "cli/commands.h"
#include "cli/quantize/samples.h"
#include "formats/model_editor.h"

namespace oarlock {

struct LayerVerdict {
  enum Outcome : uint8_t { kQuantized, kHurts, kSmall, kUnjudged, kKept };

  std::string name, type;
  Outcome outcome = kQuantized;
  double share = 0;  // Of the arithmetic of all layers.
  double error = 0;  // With only this layer quantised; measured if it is kQuantized or kHurts.
};

// An error is the mean norm of the difference from float, over the mean norm of the float values. It is NaN
// if the shapes differ.
struct TensorError {
  std::string name;
  double error;
};

struct Selection {
  std::vector<LayerVerdict> layers;
  std::vector<Splice> splices;
  std::vector<TensorError> judged;  // Empty if these are just the outputs.
};

Selection select_layers(const ModelEditor& editor, const std::vector<Sample>& samples,
                        const QuantizeOptions& options);

std::vector<TensorError> output_errors(const Program& original, const Program& quantized,
                                       const std::vector<Sample>& samples, int threads);

}  // namespace oarlock
