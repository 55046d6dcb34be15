// Edits a PIR program's JSON.
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <unordered_map>

#include "formats/file_edits.h"
#include "formats/json.h"

namespace oarlock {
namespace {

std::string to_json(const Json& value) {
  rapidjson::StringBuffer text;
  rapidjson::Writer writer(text);
  value.Accept(writer);
  return {text.GetString(), text.GetSize()};
}

std::string attribute(std::string_view name, std::string_view kind, std::string_view value) {
  return format(R"({{"AT":{{"#":"0.a_{}","D":{}}},"N":"{}"}})", kind, value, name);
}

std::string type_of(const Variable& variable) {
  return format(R"({{"#":"0.t_dtensor","D":[{{"#":"0.t_{}"}},{},"NCHW",[],0]}})",
                variable.dtype == DType::kInt8 ? "i8" : "f32", variable.shape.value_or(Shape()));
}

// The values of blocks inside other operators count too.
int64_t highest_id(const Json& op) {
  int64_t highest = 0;
  if (const Json* results = find_member(op, "O")) {
    for (const Json& result : results->IsArray() ? items(*results) : std::span(results, 1)) {
      highest = std::max(highest, member(result, "%").GetInt64());
    }
  }
  for (const Json& region : items(op, "regions")) {
    for (const Json& block : items(region, "blocks")) {
      for (const Json& inner : items(block, "ops")) highest = std::max(highest, highest_id(inner));
    }
  }
  return highest;
}

class PirEditor {
 public:
  PirEditor(std::string_view text, const FileEdits& edits) : edits_(edits) {
    // Unlike the reader, this keeps numbers apart from strings.
    document_.Parse<rapidjson::kParseIterativeFlag | rapidjson::kParseFullPrecisionFlag>(text.data(),
                                                                                         text.size());
    require(!document_.HasParseError(), "the JSON cannot be edited: byte {} is at fault",
            document_.GetErrorOffset());
  }

  std::string edit() && {
    Json& ops = document_["program"]["regions"][0]["blocks"][0]["ops"];
    for (const Json& op : items(ops)) last_id_ = std::max(last_id_, highest_id(op));
    for (const Variable& variable : edits_.variables) declare(variable);
    std::span<const Rewiring> pending = edits_.rewirings;
    for (Json& op : ops.GetArray()) {
      const auto others =
          std::ranges::find_if(pending, [&](const Rewiring& each) { return !names(each, op); });
      if (!is_dropped(op)) add_rewired(op, {pending.begin(), others});
      pending = {others, pending.end()};
    }
    if (!pending.empty()) unsupported("{} -> \"{}\" cannot be edited", pending[0].type, pending[0].result);
    ops = edited_;
    return to_json(document_);
  }

 private:
  struct AddedValue {
    int64_t id;
    std::string type;
  };

  static bool names(const Rewiring& rewiring, const Json& op) {
    return as_string(member(op, "#")) == "1." + rewiring.type &&
           "%" + to_text(member(item(member(op, "O"), 0), "%").GetInt64()) == rewiring.result;
  }

  bool is_dropped(const Json& op) const {
    return as_string(member(op, "#")) == "p" &&
           edits_.dropped_parameters.contains(as_string(item(member(op, "A"), 3)));
  }

  void add(const std::string& op) {
    JsonDocument parsed(&document_.GetAllocator());
    edited_.PushBack(parsed.Parse(op.c_str()), document_.GetAllocator());
  }

  void declare(const Variable& variable) {
    const AddedValue& value = values_[variable.name] = {++last_id_, type_of(variable)};
    if (!variable.weight) return;
    add(format(R"({{"#":"p","A":[0,1,0,{}],"DA":[],"O":{{"%":{},"TT":{}}},"OA":[1,1,0],"QA":[]}})",
               to_json(Json(rapidjson::StringRef(variable.name.data(), variable.name.size()))), value.id,
               value.type));
  }

  void add_rewired(Json& op, std::span<const Rewiring> rewirings) {
    std::vector<AddedValue> originals;
    for (const Rewiring& rewiring : rewirings) {
      Json& id = op[rewiring.is_result ? "O" : "I"][static_cast<rapidjson::SizeType>(rewiring.slot)]["%"];
      const AddedValue& value = values_.at(rewiring.variable);
      originals.push_back({id.GetInt64(), value.type});
      id.SetInt64(value.id);
    }
    for (const bool after : {false, true}) {
      if (after) edited_.PushBack(op, document_.GetAllocator());
      for (size_t i = 0; i < rewirings.size(); ++i) {
        if (rewirings[i].is_result != after) continue;
        for (const AddedOperator& added : rewirings[i].operators) add_operator(added, originals[i]);
      }
    }
  }

  void add_operator(const AddedOperator& added, const AddedValue& original) {
    constexpr std::array kTypes{"multiply", "add", "quantize_linear", "dequantize_linear", "cast"};
    const auto value = [&](const std::string& name) { return name.empty() ? original : values_.at(name); };
    const auto operand = [](int64_t id) { return format(R"({{"%":{}}})", id); };
    const auto result = [](const AddedValue& each) {
      return format(R"({{"%":{},"TT":{}}})", each.id, each.type);
    };
    std::vector<std::string> operands{operand(value(added.input).id)};
    for (const std::string& parameter : added.parameters) operands.push_back(operand(value(parameter).id));
    std::vector<std::string> results{result(value(added.output))};
    std::vector<std::string> attributes;
    if (added.kind == Link::kToFloat) attributes = {R"({"AT":{"#":"1.a_dtype","D":"float32"},"N":"dtype"})"};
    if (added.kind == Link::kQuantize) {
      // The other operands and results are the state of training.
      operands.resize(5, operand(0));
      while (results.size() < 4) results.push_back(result({++last_id_, R"({"#":"NULL"})"}));
      attributes = {attribute("quant_axis", "i32", to_text(added.axis)),
                    attribute("bit_length", "i32", "8"),
                    attribute("qmin", "i32", "-128"),
                    attribute("qmax", "i32", "127"),
                    attribute("round_type", "i32", "0"),
                    attribute("is_test", "bool", "true"),
                    attribute("only_observer", "bool", "false")};
    }
    const std::vector<std::string> flags(results.size(), R"({"#":"0.a_bool","D":true})");
    add(format(R"({{"#":"1.{}","A":{},"I":{},"O":{},"OA":[{}]}})", kTypes[added.kind], attributes, operands,
               results, attribute("stop_gradient", "array", to_text(flags))));
  }

  const FileEdits& edits_;
  JsonDocument document_;
  Json edited_{rapidjson::kArrayType};
  std::unordered_map<std::string, AddedValue> values_;
  int64_t last_id_ = 0;
};

}  // namespace

std::string edit_pir_program(std::string_view text, const FileEdits& edits) {
  return PirEditor(text, edits).edit();
}

}  // namespace oarlock
