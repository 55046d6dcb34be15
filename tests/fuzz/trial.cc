#include "trial.h"

#include <charconv>
#include <numeric>

#include "formats/model_limits.h"

namespace oarlock::fuzz {
namespace {

// Small, so that trials are quick.
constexpr int64_t kMemoryLimit = 4 << 20;

template <class Number>
Number number(const std::string& word) {
  Number value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  require(error == std::errc() && end == word.data() + word.size(), "{} is not a number", word);
  return value;
}

template <class Number>
std::vector<Number> numbers(std::span<const std::string> words) {
  std::vector<Number> values(words.size());
  std::ranges::transform(words, values.begin(), number<Number>);
  return values;
}

template <class Items>
auto& at(Items& items, int64_t index) {
  require(index >= 0 && index < std::ssize(items), "there is no item {}", index);
  return items[index];
}

Tensor one_value(const std::string& word, DType dtype) {
  const bool whole = word.find_first_not_of("-0123456789") == std::string::npos;
  return (whole ? Tensor::of<int64_t>({number<int64_t>(word)}) : Tensor::of<double>({number<double>(word)}))
      .converted(dtype);
}

// Adds the slot if it is not there.
Slot& slot_called(std::vector<Slot>& slots, const std::string& word, Dialect dialect) {
  if (dialect == Dialect::kLegacy) {
    const auto found = std::ranges::find(slots, word, &Slot::name);
    return found != slots.end() ? *found : slots.emplace_back(Slot{word});
  }
  if (number<size_t>(word) == slots.size()) slots.emplace_back();
  return at(slots, number<int64_t>(word));
}

void renumber(Block& block, const std::function<VariableId(VariableId)>& map) {
  const auto change = [&](std::vector<VariableId>& ids) {
    for (VariableId& id : ids) id = id == kUnassigned ? id : map(id);
  };
  change(block.arguments);
  change(block.yields);
  for (Operation& operation : block.operations) {
    for (Slot& slot : operation.inputs) change(slot.variables);
    for (Slot& slot : operation.outputs) change(slot.variables);
    for (Block& inner : operation.blocks) renumber(inner, map);
  }
}

// Leaves in `seen` what is assigned before `target`, and says whether that is within this block.
bool collect_scope(const Block& block, const Operation& target, std::vector<VariableId>& seen) {
  const size_t outer = seen.size();
  seen.insert(seen.end(), block.arguments.begin(), block.arguments.end());
  for (const Operation& operation : block.operations) {
    if (&operation == &target) return true;
    for (const Block& inner : operation.blocks) {
      if (collect_scope(inner, target, seen)) return true;
    }
    for (const Slot& slot : operation.outputs)
      seen.insert(seen.end(), slot.variables.begin(), slot.variables.end());
  }
  seen.resize(outer);
  return false;
}

void run_once(Context& context, const Program& program, const std::map<VariableId, LodTensor>& given) {
  std::vector<LodTensor> inputs;
  std::vector<LodTensor> outputs;
  inputs.reserve(given.size());
  for (const VariableId id : program.main.arguments) inputs.push_back(given.at(id));
  context.run(inputs, outputs);
  for (const LodTensor& output : outputs) output.tensor.clone();  // A sanitizer checks its size.
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(std::string{separator, ' '}), text.size()));
    if (text.empty()) return parts;
    text.remove_prefix(parts.emplace_back(text.substr(0, text.find(separator))).size());
  }
}

Trial::Trial(std::string_view line) {
  const std::vector<std::string> edits = split(line, ';');
  edited_ = find_case(at(edits, 0));
  valid_inputs_ = edited_.inputs;
  for (const std::string& edit : std::span(edits).subspan(1)) {
    const std::vector<std::string> words = split(edit, ' ');
    require(words.size() >= 2, "the edit {} is too short", edit);
    apply(words[0], std::span(words).subspan(1));
  }
}

void Trial::apply(const std::string& verb, Words words) {
  if (verb == "mode") {
    options_.optimize = words[0] != "plain";
    options_.reference = words[0] == "reference";
    threads_ = words[0] == "threads" ? 2 : 1;
  } else if (verb == "then") {
    append(find_case(words[0]));
  } else if (verb == "extent") {
    change_extent(number<int64_t>(words[0]), number<int64_t>(at(words, 1)), at(words, 2) == "all");
  } else if (verb == "declare") {
    std::vector<VariableId> all(program().variables.size());
    std::iota(all.begin(), all.end(), 0);
    program().variables[named(words[0], all)].shape = declared_shape(numbers<int64_t>(words.subspan(1)));
  } else if (verb == "become" || verb == "set" || verb == "unset" || verb == "wire" || verb == "results") {
    const std::vector<Operation*> operations = all_operations(program().main);
    edit_operation(verb, *at(operations, number<int64_t>(words[0])), words.subspan(1));
  } else {
    edit_source(verb, named(words[0], sources()), words.subspan(1));
  }
}

void Trial::edit_operation(const std::string& verb, Operation& operation, Words words) {
  // The readers make these themselves, so no file can give them another form.
  const auto is_control = [](const std::string& type) {
    return type == "if" || type == "while" || type == "select_input";
  };
  const std::string& name = at(words, 0);
  if (verb == "wire") {
    Slot& slot =
        slot_called(operation.inputs, name, is_control(operation.type) ? Dialect::kPir : operation.dialect);
    require(!is_control(operation.type) || slot.variables.size() == words.size() - 1,
            "the slot's size is fixed");
    slot.variables.clear();
    for (const std::string& word : words.subspan(1))
      slot.variables.push_back(word == "-" ? kUnassigned : named(word, in_scope(operation)));
    return;
  }
  require(!is_control(operation.type), "only the inputs of control flow can change");
  if (verb == "become") {
    require(!is_control(name), "an operator cannot become control flow");
    operation.type = name;
  } else if (verb == "unset") {
    operation.attributes.erase(name);
  } else if (verb == "set") {
    const std::string& kind = at(words, 1);
    const Words values = words.subspan(2);
    operation.attributes[name] = kind == "int"     ? Attribute(numbers<int64_t>(values))
                                 : kind == "float" ? Attribute(numbers<double>(values))
                                                   : Attribute(std::vector(values.begin(), values.end()));
  } else {
    Block& main = program().main;
    require(std::ranges::any_of(main.operations, [&](const Operation& each) { return &each == &operation; }),
            "only the main block gives outputs");
    Slot& slot = slot_called(operation.outputs, name, operation.dialect);
    for (auto count = number<uint8_t>(at(words, 1)); count > 0; --count) {
      slot.variables.push_back(static_cast<VariableId>(program().variables.size()));
      main.yields.push_back(slot.variables.back());
      program().output_names.push_back(format("added{}", slot.variables.back()));
      program().variables.push_back({program().output_names.back()});
    }
  }
}

void Trial::edit_source(const std::string& verb, VariableId source, Words words) {
  const Tensor tensor = tensor_of(source);
  if (verb == "shape") {
    replace(source, repeated(tensor, numbers<int64_t>(words)));
  } else if (verb == "type") {
    const std::optional<DType> dtype = dtype_named(at(words, 0));
    require(dtype.has_value(), "there is no type {}", words[0]);
    program().variables[source].dtype = dtype;
    replace(source, tensor.converted(*dtype));
  } else if (verb == "fill") {
    replace(source, repeated(one_value(at(words, 0), tensor.dtype()), tensor.shape()));
  } else if (verb == "element") {
    const auto index = number<int64_t>(at(words, 0));
    require(index >= 0 && index < tensor.size(), "there is no element {}", index);
    const Tensor copy = tensor.clone();
    Tensor::borrow(copy.dtype(), {}, copy.bytes() + index * size_of(copy.dtype()))
        .assign(one_value(at(words, 1), copy.dtype()));
    replace(source, copy);
  } else if (verb == "freeze") {
    std::erase(program().main.arguments, source);
    edited_.inputs.erase(source);
    replace(source, tensor);
  } else {
    require(verb == "lod" && edited_.inputs.contains(source), "{} is not an edit of that variable", verb);
    Lod& lod = edited_.inputs[source].lod;
    const auto level = number<uint8_t>(at(words, 0));
    lod.resize(words.size() == 1 ? level : std::max<size_t>(lod.size(), level + 1));
    if (words.size() > 1) lod[level] = numbers<int64_t>(words.subspan(1));
    has_edited_inputs_ = true;
  }
}

void Trial::append(const Case& next) {
  Block& main = program().main;
  const auto first = static_cast<VariableId>(program().variables.size());
  const VariableId joint = at(next.program.main.arguments, 0);
  const VariableId output = at(main.yields, 0);
  Block added = next.program.main;
  added.arguments.erase(added.arguments.begin());
  renumber(added, [&](VariableId id) { return id == joint ? output : first + id; });
  for (Variable variable : next.program.variables) {
    variable.name = format("{}+{}", first, variable.name);
    program().variables.push_back(std::move(variable));
  }
  for (const VariableId id : added.arguments) {
    main.arguments.push_back(id);
    valid_inputs_[id] = edited_.inputs[id] = next.inputs.at(id - first);
  }
  std::ranges::move(added.operations, std::back_inserter(main.operations));
  main.yields = added.yields;
  program().output_names = next.program.output_names;
}

void Trial::change_extent(int64_t from, int64_t to, bool weights_too) {
  for (const VariableId source : sources()) {
    if (!weights_too && !edited_.inputs.contains(source)) continue;
    Shape shape = tensor_of(source).shape();
    std::ranges::replace(shape, from, to);
    replace(source, repeated(tensor_of(source), shape));
  }
}

// An input's LoD is kept valid, since a wrong one is refused before any operator sees it.
void Trial::replace(VariableId source, Tensor tensor) {
  if (!edited_.inputs.contains(source)) {
    program().variables[source].weight = std::make_shared<Weight>(std::move(tensor));
    return;
  }
  LodTensor& input = edited_.inputs[source];
  if (!input.lod.empty() && !input.lod.back().empty() && tensor.rank() > 0) {
    for (int64_t& offset : input.lod.back()) offset = std::min(offset, tensor.dim(0));
    input.lod.back().back() = tensor.dim(0);
  }
  input.tensor = std::move(tensor);
  has_edited_inputs_ = true;
}

VariableId Trial::named(const std::string& name, const std::vector<VariableId>& candidates) const {
  const auto found = std::find_if(candidates.rbegin(), candidates.rend(),
                                  [&](VariableId id) { return edited_.program.variables[id].name == name; });
  require(found != candidates.rend(), "there is no variable {} here", name);
  return *found;
}

std::vector<VariableId> Trial::sources() const {
  std::vector<VariableId> ids;
  for (VariableId id = 0; id < std::ssize(edited_.program.variables); ++id) {
    if (edited_.program.variables[id].weight || edited_.inputs.contains(id)) ids.push_back(id);
  }
  return ids;
}

Tensor Trial::tensor_of(VariableId source) const {
  const WeightPtr& weight = edited_.program.variables[source].weight;
  return weight ? weight->tensor() : edited_.inputs.at(source).tensor;
}

std::vector<VariableId> Trial::in_scope(const Operation& operation) const {
  std::vector<VariableId> ids = sources();
  collect_scope(edited_.program.main, operation, ids);
  std::erase(ids, kUnassigned);
  return ids;
}

std::string Trial::run(double seconds) const {
  const RunLimits limits{kMemoryLimit, seconds};
  // A weight keeps its packed forms, and each trial must make its own.
  Program program = edited_.program;
  for (Variable& variable : program.variables) {
    if (variable.weight) variable.weight = std::make_shared<Weight>(variable.weight->tensor().clone());
  }
  try {
    std::shared_ptr<const Model> model;
    {
      Cancellation unused;
      const RunGuard guard(limits, unused);
      model = std::make_shared<Model>(std::move(program), options_);
    }
    Context context(model, {.threads = threads_, .limits = limits});
    try {
      if (has_edited_inputs_) run_once(context, edited_.program, valid_inputs_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The edited model need not take them. The next run starts from whatever this one left.
    }
    run_once(context, edited_.program, edited_.inputs);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace oarlock::fuzz
