// Finds the work for cuBLASLt and cuDNN, with what they can do in the same call.
#pragma once

#include "backends/cuda/options.h"
#include "passes/attention_pattern.h"

namespace oarlock::cuda {

// relu(core + bias + residual), or an attention whose second product is `core`.
struct Layer {
  Value core, result;
  Value bias, residual;  // Perhaps absent.
  bool relu = false;
  std::optional<AttentionPattern> attention;
  DType dtype = DType::kFloat32;  // Of its operands and its result in memory.
  std::vector<const Node*> members;

  // What must be in memory, in `dtype`. Attention's mask is not among these.
  Values operands() const;
};

// By the node of the result.
using Layers = std::unordered_map<const Node*, Layer>;
Layers find_layers(const std::vector<Node*>& order, const Uses& uses, const Options& options);

// Of a Conv or a ConvTranspose. A generated kernel does the others, together with the Maps that follow.
bool suits_cudnn(const Node& node);

// Whether float16 is asked for, is not ruled out by name, and can hold the node's constants.
bool computes_in_half(const Node& node, const Options& options);

bool is_per_channel(const Value& term, Dim channels);
bool is_iota(const Node& node);

// How many matrices the value holds, and how far apart they lie. One matrix serves every product of a batch.
Dim batch_count(const Value& matrices);
Dim batch_stride(const Value& matrices);

// What a view reads, or else the value itself.
Value source_of(const Value& value);

}  // namespace oarlock::cuda
