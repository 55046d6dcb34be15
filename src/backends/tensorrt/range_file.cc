#include "backends/tensorrt/range_file.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/whole_file.h"

namespace oarlock::tensorrt {
namespace {

constexpr std::string_view kBlock = "shape_range_info";

// For a TensorRange that is const or not.
template <class Range>
auto fields_of(Range& range) {
  return std::array{
      std::pair{"min_shape", &range.shape.least},     std::pair{"max_shape", &range.shape.greatest},
      std::pair{"opt_shape", &range.shape.usual},     std::pair{"min_value", &range.values.least},
      std::pair{"max_value", &range.values.greatest}, std::pair{"opt_value", &range.values.usual}};
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  int line() const { return line_; }

  NamedRanges read_all() {
    NamedRanges ranges;
    for (skip_space(); !rest_.empty(); skip_space()) {
      require(take(kBlock), "\"{}\" is expected; give a UTF-8 file that CollectShapeRangeInfo wrote", kBlock);
      take(":");
      expect("{");
      read_block(ranges);
    }
    return ranges;
  }

 private:
  void read_block(NamedRanges& ranges) {
    std::string name;
    TensorRange range;
    while (!take("}")) {
      const auto fields = fields_of(range);
      const auto field = std::ranges::find_if(fields, [&](const auto& each) { return take(each.first); });
      require(field != fields.end() || take("name"),
              "a field such as name or min_shape, or \"}}\", is expected");
      expect(":");
      if (field == fields.end()) {
        name = read_string();
      } else {
        read_integers(*field->second);
      }
      if (!take(",")) take(";");
    }
    check_range(name, range);
    ranges.try_emplace(name, std::move(range));  // As in Paddle, the first of a name counts.
  }

  void read_integers(Shape& values) {
    if (!take("[")) return values.push_back(read_integer());
    while (!take("]")) {
      values.push_back(read_integer());
      take(",");
    }
  }

  int64_t read_integer(int base = 10, size_t most_digits = std::string_view::npos) {
    if (base == 10) skip_space();
    const std::string_view digits = rest_.substr(0, most_digits);
    int32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    require(error == std::errc(), "a whole number of 32 bits is expected");
    rest_.remove_prefix(end - digits.begin());
    return value;
  }

  std::string read_string() {
    const char quote = take("'") ? '\'' : (expect("\""), '"');
    std::string text;
    for (char letter = next_letter(); letter != quote; letter = next_letter()) {
      text += letter == '\\' ? read_escape() : letter;
    }
    return text;
  }

  char read_escape() {
    if (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '7') return static_cast<char>(read_integer(8, 3));
    const char letter = next_letter();
    if (letter == 'x') return static_cast<char>(read_integer(16, 2));
    return letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter == 't' ? '\t' : letter;
  }

  char next_letter() {
    require(!rest_.empty() && rest_[0] != '\n', "a name has no closing quote");
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  void skip_space() {
    for (bool in_comment = false; !rest_.empty(); rest_.remove_prefix(1)) {
      in_comment = rest_[0] == '#' || (in_comment && rest_[0] != '\n' && rest_[0] != '\r');
      if (!in_comment && std::string_view(" \t\r\n").find(rest_[0]) == std::string_view::npos) return;
      if (rest_[0] == '\n') ++line_;
    }
  }

  bool take(std::string_view token) {
    skip_space();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) { require(take(token), "{} is expected", token); }

  std::string_view rest_;
  int line_ = 1;
};

std::string escaped(std::string_view name) {
  std::string text;
  for (const unsigned char byte : name) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    text += plain ? std::string(1, static_cast<char>(byte))
                  : format("\\{}{}{}", byte / 64, byte / 8 % 8, byte % 8);
  }
  return text;
}

}  // namespace

void check_range(const std::string& name, const TensorRange& range) {
  for (const Bounds* bounds : {&range.shape, &range.values}) {
    const auto& [least, usual, greatest] = *bounds;
    require(std::ranges::equal(least, usual, std::less_equal()) &&
                std::ranges::equal(usual, greatest, std::less_equal()),
            "the range of \"{}\" has min {}, opt {} and max {}; they must be equally long and must not fall",
            name, least, usual, greatest);
  }
  require(std::ranges::all_of(range.shape.least, [](int64_t extent) { return extent >= 0; }),
          "the range of \"{}\" has the min shape {}; no extent may be negative", name, range.shape.least);
}

NamedRanges read_range_file(const std::filesystem::path& path) {
  const std::string text = read_whole_file(path);
  Parser parser(text);
  return at_place([&] { return format("\"{}\", line {}", path.string(), parser.line()); },
                  [&] { return parser.read_all(); });
}

void write_range_file(const std::filesystem::path& path, const NamedRanges& ranges) {
  std::string text;
  for (const auto& [name, range] : ranges) {
    text += format("{} {{\n  name: \"{}\"\n", kBlock, escaped(name));
    for (const auto& [field, values] : fields_of(range)) {
      for (const int64_t value : *values) text += format("  {}: {}\n", field, value);
    }
    text += "}\n";
  }
  write_whole_file(path, text);
}

}  // namespace oarlock::tensorrt
