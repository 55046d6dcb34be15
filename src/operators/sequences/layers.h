// The layers that sequence operators share with their fused forms.
#pragma once

#include "operators/op.h"

namespace oarlock {

// ---- Recurrences (recurrent.cc)

Cell::Activation activation_of(const Op& op, std::string_view name, Cell::Activation fallback);
Value activate(Cell::Activation activation, const Value& x);

// From the attributes gate_activation, candidate_activation, cell_activation and is_reverse.
Cell lstm_cell(const Op& op);

// The input `bias` of an LSTM whose state has that width: [4 * width], and [3, width] or absent.
struct LstmBias {
  Value gates, peepholes;
};
LstmBias lstm_bias(const Op& op, Dim width);

// Both run over the LoD of the input `sequences`, with the inputs weight, h0 and c0. `projected` is the
// input's part of the gates, with the biases. The LSTM gives its hidden states, then its cells.
Results lod_lstm(const Op& op, std::string_view sequences, const Value& projected, const Value& peepholes);
Operand lod_gru(const Op& op, std::string_view sequences, const Value& projected);

// x plus the input of that name, as one row, if there is one.
Value add_bias(const Op& op, const Value& x, std::string_view name = "bias");

// ---- Pooling and convolution (sequence_layers.cc)

enum class Pooling : uint8_t { kAverage, kSum, kRoot, kMax, kFirst, kLast };
Pooling pooling_of(const Op& op);

// One row for each sequence; `filler` for an empty one.
Value pool_sequences(const Value& x, const Value& offsets, Pooling pooling, double filler = 0);

// The input x convolved with the input filter, under the attributes context_*.
Value convolve_sequences(const Op& op);

// ---- Embeddings (embedding.cc)

// The rows `ids` of a table. Those of the attribute padding_idx are zeros.
Value embed(const Op& op, const Value& table, const Value& ids);

// The input ids without its last axis, whose extent must be 1.
Value column_of_ids(const Op& op);

// Rows that begin with counts of shows and clicks, with their logarithmic features instead.
Value click_features(const Value& x);

}  // namespace oarlock
