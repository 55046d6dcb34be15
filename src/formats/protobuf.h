// Checked access to protobuf messages. protozero alone only asserts a field's wire type.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace oarlock {

// One field of a message. It can be read once.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(reader), number_(reader.tag()) {}

  uint32_t number() const { return number_; }
  bool was_read() const { return was_read_; }

  // Of type int32, int64, bool or an enum.
  int64_t integer() { return take(WireType::varint).get_int64(); }
  float float32() { return take(WireType::fixed32).get_float(); }
  double float64() { return take(WireType::fixed64).get_double(); }

  // A string, bytes or a message.
  std::string_view bytes() {
    const protozero::data_view view = take(WireType::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // Repeated numbers, packed or not.
  void append_integers(std::vector<int64_t>& values) {
    if (!is_packed()) return values.push_back(integer());
    for (const int64_t value : take(WireType::length_delimited).get_packed_int64()) values.push_back(value);
  }

  template <class Real>
  void append_float32s(std::vector<Real>& values) {
    if (!is_packed()) return values.push_back(float32());
    const auto packed = take(WireType::length_delimited).get_packed_float();
    values.insert(values.end(), packed.begin(), packed.end());
  }

  void append_float64s(std::vector<double>& values) {
    if (!is_packed()) return values.push_back(float64());
    for (const double value : take(WireType::length_delimited).get_packed_double()) values.push_back(value);
  }

  bool is_packed() const { return reader_.wire_type() == WireType::length_delimited; }

 private:
  using WireType = protozero::pbf_wire_type;

  protozero::pbf_reader& take(WireType type) {
    require(reader_.wire_type() == type, "the file is damaged: protobuf field {} has the wrong type",
            number_);
    was_read_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  uint32_t number_;
  bool was_read_ = false;
};

// Calls `visit(Field&)` for each field in turn, and skips those that it does not read.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next()) {
      Field field(reader);
      visit(field);
      if (!field.was_read()) reader.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the file is cut short or damaged: a protobuf field runs past its end; copy or download it again");
  } catch (const protozero::exception& error) {
    fail("the file is damaged: it is not valid protobuf ({})", error.what());
  }
}

}  // namespace oarlock
