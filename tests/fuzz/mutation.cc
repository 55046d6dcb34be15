#include "mutation.h"

#include <random>

#include "operators/table.h"
#include "trial.h"

namespace oarlock::fuzz {
namespace {

constexpr size_t kMostEdits = 8;

using Attributes = std::vector<std::pair<std::string, Attribute>>;

bool is_bookkeeping(const std::string& attribute) {
  return attribute.starts_with("op_") || attribute == "with_quant_attr" || attribute == "stop_gradient" ||
         attribute == "struct_name" || attribute == "place" || attribute == "persistable";
}

// Every attribute that some case gives to an operator, by its type.
const std::map<std::string, Attributes>& known_attributes() {
  static const auto kKnown = [] {
    std::map<std::string, Attributes> known;
    for (const std::string& name : case_names()) {
      Block main;
      try {
        main = find_case(name).program.main;
      } catch (const Error&) {
        continue;  // Some cases are there to be refused.
      }
      for (const Operation* operation : all_operations(main)) {
        Attributes& seen = known[operation->type];
        for (const Attributes::value_type attribute : operation->attributes) {
          if (!is_bookkeeping(attribute.first) && std::ranges::count(seen, attribute) == 0)
            seen.push_back(attribute);
        }
      }
    }
    return known;
  }();
  return kKnown;
}

template <class T>
std::string spaced(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += " " + to_text(value);
  return text;
}

class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  int64_t below(int64_t count) {
    require(count > 0, "there is nothing to choose from");
    return static_cast<int64_t>(random_() % count);
  }
  bool one_in(int64_t count) { return below(count) == 0; }

  template <class Items>
  auto pick(const Items& items) {
    return *std::next(std::begin(items), below(std::ssize(items)));
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(std::ssize(items))];
  }

  // Throws an Error if the trial has nothing of the kind that was drawn.
  std::string edit(Trial& trial) {
    const int64_t draw = below(100);
    if (draw < 5) return format("mode {}", pick({"plain", "reference", "reference", "threads"}));
    if (draw < 9) return "then " + pick(case_names());
    if (draw < 11)
      return format("declare {}{}", pick(trial.program().variables).name, spaced(changed({-1, 3})));
    return draw < 56 ? operation_edit(trial) : source_edit(trial);
  }

 private:
  int64_t integer(int64_t old) {
    const int64_t draw = below(10);
    if (draw < 4) return below(12) - 3;
    if (draw < 6) return static_cast<int64_t>(static_cast<uint64_t>(old) + pick({-1, 1}));
    if (draw < 7) return pick({15, 16, 17, 31, 32, 33, 48, 64, 65, 100, 257});
    const int64_t large =
        pick<int64_t>({1 << 16, INT32_MAX, 1LL << 31, 1LL << 32, 1LL << 40, 1LL << 62, INT64_MAX});
    return one_in(3) ? -large - below(2) : large;
  }

  double real(double old) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double special = pick({0., 1e-40, 1e-9, .01, .5, 1., 1.5, 2., 10., 1e3, 1e6, 3e9, 1e19, 3e38, 1e300,
                                 kInfinity, kInfinity * 0});
    return one_in(4) ? old * pick({-1., .5, 2., 100.}) : one_in(4) ? -special : special;
  }

  template <class T, class Change>
  std::vector<T> changed(std::vector<T> values, const Change& change) {
    const int64_t draw = values.empty() ? 0 : below(12);
    if (draw == 0) {
      values.insert(values.begin() + below(std::ssize(values) + 1), change(T{}));
    } else if (draw == 1) {
      values.erase(values.begin() + below(std::ssize(values)));
    } else if (draw == 2) {
      std::ranges::fill(values, change(values[0]));
    } else if (draw == 3 && values.size() > 1) {
      std::swap(values[0], values[below(std::ssize(values))]);
    } else {
      T& value = values[below(std::ssize(values))];
      value = change(value);
    }
    return values;
  }

  Shape changed(const Shape& values) {
    return changed(values, [&](int64_t old) { return integer(old); });
  }

  std::string attribute_edit(int64_t index, const Operation& operation) {
    Attributes candidates(operation.attributes.begin(), operation.attributes.end());
    std::erase_if(candidates, [](const auto& entry) { return is_bookkeeping(entry.first); });
    const auto known = known_attributes().find(operation.type);
    const bool borrowed = known != known_attributes().end() && (candidates.empty() || one_in(3));
    const auto [name, attribute] = pick(borrowed ? known->second : candidates);
    const bool as_it_is = borrowed && one_in(2);
    if (one_in(20)) return format("unset {} {}", index, name);
    const std::string start = format("set {} {} ", index, name);
    if (one_in(40)) return start + pick({"int", "int 1", "float 0.5", "text a"});
    if (const auto* integers = std::get_if<Shape>(&attribute))
      return start + "int" + spaced(as_it_is ? *integers : changed(*integers));
    if (const auto* reals = std::get_if<std::vector<double>>(&attribute))
      return start + "float" +
             spaced(as_it_is ? *reals : changed(*reals, [&](double old) { return real(old); }));
    const auto garbled = [&](const std::string& old) {
      const std::vector letters =
          changed(std::vector(old.begin(), old.end()), [&](char) { return pick("ijk,.->1"); });
      return std::string(letters.begin(), std::ranges::find(letters, '\0'));
    };
    const auto& texts = std::get<std::vector<std::string>>(attribute);
    return start + "text" + spaced(borrowed ? texts : changed(texts, garbled));
  }

  std::string slot(const Operation& operation, bool input) {
    const std::vector<Slot>& slots = input ? operation.inputs : operation.outputs;
    const Operator* definition = builtin_operators().find(operation);
    if (operation.dialect != Dialect::kLegacy || definition == nullptr)
      return to_text(below(std::ssize(slots) + 1));
    if (one_in(2)) return pick(slots).name;
    return std::string(pick(pick(input ? definition->signature.operands : definition->signature.outputs)));
  }

  // Mostly one that takes the same arguments.
  std::string other_type(const Operation& operation) {
    const Operator* own = builtin_operators().find(operation);
    const bool any = own == nullptr || one_in(3);
    std::vector<std::string_view> types;
    for (const auto& [key, definition] : builtin_operators().entries()) {
      const bool fits = key.first == operation.dialect && definition->evaluation != Evaluation::kEffect;
      if (fits && (any || definition->family == own->family)) types.push_back(key.second);
    }
    return std::string(pick(types));
  }

  std::string operation_edit(Trial& trial) {
    const std::vector<Operation*> operations = all_operations(trial.program().main);
    const int64_t index = below(std::ssize(operations));
    const Operation& operation = *operations[index];
    const int64_t draw = below(20);
    if (draw < 14) return attribute_edit(index, operation);
    if (draw < 16) return format("become {} {}", index, other_type(operation));
    if (draw < 17) return format("results {} {} {}", index, slot(operation, false), pick({1, 1, 2, 3}));
    std::vector<std::string> names(pick({0, 1, 1, 1, 1, 2, 3}));
    for (std::string& name : names)
      name = one_in(20) ? "-" : trial.program().variables[pick(trial.in_scope(operation))].name;
    return format("wire {} {}{}", index, slot(operation, true), spaced(names));
  }

  // Valid offsets, with empty sequences now and then.
  Shape offsets(int64_t rows) {
    Shape level(below(5), 0);
    for (int64_t& offset : level) offset = below(rows + 1);
    if (rows > 0 || one_in(2)) level.push_back(rows);
    level.push_back(0);
    std::ranges::sort(level);
    return level;
  }

  std::string source_edit(Trial& trial) {
    const VariableId source = pick(trial.sources());
    const std::string& name = trial.program().variables[source].name;
    const Tensor tensor = trial.tensor_of(source);
    const auto extent = [&](int64_t old) { return one_in(5) ? 0 : std::max<int64_t>(integer(old), 1); };
    const auto value = [&] { return is_integer(tensor.dtype()) ? to_text(integer(3)) : to_text(real(1)); };
    const int64_t draw = below(20);
    if (draw < 5) return format("shape {}{}", name, spaced(changed(tensor.shape(), extent)));
    if (draw < 10) {
      const int64_t old = pick(tensor.shape());
      return format("extent {} {} {}", old, extent(old), pick({"inputs", "all"}));
    }
    if (draw < 13) return format("element {} {} {}", name, below(tensor.size()), value());
    if (draw < 14) return format("fill {} {}", name, value());
    if (draw < 16)
      return format("type {} {}", name, static_cast<DType>(below(int{uint8_t(DType::kComplex128)} + 1)));
    if (draw < 18 || !trial.inputs().contains(source)) return "freeze " + name;
    const Shape inner = offsets(tensor.dim(0));
    const std::string only = format("lod {} 1; lod {} 0{}", name, name, spaced(inner));
    const std::string nested =
        format("lod {} 0{}; lod {} 1{}", name, spaced(offsets(std::ssize(inner) - 1)), name, spaced(inner));
    return pick({only, only, nested, format("lod {} 0", name)});
  }

  std::mt19937_64 random_;
};

}  // namespace

std::string mutate(const std::string& line, uint64_t seed) {
  Mutator mutator(seed);
  for (int attempt = 0;; ++attempt) {
    constexpr int kPatience = 30;
    std::vector<std::string> edits = split(attempt < kPatience ? line : "", ';');
    if (edits.empty()) edits.push_back(mutator.pick(case_names()));
    while (edits.size() > kMostEdits || (edits.size() > 1 && mutator.one_in(4)))
      edits.erase(edits.begin() + 1 + mutator.below(std::ssize(edits) - 1));
    try {
      Trial trial(join(edits, "; "));
      edits.push_back(mutator.edit(trial));
      std::string mutated = join(edits, "; ");
      std::ignore = Trial(mutated);
      return mutated;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // That edit does not fit this model.
    }
  }
}

}  // namespace oarlock::fuzz
