#include "formats/pir.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "formats/model_limits.h"
#include "formats/pir_values.h"

namespace oarlock {
namespace {

// A custom operator keeps a prefix, so that it cannot pass for a built-in one of its name.
std::string type_of(std::string_view tag) {
  if (tag.starts_with("3.")) return format("custom_op.{}", tag.substr(2));
  tag.remove_prefix(tag.find('.') + 1);
  if (tag == "assign_out_") return "assign";
  if (tag.ends_with('_')) tag.remove_suffix(1);
  return std::string(tag);
}

// The operand whose memory holds the first result, so that later readers of that operand see the result.
std::optional<size_t> overwritten_operand(std::string_view tag) {
  if (tag == "1.assign_out_") return 1;
  if (tag == "1.array_pop") return 0;
  if (!tag.ends_with('_')) return std::nullopt;
  // These overwrite only the statistics and states of training, or nothing.
  for (const std::string_view part :
       {"batch_norm", "fused_bn_", ".rnn_", "share_data", "quantize", "abs_max"}) {
    if (tag.find(part) != std::string_view::npos) return std::nullopt;
  }
  return 0;
}

const Json& only_block(const Json& region) { return item(member(region, "blocks"), 0); }

class PirReader {
 public:
  Draft read(const Json& file) && {
    const Json* base = find_member(file, "base_code");
    if (base == nullptr) fail("this JSON is not a Paddle program: it lacks the key \"base_code\"");
    draft_.program.format = format("PIR version {}", as_integer(member(*base, "version")));
    draft_.program.version = 3'000'000;
    draft_.program.main = read_block(only_block(item(member(member(file, "program"), "regions"), 0)));
    require(draft_.program.main.arguments.empty() && draft_.program.main.yields.empty(),
            "the outermost block has arguments or yields");
    draft_.set_interface(std::move(inputs_), std::move(outputs_));
    return std::move(draft_);
  }

 private:
  // A value is a tensor or a list of them. Id 0 is the absent one.
  using Value = std::vector<VariableId>;

  Block read_block(const Json& json) {
    ++depth_;
    Block block;
    for (const Json& argument : items(json, "args")) block.arguments.push_back(only(define(argument, "#")));
    read_operators(json, block);
    --depth_;
    return block;
  }

  void read_operators(const Json& json, Block& block) {
    require_within(++nesting_, kMaxNesting, "blocks inside one another");
    const std::span<const Json> ops = items(json, "ops");
    require_within(std::ssize(ops), kMaxOperations, "operators");
    for (const Json& op : ops) {
      const std::string_view tag = tag_of(op);
      at_place([&] { return format("operator {}", tag); }, [&] { read_operator(tag, op, block); });
    }
    --nesting_;
  }

  void read_operator(std::string_view tag, const Json& op, Block& block) {
    if (tag == "p") return read_parameter(op);
    if (tag == "0.combine") return alias(item(member(op, "O"), 0), tensors(items(op, "I")));
    if (tag == "0.split" || tag == "0.slice") return read_unpacking(tag, op);
    if (tag == "0.constant") return read_constant(op);
    if (tag == "0.shadow_output") return;  // It only names a value.
    if (tag == "1.data" || tag == "1.feed") return read_input(tag, op);
    if (tag == "1.fetch") return read_output(op, block);
    if (tag == "1.pylayer") return read_pylayer(op, block);
    if (tag == "2.yield") {
      block.yields = tensors(items(op, "I"));
      return;
    }

    Operation operation{.type = type_of(tag), .dialect = Dialect::kPir};
    if (is_control_flow(operation.type)) {
      read_control_flow(op, operation);
      return draft_.append(block, std::move(operation));
    }
    operation.attributes = decode_pir_attributes(op);
    int64_t operands = draft_.operand_count;
    for (const Json& operand : items(op, "I")) {
      // A few bytes of the file can name a long list, so the limit cannot wait for `append`.
      const Value& value = use(operand);
      require_within(operands += std::ssize(value), kMaxOperands, "operands");
      operation.inputs.push_back({"", value});
    }
    for (const Json& result : items(op, "O")) operation.outputs.push_back({"", define(result)});
    if (tag == "1.assign_out_") operation.inputs.resize(1);
    draft_.append(block, std::move(operation));
    if (const auto position = overwritten_operand(tag)) overwrite(op, *position, block);
  }

  void overwrite(const Json& op, size_t position, Block& block) {
    const std::span<const Json> operands = items(op, "I"), results = items(op, "O");
    if (position >= operands.size() || results.empty()) return;
    const Value target = use(operands[position]), result = use(results[0]);
    if (target.size() != result.size()) return;
    for (size_t i = 0; i < target.size(); ++i) {
      if (target[i] != kUnassigned) draft_.bind(block, target[i], result[i]);
    }
    alias(results[0], target);
  }

  void read_control_flow(const Json& op, Operation& operation) {
    operation.inputs.push_back({"", {only(use(item(member(op, "I"), 0)))}});
    const Value rest = tensors(items(op, "I").subspan(1));
    if (operation.type != "if") operation.inputs.push_back({"", rest});
    for (const Json& region : items(op, "regions")) {
      operation.blocks.push_back(items(region, "blocks").empty() ? Block{} : read_block(only_block(region)));
    }
    Value& results = operation.outputs.emplace_back().variables;
    for (const Json& result : items(op, "O")) results.push_back(only(define(result)));

    const auto has_blocks = [&](size_t count, size_t arguments, size_t yields) {
      return operation.blocks.size() == count &&
             std::ranges::all_of(operation.blocks, [&](const Block& block) {
               return block.arguments.size() == arguments && block.yields.size() == yields;
             });
    };
    const size_t count = results.size();
    const bool is_consistent = operation.type == "if" ? has_blocks(2, 0, count)
                               : operation.type == "while"
                                   ? has_blocks(1, count, count + 1) && rest.size() == count
                                   : has_blocks(0, 0, 0) && count == 1;
    require(is_consistent, "its operands, blocks and {} results do not agree in number", count);
  }

  // A layer with a gradient of its own. Only its forward block matters, and that is inlined.
  void read_pylayer(const Json& op, Block& block) {
    read_operators(only_block(item(member(op, "regions"), 0)), block);
    const Value yields = std::exchange(block.yields, {});
    const std::span<const Json> results = items(op, "O");
    require(yields.size() == results.size(), "it yields {} values for {} results", yields.size(),
            results.size());
    for (size_t i = 0; i < yields.size(); ++i) draft_.bind(block, only(define(results[i])), yields[i]);
  }

  void read_parameter(const Json& op) {
    const VariableId variable = define_named(member(op, "O"), as_string(item(member(op, "A"), 3)));
    const std::span<const Json> flags = items(op, "OA");
    const bool is_persistable = flags.empty() || as_integer(flags[0]) != 0;
    if (is_persistable) add_parameter(member(op, "O"), variable);
  }

  // A weight that Paddle's constant folding made before it saved an optimised model.
  void read_constant(const Json& op) {
    const auto name = first_value_of<std::string>(decode_pir_attributes(op), "value", "");
    if (name.empty()) unsupported("only constants that name a weight can be read");
    const Json& result = item(member(op, "O"), 0);
    add_parameter(result, define_named(result, name));
  }

  // Operators that name one parameter share its record.
  void add_parameter(const Json& result, VariableId variable) {
    const auto [entry, is_new] = parameters_.try_emplace(draft_.program.variables[variable].name, variable);
    if (is_new) draft_.parameters.push_back(variable);
    draft_.depths[variable] = 0;
    alias(result, {entry->second});
  }

  void read_unpacking(std::string_view tag, const Json& op) {
    const Value& list = use(item(member(op, "I"), 0));
    int64_t index = tag == "0.slice" ? first_value_of<int64_t>(decode_pir_attributes(op), "index", -1) : 0;
    for (const Json& result : items(op, "O")) {
      require(index >= 0 && index < std::ssize(list), "a list of {} has no member {}", list.size(), index);
      alias(result, {list[index++]});
    }
  }

  void read_input(std::string_view tag, const Json& op) {
    require(depth_ == 0, "it stands inside a loop or a branch");
    const Attributes attributes = decode_pir_attributes(op);
    const auto name = first_value_of<std::string>(attributes, "name", "");
    const int64_t column =
        tag == "1.feed" ? first_value_of<int64_t>(attributes, "col", 0) : std::ssize(inputs_);
    inputs_.push_back({column, define_named(item(member(op, "O"), 0), name)});
  }

  void read_output(const Json& op, Block& block) {
    require(depth_ == 0, "it stands inside a loop or a branch");
    const Attributes attributes = decode_pir_attributes(op);
    const VariableId fetched = draft_.declare({}, 0);
    draft_.bind(block, fetched, only(use(item(member(op, "I"), 0))));
    for (const Json& result : items(op, "O")) alias(result, {fetched});
    outputs_.push_back({first_value_of<int64_t>(attributes, "col", 0), fetched,
                        first_value_of<std::string>(attributes, "name", "")});
  }

  const Value& use(const Json& operand) const {
    const int64_t id = as_integer(member(operand, "%"));
    const auto found = values_.find(id);
    require(found != values_.end(), "the value %{} is used before it is defined", id);
    return found->second;
  }

  // One tensor for each operand; kUnassigned for an absent one.
  Value tensors(std::span<const Json> operands) const {
    Value variables;
    for (const Json& operand : operands)
      variables.push_back(use(operand).empty() ? kUnassigned : only(use(operand)));
    return variables;
  }

  static VariableId only(const Value& value) {
    if (value.size() != 1) unsupported("a list of {} tensors stands where one is needed", value.size());
    return value[0];
  }

  const Value& define(const Json& result, std::string_view id_key = "%") {
    const int64_t id = as_integer(member(result, id_key));
    const auto [entry, is_new] = values_.try_emplace(id);
    require(is_new || id == 0, "the value %{} is defined twice", id);
    if (id == 0) return entry->second;

    const Json& type = member(result, "TT");
    const bool is_list = tag_of(type) == "0.t_vec";
    Value& value = entry->second;
    for (const Json& member_type : is_list ? items(type, "D") : std::span(&type, 1)) {
      Variable variable = variable_of_type(member_type);
      variable.name = is_list ? format("%{}[{}]", id, value.size()) : "%" + to_text(id);
      value.push_back(draft_.declare(std::move(variable), depth_));
    }
    return value;
  }

  VariableId define_named(const Json& result, std::string_view name) {
    require_within(std::ssize(name), kMaxNameBytes, "bytes in one name");
    const VariableId variable = only(define(result));
    draft_.program.variables[variable].name = name;
    return variable;
  }

  void alias(const Json& result, Value value) {
    const int64_t id = as_integer(member(result, "%"));
    if (id != 0) values_[id] = std::move(value);
  }

  Draft draft_;
  int depth_ = -1;
  int nesting_ = -1;  // Counts inlined blocks too.
  std::unordered_map<int64_t, Value> values_{{0, {}}};
  std::unordered_map<std::string, VariableId> parameters_;
  std::vector<Terminal> inputs_, outputs_;
};

}  // namespace

Draft read_pir_draft(std::string_view text) {
  JsonDocument document;
  parse_json(text, document);
  return PirReader().read(document);
}

}  // namespace oarlock
