#include "cli/yaml_file.h"

#include <yaml.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "base/error.h"

namespace oarlock {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) != 0;
}

}  // namespace

Yaml Yaml::parse(std::string_view text) {
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> closer(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  Yaml root;
  root.document_.reset(new yaml_document_t{}, [](yaml_document_t* document) {
    yaml_document_delete(document);
    delete document;
  });
  if (yaml_parser_load(&parser, root.document_.get()) != 0) return root.at(1);
  if (parser.problem == nullptr) throw std::bad_alloc();
  require(parser.error != YAML_READER_ERROR, "byte {}: {}; save the file as UTF-8", parser.problem_offset,
          parser.problem);
  const bool has_tabs = text.find("\n\t") != std::string_view::npos;
  fail("line {}: it is not valid YAML: {}{}", parser.problem_mark.line + 1, parser.problem,
       has_tabs ? "; indent with spaces, not tabs" : "");
}

Yaml Yaml::at(int index) const {
  Yaml child = *this;
  child.node_ = yaml_document_get_node(document_.get(), index);
  if (child.node_ != nullptr) child.line_ = child.node_->start_mark.line + 1;
  return child;
}

Yaml::operator bool() const {
  if (node_ == nullptr) return false;
  return node_->type != YAML_SCALAR_NODE || node_->data.scalar.style != YAML_PLAIN_SCALAR_STYLE ||
         !is_among(text(), {"", "~", "null", "Null", "NULL"});
}

Yaml Yaml::operator[](std::string_view key) const {
  for (auto& [name, value] : entries()) {
    if (name == key) return std::move(value);
  }
  Yaml absent = at(0);
  absent.key_ = key;
  return absent;
}

std::vector<std::pair<std::string, Yaml>> Yaml::entries() const {
  std::vector<std::pair<std::string, Yaml>> entries;
  if (node_ == nullptr || node_->type != YAML_MAPPING_NODE) return entries;
  for (const yaml_node_pair_t& pair :
       std::span(node_->data.mapping.pairs.start, node_->data.mapping.pairs.top)) {
    auto& [name, value] = entries.emplace_back(at(pair.key).text(), at(pair.value));
    if (name == "<<") value.refuse("merges a mapping, which cannot be read; write its keys out");
    value.key_ = name;
  }
  return entries;
}

std::vector<Yaml> Yaml::items() const {
  if (!*this) return {};
  if (node_->type != YAML_SEQUENCE_NODE) return {*this};
  std::vector<Yaml> items;
  for (const int index : std::span(node_->data.sequence.items.start, node_->data.sequence.items.top)) {
    items.push_back(at(index));
  }
  return items;
}

std::string Yaml::text() const {
  if (node_ == nullptr) refuse("is missing");
  if (node_->type != YAML_SCALAR_NODE) refuse("is not a single value");
  return {reinterpret_cast<const char*>(node_->data.scalar.value), node_->data.scalar.length};
}

double Yaml::number() const {
  std::istringstream words(text());
  double above = 0, below = 1;
  char slash = '/';
  const bool is_number = (words >> above) && (!(words >> slash) || ((words >> below) && !(words >> slash)));
  if (!is_number || slash != '/' || below == 0) refuse(format("is \"{}\", which is not a number", text()));
  return above / below;
}

int64_t Yaml::extent() const {
  const double value = number();
  if (value < 1 || value > 1 << 20 || value != std::floor(value)) {
    refuse(format("is {}, which is not a number of pixels", text()));
  }
  return static_cast<int64_t>(value);
}

bool Yaml::flag() const {
  if (is_among(text(), {"true", "True", "TRUE", "yes", "Yes", "on", "1"})) return true;
  if (is_among(text(), {"false", "False", "FALSE", "no", "No", "off", "0"})) return false;
  refuse(format("is \"{}\", which is neither true nor false", text()));
}

void Yaml::refuse(std::string_view fact) const { fail("line {}: {} {}", line_, key_, fact); }

}  // namespace oarlock
