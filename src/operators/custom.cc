#include "operators/custom.h"

#include <mutex>
#include <set>

#include "base/fork.h"
#include "operators/table.h"

namespace oarlock {
namespace {

constexpr std::string_view kCustomDialect = "custom_op.";

// The definition's signature and function point into the rest, so this never moves.
struct Registered {
  CustomOperator custom;
  std::vector<CustomInput> inputs;
  Operator definition;
};

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<Registered>> all;  // Replaced ones too, which loaded models may use.
  std::map<std::string_view, const Operator*> newest;
};

Registry& registry() {
  // Never destroyed: a function may belong to an interpreter or a library that is gone by then.
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

std::vector<Tensor> read_input(const Op& op, const CustomInput& input) {
  if (input.is_optional && !op.has_input(input.name)) return {};
  if (!input.is_list) return {op.tensor(input.name)};
  std::vector<Tensor> tensors;
  for (const Value& value : op.inputs(input.name)) tensors.push_back(tensor_of(value));
  require(input.is_optional || !tensors.empty(), "the input {} is missing", input.name);
  return tensors;
}

Results call(const Registered& registered, const Op& op) {
  const CustomOperator& custom = registered.custom;
  CustomArguments arguments;
  for (const CustomInput& input : registered.inputs) arguments.inputs.push_back(read_input(op, input));
  for (const std::string& name : custom.attributes) arguments.attributes.push_back(op.attribute(name));
  const std::vector<Tensor> tensors = custom.function(arguments);
  require(tensors.size() == custom.outputs.size(), "it gave {} outputs, but was registered with {}",
          tensors.size(), custom.outputs);
  Results results{};
  results.outputs.assign(tensors.begin(), tensors.end());
  return results;
}

void check_names(const std::vector<Aliases>& arguments, std::string_view kind) {
  std::set<std::string_view> seen;
  for (const Aliases& aliases : arguments) {
    require(!aliases[0].empty(), "an {} has no name", kind);
    require(seen.insert(aliases[0]).second, "the {} {} is listed twice", kind, aliases[0]);
  }
}

Signature signature_of(const Registered& registered) {
  Signature signature;
  for (size_t i = 0; i < registered.inputs.size(); ++i) {
    // The extension API leaves the marks in a legacy slot's name. Paddle's own operators have none.
    signature.operands.push_back({registered.inputs[i].name, registered.custom.inputs[i]});
  }
  for (const std::string& name : registered.custom.outputs) signature.outputs.push_back({name});
  check_names(signature.operands, "input");
  check_names(signature.outputs, "output");
  require(!signature.outputs.empty(), "it needs an output");
  return signature;
}

const Operator* find_registered(std::string_view name) {
  const DelayFork delay;
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().newest.find(name);
  return found == registry().newest.end() ? nullptr : found->second;
}

}  // namespace

CustomInput parse_custom_input(std::string_view declared) {
  const auto remove_mark = [&](std::string_view mark) {
    const bool marked = declared.ends_with(mark);
    if (marked) declared.remove_suffix(mark.size());
    return marked;
  };
  const bool is_optional = remove_mark("@OPTIONAL");
  const bool is_list = remove_mark("@VECTOR");
  return {std::string(declared), is_list, is_optional};
}

void register_custom_operator(CustomOperator custom) {
  require(!custom.name.empty(), "an operator cannot be registered without a name");
  auto owner = std::make_unique<Registered>();
  Registered& registered = *owner;
  registered.custom = std::move(custom);
  for (const std::string& input : registered.custom.inputs) {
    registered.inputs.push_back(parse_custom_input(input));
  }
  registered.definition = {at_place([&] { return format("the operator {}", registered.custom.name); },
                                    [&] { return signature_of(registered); }),
                           [&registered](const Op& op) { return call(registered, op); }, Evaluation::kEager,
                           "custom"};

  const DelayFork delay;
  const std::lock_guard lock(registry().mutex);
  registry().all.push_back(std::move(owner));
  registry().newest[registered.custom.name] = &registered.definition;
}

const Operator* find_operator(const Operation& operation) {
  std::string_view name = operation.type;
  const Operator* builtin = builtin_operators().find(operation);
  if (operation.dialect == Dialect::kPir) {
    // PIR tells a user's operator from Paddle's of the same name, and one model may hold both.
    if (builtin != nullptr) return builtin;
    if (name.starts_with(kCustomDialect)) name.remove_prefix(kCustomDialect.size());
  }
  const Operator* registered = operation.dialect == Dialect::kAnakin ? nullptr : find_registered(name);
  return registered != nullptr ? registered : builtin;
}

}  // namespace oarlock
