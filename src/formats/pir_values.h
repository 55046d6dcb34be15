// Decodes the types and attributes of PIR JSON.
#pragma once

#include "formats/draft.h"
#include "formats/json.h"

namespace oarlock {

// What a type, an attribute or an operator is, with its dialect: "0.t_dtensor".
inline std::string_view tag_of(const Json& value) { return as_string(member(value, "#")); }

// A variable without a name, declared as far as the type allows.
Variable variable_of_type(const Json& type);

Attributes decode_pir_attributes(const Json& op);

}  // namespace oarlock
