#include "formats/json.h"

#include <rapidjson/error/en.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <new>

#include "base/error.h"

namespace oarlock {
namespace {

template <class Number>
Number parse_number(const Json& value, std::string_view kind) {
  require(value.IsString(), "a JSON value is not {}", kind);
  const std::string_view text = as_string(value);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(), "the JSON value {} is not {}",
          text.substr(0, 40), kind);
  return number;
}

}  // namespace

void* ThrowingAllocator::Malloc(size_t size) { return Realloc(nullptr, 0, size); }

void* ThrowingAllocator::Realloc(void* block, size_t /*old_size*/, size_t new_size) {
  void* moved = std::realloc(block, std::max<size_t>(new_size, 1));
  if (moved == nullptr) throw std::bad_alloc();
  return moved;
}

void ThrowingAllocator::Free(void* block) { std::free(block); }

void parse_json(std::string_view text, JsonDocument& document) {
  document.Parse<rapidjson::kParseIterativeFlag | rapidjson::kParseNumbersAsStringsFlag>(text.data(),
                                                                                         text.size());
  if (!document.HasParseError()) return;
  require(document.GetErrorOffset() < text.size(),
          "the JSON is cut short after {} bytes; copy or download the file again", text.size());
  fail("the JSON is damaged at byte {}: {}", document.GetErrorOffset(),
       rapidjson::GetParseError_En(document.GetParseError()));
}

const Json* find_member(const Json& object, std::string_view key) {
  require(object.IsObject(), "a JSON value that should have the key \"{}\" is not an object", key);
  for (const auto& entry : object.GetObject()) {
    if (as_string(entry.name) == key) return &entry.value;
  }
  return nullptr;
}

const Json& member(const Json& object, std::string_view key) {
  const Json* value = find_member(object, key);
  if (value == nullptr) fail("a JSON object lacks the key \"{}\"", key);
  return *value;
}

std::span<const Json> items(const Json& array) {
  require(array.IsArray(), "a JSON value is not an array");
  return {array.Begin(), array.Size()};
}

const Json& item(const Json& array, size_t index) {
  require(index < items(array).size(), "a JSON array has too few items: {} are needed", index + 1);
  return items(array)[index];
}

std::span<const Json> items(const Json& object, std::string_view key) {
  const Json* array = find_member(object, key);
  return array ? items(*array) : std::span<const Json>();
}

std::string_view as_string(const Json& value) {
  require(value.IsString(), "a JSON value is not a string");
  return {value.GetString(), value.GetStringLength()};
}

double as_double(const Json& value) { return parse_number<double>(value, "a number"); }

int64_t as_integer(const Json& value) {
  return value.IsBool() ? int64_t{value.GetBool()} : parse_number<int64_t>(value, "a 64-bit integer");
}

}  // namespace oarlock
