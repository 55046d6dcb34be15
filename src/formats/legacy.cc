#include "formats/legacy.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "formats/legacy_control_flow.h"
#include "formats/legacy_fusions.h"
#include "formats/model_limits.h"
#include "formats/program_desc.h"

namespace oarlock {
namespace {

std::span<const std::string_view> arguments_of(const std::vector<SlotDesc>& slots, std::string_view name) {
  const auto slot = std::ranges::find(slots, name, &SlotDesc::name);
  return slot == slots.end() ? std::span<const std::string_view>() : slot->arguments;
}

std::string_view only_argument_of(const std::vector<SlotDesc>& slots, std::string_view name) {
  const auto arguments = arguments_of(slots, name);
  require(arguments.size() == 1, "the slot {} has {} variables, and needs one", name, arguments.size());
  return arguments[0];
}

Variable to_variable(const VarDesc& desc) {
  Variable variable{.name = std::string(desc.name),
                    .lod_level = desc.lod_level,
                    .is_array = desc.kind == VarDesc::Kind::kArray};
  if (desc.tensor) {
    variable.dtype = dtype_numbered(desc.tensor->dtype_number);
    variable.shape = desc.tensor->shape;
  }
  return variable;
}

class LegacyReader {
 public:
  explicit LegacyReader(std::string_view bytes)
      : desc_(decode_program_desc(bytes)), block_was_read_(desc_.blocks.size()) {}

  Draft read() && {
    const bool is_fluid = desc_.version < 2'000'000 && !desc_.has_operator_versions;
    draft_.program.format = is_fluid ? "Fluid" : "2.x";
    draft_.program.version = desc_.version;
    draft_.program.main = read_operators(enter_block(0));
    draft_.set_interface(std::move(inputs_), std::move(outputs_));
    return std::move(draft_);
  }

 private:
  using Scope = std::unordered_map<std::string_view, VariableId>;

  int depth() const { return static_cast<int>(scopes_.size()) - 1; }

  // Opens the block's scope, which the caller closes.
  const BlockDesc& enter_block(int64_t index) {
    require(index >= 0 && index < std::ssize(desc_.blocks), "there is no block {}", index);
    require(!block_was_read_[index], "block {} is the body of more than one operator, or of itself", index);
    block_was_read_[index] = true;
    scopes_.emplace_back().reserve(desc_.blocks[index].variables.size());
    require_within(depth(), kMaxNesting, "blocks inside one another");
    for (const std::string_view message : desc_.blocks[index].variables) declare(decode_var_desc(message));
    return desc_.blocks[index];
  }

  const BlockDesc& enter_body(const OpDesc& op) {
    return enter_block(first_value_of<int64_t>(op.attributes, "sub_block", -1));
  }

  Block read_body(const OpDesc& op) {
    Block body = read_operators(enter_body(op));
    scopes_.pop_back();
    return body;
  }

  void declare(const VarDesc& desc) {
    // A persistable variable lives in the outermost scope, wherever it is declared.
    const int home = desc.persistable ? 0 : depth();
    if (scopes_[home].contains(desc.name)) return;
    const VariableId variable = scopes_[home][desc.name] = draft_.declare(to_variable(desc), home);
    if (!desc.persistable || depth() > 0) return;

    if (desc.kind == VarDesc::Kind::kSelectedRows || desc.kind == VarDesc::Kind::kVocabulary) {
      unsupported("the parameter \"{}\" is a {}, and only dense parameters can be read", desc.name,
                  desc.kind == VarDesc::Kind::kVocabulary ? "vocabulary" : "sparse table (SelectedRows)");
    }
    if (desc.kind == VarDesc::Kind::kDense) {
      draft_.parameters.push_back(variable);
      parameter_names_.insert(desc.name);
    }
  }

  VariableId find_or_declare(std::string_view name, int home) {
    const auto [entry, is_new] = scopes_[home].try_emplace(name);
    if (is_new) entry->second = draft_.declare({.name = std::string(name)}, home);
    return entry->second;
  }

  VariableId resolve(std::string_view name) {
    for (int level = depth(); level > 0; --level) {
      if (const auto found = scopes_[level].find(name); found != scopes_[level].end()) return found->second;
    }
    return find_or_declare(name, 0);
  }

  std::vector<VariableId> resolve_all(std::span<const std::string_view> names) {
    std::vector<VariableId> variables;
    variables.reserve(names.size());
    for (const std::string_view name : names) variables.push_back(resolve(name));
    return variables;
  }

  VariableId input(const OpDesc& op, std::string_view slot) {
    return resolve(only_argument_of(op.inputs, slot));
  }
  VariableId output(const OpDesc& op) { return resolve(only_argument_of(op.outputs, "Out")); }

  Block read_operators(const BlockDesc& desc) {
    Block block;
    block.operations.reserve(desc.operators.size());
    for (const std::string_view message : desc.operators) {
      OpDesc op = decode_op_desc(message);
      at_place([&] { return format("operator {}", op.type); },
               [&] {
                 read_operator(op, {draft_, block, depth()});
               });
    }
    return block;
  }

  void read_operator(OpDesc& op, const BlockEnd& end) {
    if (op.type == "feed" || op.type == "fetch") return read_port(op, end);
    if (op.type == "conditional_block" || op.type == "conditional_block_infer")
      return read_conditional(op, end);
    if (op.type == "while") return append_while(end, input(op, "Condition"), read_body(op));
    if (op.type == "recurrent") return read_recurrent(op, end);
    if (op.type == "select_input") return read_select_input(op, end);
    if (op.type == "select_output") return read_select_output(op, end);
    require(op.type != "if", "only PIR programs have this operator");
    if (op.type == "rnn_memory_helper") op.type = "assign";
    if (op.type == "assign" &&
        std::ranges::equal(arguments_of(op.inputs, "X"), arguments_of(op.outputs, "Out"))) {
      return;
    }
    read_plain(op, end);
  }

  void read_plain(OpDesc& op, const BlockEnd& end) {
    drop_parameter_updates(op);
    rename_if_fused(op);
    Operation operation{.type = std::string(op.type), .attributes = std::move(op.attributes)};
    for (const SlotDesc& slot : op.inputs) {
      operation.inputs.push_back({std::string(slot.name), resolve_all(slot.arguments)});
    }
    for (const SlotDesc& slot : op.outputs) {
      operation.outputs.push_back({std::string(slot.name), resolve_all(slot.arguments)});
    }
    if (op.type == "write_to_array") operation.inputs.push_back({"Array", {output(op)}});
    draft_.append(end.block, std::move(operation));
  }

  // Only training computes side results, such as batch_norm's MeanOut, that overwrite a parameter.
  void drop_parameter_updates(OpDesc& op) const {
    const auto may_update = [&](const SlotDesc& slot) {
      return slot.name != "Out" && parameter_names_.contains(slot.arguments[0]);
    };
    if (std::ranges::none_of(op.outputs, may_update)) return;
    std::unordered_set<std::string_view> read;
    for (const SlotDesc& slot : op.inputs) read.insert(slot.arguments.begin(), slot.arguments.end());
    std::erase_if(op.outputs,
                  [&](const SlotDesc& slot) { return may_update(slot) && read.contains(slot.arguments[0]); });
  }

  void read_port(const OpDesc& op, const BlockEnd& end) {
    require(depth() == 0, "it stands inside a loop or a branch");
    const auto column = first_value_of<int64_t>(op.attributes, "col", 0);
    if (op.type == "feed") return inputs_.push_back({column, output(op)});

    const std::string name(only_argument_of(op.inputs, "X"));
    const VariableId fetched = draft_.declare({}, 0);
    draft_.bind(end.block, fetched, input(op, "X"));
    outputs_.push_back({column, fetched, name});
  }

  void read_conditional(const OpDesc& op, const BlockEnd& end) {
    // Before Fluid 0.15 one slot, X, served both forms.
    const bool has_old_slots =
        arguments_of(op.inputs, "Cond").empty() && !arguments_of(op.inputs, "X").empty();
    const VariableId condition =
        first_value_of<int64_t>(op.attributes, "is_scalar_condition", 0) != 0
            ? input(op, has_old_slots ? "X" : "Cond")
            : append_all_have_elements(end,
                                       resolve_all(arguments_of(op.inputs, has_old_slots ? "X" : "Input")));
    append_if(end, condition, read_body(op));
  }

  void read_select_input(const OpDesc& op, const BlockEnd& end) {
    draft_.append(end.block,
                  {.type = "select_input",
                   .inputs = {{"", {input(op, "Mask")}}, {"", resolve_all(arguments_of(op.inputs, "X"))}},
                   .outputs = {{"", {output(op)}}}});
  }

  // Only the chosen result is ever read, so all of them can have the value.
  void read_select_output(const OpDesc& op, const BlockEnd& end) {
    for (const VariableId result : resolve_all(arguments_of(op.outputs, "Out"))) {
      draft_.append(end.block,
                    {.type = "assign", .inputs = {{"X", {input(op, "X")}}}, .outputs = {{"Out", {result}}}});
    }
  }

  void read_recurrent(const OpDesc& op, const BlockEnd& end) {
    const auto input_names = arguments_of(op.inputs, "inputs");
    const auto output_names = arguments_of(op.outputs, "outputs");
    const std::vector<VariableId> inputs = resolve_all(input_names);
    const std::vector<VariableId> outputs = resolve_all(output_names);
    const std::vector<VariableId> initial = resolve_all(arguments_of(op.inputs, "initial_states"));
    const auto previous = values_of<std::string>(op.attributes, "ex_states");
    const auto next = values_of<std::string>(op.attributes, "states");
    require(previous.size() == initial.size() && next.size() == initial.size(),
            "it has {} initial states, {} ex_states and {} states", initial.size(), previous.size(),
            next.size());

    // Inside the body the name of a sequence means one row of it.
    const BlockDesc& body = enter_body(op);
    const auto local = [&](std::string_view name) { return find_or_declare(name, depth()); };
    Recurrence recurrence{.reverse = first_value_of<int64_t>(op.attributes, "reverse", 0) != 0};
    for (size_t i = 0; i < inputs.size(); ++i)
      recurrence.inputs.push_back({inputs[i], local(input_names[i])});
    for (size_t i = 0; i < outputs.size(); ++i)
      recurrence.outputs.push_back({outputs[i], local(output_names[i])});
    for (size_t i = 0; i < initial.size(); ++i) {
      recurrence.states.push_back({initial[i], local(previous[i]), local(next[i])});
    }
    recurrence.body = read_operators(body);
    scopes_.pop_back();
    append_recurrence(end, std::move(recurrence));
  }

  ProgramDesc desc_;
  std::vector<bool> block_was_read_;
  std::vector<Scope> scopes_;
  std::unordered_set<std::string_view> parameter_names_;
  std::vector<Terminal> inputs_, outputs_;
  Draft draft_;
};

}  // namespace

Draft read_legacy_draft(std::string_view bytes) { return LegacyReader(bytes).read(); }

}  // namespace oarlock
