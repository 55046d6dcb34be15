// What Anakin's operators share.
#pragma once

#include "operators/table.h"

namespace oarlock::anakin {

// The signature of every Anakin operator: a list of operands, then the weights.
inline constexpr std::string_view kSignature = "x weight_1 weight_2 weight_3 -> out";

// Appends axes of extent 1 up to that rank. Anakin 0.1 kept every tensor at rank 4, and its graphs count on
// it.
Value with_rank(const Value& x, int rank = 4);

// The operands, of which there must be at least one, or exactly `count`.
Values operands(const Op& op);
Values operands(const Op& op, size_t count);

// A weight as a vector. Stored shapes are padded with ones on either side, so only the count can be trusted.
Value weight_vector(const Op& op, std::string_view name);

// The weight, shaped to broadcast along axis 1 of x. It has one element for each channel, or one for all.
Value channel_weight(const Op& op, std::string_view name, const Value& x);

// Adds weight_2 along axis 1 if bias_term says so; the attribute may be there regardless.
Value add_bias(const Op& op, const Value& y);

// Empty if the attribute is absent.
std::vector<std::string> texts(const Op& op, std::string_view name);

struct FluidCall {
  std::string type;
  std::vector<std::pair<std::string, Operand>> inputs;
  decltype(Operation::attributes) attributes;
  std::vector<std::string> outputs = {"Out"};
};

// The results of one of Fluid's operators. Anakin copied many, and those are defined only there.
std::vector<Operand> call_fluid(const FluidCall& call);

// Attributes of one value, for a FluidCall.
inline Attribute integer_attribute(int64_t value) { return std::vector{value}; }
inline Attribute real_attribute(double value) { return std::vector{value}; }

}  // namespace oarlock::anakin
