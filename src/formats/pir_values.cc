#include "formats/pir_values.h"

#include <array>

#include "formats/model_limits.h"

namespace oarlock {
namespace {

std::optional<DType> element_type(const Json& type) {
  static constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
      {"0.t_f32", DType::kFloat32},
      {"0.t_i64", DType::kInt64},
      {"0.t_i32", DType::kInt32},
      {"0.t_bool", DType::kBool},
      {"0.t_f64", DType::kFloat64},
      {"0.t_f16", DType::kFloat16},
      {"0.t_bf16", DType::kBFloat16},
      {"0.t_i8", DType::kInt8},
      {"0.t_ui8", DType::kUInt8},
      {"0.t_i16", DType::kInt16},
      {"0.t_index", DType::kInt64},
      {"0.t_c64", DType::kComplex64},
      {"0.t_c128", DType::kComplex128},
  });
  const std::string_view tag = tag_of(type);
  for (const auto& [name, dtype] : kTypes) {
    if (name == tag) return dtype;
  }
  return std::nullopt;
}

std::vector<int64_t> as_integers(const Json& array) {
  std::vector<int64_t> integers;
  for (const Json& each : items(array)) integers.push_back(as_integer(each));
  return integers;
}

// The elements of one attribute. A list that mixes integers with reals is read as reals.
class Elements {
 public:
  void add(const Json& attribute) {
    const std::string_view tag = tag_of(attribute);
    if (tag == "0.a_f32" || tag == "0.a_f64") return add_real(attribute, tag == "0.a_f32");
    const Json& data = member(attribute, "D");
    if (tag == "0.a_bool" || tag == "0.a_i32" || tag == "0.a_i64" || tag == "0.a_index") {
      add_integer(data);
    } else if (tag == "0.a_str" || tag == "1.a_dtype" || tag == "1.a_layout" || tag == "0.a_tensorname") {
      strings_.emplace_back(as_string(data));
    } else if (tag == "1.a_intarray") {
      for (const Json& each : items(data)) add_integer(each);
    } else if (tag == "0.a_c64" || tag == "0.a_c128") {
      for (const Json& part : items(data)) reals_.push_back(as_double(part));
    } else if (tag == "1.a_scalar") {
      add_scalar(data);
    } else if (tag == "0.a_type") {
      const std::optional<DType> dtype = element_type(data);
      strings_.push_back(dtype ? to_text(*dtype) : std::string(tag_of(data)));
    } else if (tag != "1.a_place") {
      unsupported("attributes of the kind {} cannot be read", tag);
    }
  }

  Attribute take() && {
    if (!strings_.empty()) return std::move(strings_);
    if (reals_.size() > integers_.size()) return std::move(reals_);
    return std::move(integers_);
  }

 private:
  void add_integer(const Json& value) {
    integers_.push_back(as_integer(value));
    reals_.push_back(static_cast<double>(integers_.back()));
  }

  void add_real(const Json& attribute, bool is_float32) {
    // JSON has no numbers that are not finite, so those are spelt under another key: "NaN", "INF", "-INF".
    const Json* special = find_member(attribute, "VD");
    const double value = as_double(special ? *special : member(attribute, "D"));
    reals_.push_back(is_float32 ? static_cast<float>(value) : value);
  }

  // [dtype, value], or [dtype, real, imaginary].
  void add_scalar(const Json& data) {
    const std::optional<DType> dtype = dtype_named(as_string(item(data, 0)));
    if (dtype && (*dtype == DType::kBool || is_integer(*dtype))) return add_integer(item(data, 1));
    for (const Json& part : items(data).subspan(1)) reals_.push_back(as_double(part));
  }

  std::vector<int64_t> integers_;
  std::vector<double> reals_;
  std::vector<std::string> strings_;
};

}  // namespace

Variable variable_of_type(const Json& type) {
  const std::string_view tag = tag_of(type);
  Variable variable{.is_array = tag == "1.t_dense_tensor_array"};
  if (tag == "0.t_dtensor" || variable.is_array) {
    const Json& data = member(type, "D");
    variable.dtype = element_type(item(data, 0));
    variable.shape = declared_shape(as_integers(item(data, 1)));
  }
  return variable;
}

Attributes decode_pir_attributes(const Json& op) {
  Attributes attributes;
  for (const Json& entry : items(op, "A")) {
    const std::string_view name = as_string(member(entry, "N"));
    const Json& attribute = member(entry, "AT");
    if (is_bookkeeping(name) || tag_of(attribute) == "NULL") continue;
    Elements elements;
    const auto parts = tag_of(attribute) == "0.a_array" ? items(attribute, "D") : std::span(&attribute, 1);
    at_place([&] { return format("attribute {}", name); },
             [&] {
               for (const Json& part : parts) elements.add(part);
             });
    attributes.emplace(name, std::move(elements).take());
  }
  return attributes;
}

}  // namespace oarlock
