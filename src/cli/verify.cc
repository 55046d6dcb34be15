// `oarlock verify`: the optimised path against the reference interpreter.
#include <cmath>
#include <iostream>

#include "backends/cpu/isa.h"
#include "cli/commands.h"
#include "cli/difference.h"
#include "cli/progress.h"
#include "runtime/context.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

struct Comparison {
  std::string name;
  LodTensor actual, expected;
  Difference difference;
  bool agrees;
};

struct Culprit {
  std::string type;
  Comparison comparison;
};

class Verifier {
 public:
  explicit Verifier(const VerifyOptions& options)
      : options_(options),
        program_(options.read_program()),
        inputs_(read_or_invent_inputs(input_ports(program_), options.inputs)) {
    if (!options.settings.output_names.empty()) choose_outputs(program_, options.settings.output_names);
    remove_unused(program_, [](const Operation&) { return false; });
  }

  const Program& program() const { return program_; }
  const std::vector<LodTensor>& inputs() const { return inputs_; }
  int threads() const { return threads_; }

  std::vector<Comparison> compare_outputs() {
    const std::vector<LodTensor> actual = run(program_, false);
    const std::vector<LodTensor> expected = run(program_, true);
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < actual.size(); ++i) {
      comparisons.push_back(compare(program_.output_names[i], actual[i], expected[i]));
    }
    return comparisons;
  }

  // Fetching every tensor would undo the fusions that may be at fault. So the model is cut short after one
  // operator or another, by halving, until it agrees up to some operator and differs after it.
  std::optional<Culprit> find_culprit() {
    const std::vector<Operation>& operations = program_.main.operations;
    const std::vector<Lifetime> lifetimes = list_lifetimes();
    const std::vector<LodTensor> expected = run(cut(lifetimes), true);
    Progress progress("Searching");
    std::optional<Culprit> culprit;
    size_t round = 0;
    for (size_t good = 0, bad = operations.size() + 1; bad - good > 1;) {
      const size_t end = (good + bad) / 2;
      const auto is_alive = [&](const Lifetime& each) { return each.birth < end && each.last_read >= end; };
      std::vector<Lifetime> alive;
      std::ranges::copy_if(lifetimes, std::back_inserter(alive), is_alive);
      const std::vector<LodTensor> actual = run(cut(alive), false);
      for (size_t i = 0; i < alive.size() && bad != end; ++i) {
        Comparison comparison = compare(name_of(alive[i].variable), actual[i], expected[alive[i].index]);
        if (comparison.agrees) continue;
        culprit = {operations[alive[i].birth].type, std::move(comparison)};
        bad = end;
      }
      if (bad != end) good = end;
      progress.show(++round, std::bit_width(operations.size()));
    }
    return culprit;
  }

 private:
  struct Lifetime {
    VariableId variable;
    size_t birth, last_read;  // Positions of operations.
    size_t index;             // Among all lifetimes.
  };

  // Of the tensors that are sure to have a value, in order of birth.
  std::vector<Lifetime> list_lifetimes() const {
    const std::vector<Operation>& operations = program_.main.operations;
    std::vector<size_t> last_reads(program_.variables.size());
    for (size_t i = 0; i < operations.size(); ++i) {
      for_each_read(operations[i], [&](VariableId read) { last_reads[read] = i; });
    }
    for (const VariableId output : program_.main.yields) last_reads[output] = operations.size();
    std::vector<Lifetime> lifetimes;
    for (size_t i = 0; i < operations.size(); ++i) {
      const bool may_skip = !operations[i].blocks.empty() && operations[i].dialect == Dialect::kLegacy;
      for_each_result(operations[i], [&](VariableId result) {
        const Variable& variable = program_.variables[result];
        const bool is_output = last_reads[result] == operations.size();
        if (is_output || (last_reads[result] > i && !may_skip && !variable.is_array && variable.dtype)) {
          lifetimes.push_back({result, i, last_reads[result], lifetimes.size()});
        }
      });
    }
    return lifetimes;
  }

  const std::string& name_of(VariableId variable) const { return program_.variables[variable].name; }

  Program cut(const std::vector<Lifetime>& results) const {
    std::vector<VariableId> variables(results.size());
    std::ranges::transform(results, variables.begin(), &Lifetime::variable);
    return yielding(program_, variables);
  }

  std::vector<LodTensor> run(Program program, bool reference) {
    const ModelOptions options{.optimize = !reference, .reference = reference};
    Context context(std::make_shared<const Model>(std::move(program), options),
                    {.threads = options_.settings.threads});
    threads_ = context.threads();
    std::vector<LodTensor> outputs;
    at_place([&] { return reference ? "the reference interpreter" : "the optimised path"; },
             [&] { context.run(inputs_, outputs); });
    return outputs;
  }

  Comparison compare(std::string name, const LodTensor& actual, const LodTensor& expected) const {
    Difference difference;
    difference.add(actual, expected);
    const double tolerance = expected.tensor.dtype() < DType::kFloat16 ? 0 : options_.tolerance;
    return {std::move(name), actual, expected, difference, difference.relative_largest() <= tolerance};
  }

  const VerifyOptions& options_;
  Program program_;
  std::vector<LodTensor> inputs_;
  int threads_ = 1;
};

std::string to_text(const LodTensor& value) {
  return value.lod.empty() ? to_text(value.tensor) : format("{} with LoD {}", value.tensor, value.lod);
}

void print_comparison(const Comparison& comparison) {
  const Difference& difference = comparison.difference;
  std::cout << format("  {:<8} {}  {}", comparison.agrees ? "agrees" : "DIFFERS", comparison.name,
                      to_text(comparison.actual));
  if (!difference.is_comparable()) {
    std::cout << format(", but the reference gives {}\n", to_text(comparison.expected));
    return;
  }
  std::cout << "  relative difference " << difference.relative_largest() << '\n';
  const auto& [index, actual, expected] = difference.worst();
  if (!comparison.agrees) {
    std::cout << format("           element {} is {}, but the reference gives {}\n", index, actual, expected);
  }
}

void add_comparison(JsonReport& json, const Comparison& comparison) {
  json.add("name", comparison.name);
  json.add("agrees", comparison.agrees);
  json.add("shape", comparison.actual.tensor.shape());
  json.add("reference_shape", comparison.expected.tensor.shape());
  json.add("relative_difference", comparison.difference.relative_largest());
  if (comparison.agrees || !comparison.difference.is_comparable()) return;
  json.add("element", comparison.difference.worst().index);
  json.add("value", comparison.difference.worst().actual);
  json.add("reference_value", comparison.difference.worst().expected);
}

}  // namespace

bool verify_command(const VerifyOptions& options) {
  Verifier verifier(options);
  const std::vector<Comparison> outputs = verifier.compare_outputs();
  const bool agrees = std::ranges::all_of(outputs, &Comparison::agrees);
  const std::optional<Culprit> culprit = agrees ? std::nullopt : verifier.find_culprit();
  const std::vector<Port> ports = input_ports(verifier.program());

  if (options.json) {
    JsonReport json;
    json.add("version", OARLOCK_VERSION);
    json.add("isa", cpu::best_kernels().name);
    json.add("threads", verifier.threads());
    json.add("format", verifier.program().format);
    report_inputs(json, "inputs", ports, verifier.inputs());
    json.add("tolerance", options.tolerance);
    json.add("agrees", agrees);
    json.add_objects("outputs", outputs, [&](const Comparison& output) { add_comparison(json, output); });
    if (culprit) {
      json.add_object("first_difference", [&] {
        json.add("operator", culprit->type);
        add_comparison(json, culprit->comparison);
      });
    }
    json.print();
    return agrees;
  }
  std::cout << format("Engine     oarlock {}, {}, threads {}\n", OARLOCK_VERSION, cpu::best_kernels().name,
                      verifier.threads())
            << format("Format     {}\n", verifier.program().format)
            << format("Inputs     {}\n", describe_inputs(ports, verifier.inputs()))
            << format("Tolerance  {}\n\nOutputs\n", options.tolerance);
  std::ranges::for_each(outputs, print_comparison);
  if (culprit) {
    std::cout << format("\nThe first tensor that differs comes from {}\n", culprit->type);
    print_comparison(culprit->comparison);
  } else if (!agrees) {
    std::cout << "\nNo tensor differed in further runs, so the model's results may be random.\n";
  }
  return agrees;
}

}  // namespace oarlock
