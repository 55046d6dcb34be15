#include "cli/json_report.h"

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <cmath>
#include <iostream>

namespace oarlock {

struct JsonReport::Output {
  rapidjson::StringBuffer text;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer{text};
};

JsonReport::JsonReport() : output_(std::make_unique<Output>()) {
  output_->writer.SetIndent(' ', 2);
  output_->writer.SetFormatOptions(rapidjson::kFormatSingleLineArray);
  begin_object();
}

JsonReport::~JsonReport() = default;

std::string JsonReport::finish() {
  end_object();
  return std::string(output_->text.GetString()) + '\n';
}

void JsonReport::print() { std::cout << finish(); }

void JsonReport::key(std::string_view name) { value(name); }
void JsonReport::begin_object() { output_->writer.StartObject(); }
void JsonReport::end_object() { output_->writer.EndObject(); }
void JsonReport::begin_array() { output_->writer.StartArray(); }
void JsonReport::end_array() { output_->writer.EndArray(); }

void JsonReport::value(std::nullptr_t) { output_->writer.Null(); }
void JsonReport::value(bool flag) { output_->writer.Bool(flag); }
void JsonReport::value(int64_t number) { output_->writer.Int64(number); }

void JsonReport::value(std::string_view text) {
  output_->writer.String(text.empty() ? "" : text.data(), static_cast<rapidjson::SizeType>(text.size()));
}

void JsonReport::value(double number) {
  std::isfinite(number) ? output_->writer.Double(number) : output_->writer.Null();
}

}  // namespace oarlock
