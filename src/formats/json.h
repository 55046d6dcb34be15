// Checked access to a JSON document: a value of the wrong kind is an Error.
#pragma once

// RapidJSON 1.1.0 adds to the null pointer of an empty stack, only to learn that the stack must grow.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/document.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <cstdint>
#include <span>
#include <string_view>

namespace oarlock {

// RapidJSON's own allocator returns null when memory runs out, and its parser does not check.
struct ThrowingAllocator {
  static constexpr bool kNeedFree = true;
  static void* Malloc(size_t size);
  static void* Realloc(void* block, size_t old_size, size_t new_size);
  static void Free(void* block);
};

using JsonDocument =
    rapidjson::GenericDocument<rapidjson::UTF8<>, rapidjson::MemoryPoolAllocator<ThrowingAllocator>,
                               ThrowingAllocator>;
using Json = JsonDocument::ValueType;

// Accepts a byte-order mark, and any depth without recursion. Numbers stay text until they are asked for.
void parse_json(std::string_view text, JsonDocument& document);

const Json* find_member(const Json& object, std::string_view key);
const Json& member(const Json& object, std::string_view key);

std::span<const Json> items(const Json& array);
const Json& item(const Json& array, size_t index);

// The items of a member that may be absent.
std::span<const Json> items(const Json& object, std::string_view key);

std::string_view as_string(const Json& value);
double as_double(const Json& value);

// Takes a bool too.
int64_t as_integer(const Json& value);

}  // namespace oarlock
