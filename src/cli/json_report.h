// What a subcommand prints for --json.
#pragma once

#include <concepts>
#include <memory>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace oarlock {

// One JSON object, written in order. A number that is not finite becomes null.
class JsonReport {
 public:
  JsonReport();
  ~JsonReport();
  JsonReport(const JsonReport&) = delete;
  JsonReport& operator=(const JsonReport&) = delete;

  template <class T>
  void add(std::string_view name, const T& item) {
    key(name);
    value(item);
  }

  // `add_members()` fills it.
  template <class AddMembers>
  void add_object(std::string_view name, const AddMembers& add_members) {
    key(name);
    begin_object();
    add_members();
    end_object();
  }

  // An object for each of `items`, which `add_members(item)` fills.
  template <class Items, class AddMembers>
  void add_objects(std::string_view name, const Items& items, const AddMembers& add_members) {
    key(name);
    begin_array();
    for (const auto& item : items) {
      begin_object();
      add_members(item);
      end_object();
    }
    end_array();
  }

  // Each closes the object. `print` writes it to the standard output.
  std::string finish();
  void print();

 private:
  void key(std::string_view name);
  void begin_object();
  void end_object();
  void begin_array();
  void end_array();

  void value(std::nullptr_t);
  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(bool flag);
  void value(int64_t number);
  void value(double number);
  void value(DType dtype) { value(to_text(dtype)); }

  template <std::integral T>
  void value(T number) {
    value(static_cast<int64_t>(number));
  }

  template <class T>
  void value(const std::vector<T>& items) {
    begin_array();
    for (const T& item : items) value(item);
    end_array();
  }

  struct Output;
  std::unique_ptr<Output> output_;
};

}  // namespace oarlock
