// Checked access to a YAML file: a value of the wrong kind is an Error that gives its line.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct yaml_document_s;
struct yaml_node_s;

namespace oarlock {

class Yaml {
 public:
  // The first document of UTF-8 or UTF-16 text.
  static Yaml parse(std::string_view text);

  // False if it is absent or null.
  explicit operator bool() const;

  // Absent if this is not a mapping with that key.
  Yaml operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Yaml>> entries() const;

  // None if it is absent, and a lone value is a list of one.
  std::vector<Yaml> items() const;

  std::string text() const;
  double number() const;  // Also from a fraction, as "1./255.".
  int64_t extent() const;
  bool flag() const;

  [[noreturn]] void refuse(std::string_view fact) const;

 private:
  Yaml at(int index) const;

  std::shared_ptr<yaml_document_s> document_;
  const yaml_node_s* node_ = nullptr;
  size_t line_ = 0;  // For an absent value, that of the mapping.
  std::string key_;
};

}  // namespace oarlock
