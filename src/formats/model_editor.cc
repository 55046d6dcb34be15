#include "formats/model_editor.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/whole_file.h"
#include "formats/file_edits.h"
#include "formats/file_kind.h"
#include "formats/legacy.h"
#include "formats/model_files.h"
#include "formats/parameters.h"
#include "formats/pir.h"
#include "formats/reader.h"
#include "formats/single_assignment.h"

namespace oarlock {
namespace {

// Paddle 3.2 cannot run `dequantize_linear` in a PIR program on a CPU: passes delete it and leave the
// integers unscaled, and without those passes it still does not scale them. So there it is spelt out as a
// product.
std::vector<Link> without_dequantizers(const Splice& splice) {
  std::vector<Link> links;
  if (splice.replacement.defined()) links.push_back({Link::kToFloat});
  for (const Link& link : splice.links) {
    links.push_back(link);
    if (link.kind != Link::kDequantize) continue;
    Shape shape(link.axis < 0 ? 1 : splice.replacement.rank() - link.axis, 1);
    shape[0] = link.numbers.size();
    links.back() = {Link::kMultiply, link.numbers.clone().reshaped(shape)};
    for (float& step : links.back().numbers.elements<float>()) step /= INT8_MAX;
  }
  return links;
}

// Gives names to what the splices add.
class EditPlanner {
 public:
  explicit EditPlanner(const Program& program) : program_(program), reads_(count_reads(program)) {
    for (const Variable& variable : program.variables) names_.insert(variable.name);
  }

  void add(const Splice& splice) {
    const Operation& operation = program_.main.operations[splice.operation];
    const bool is_result = splice.slot == Splice::kResult;
    const Slot& slot = is_result ? operation.outputs[0] : operation.inputs[splice.slot];
    const Variable& spliced = program_.variables[slot.variables[0]];
    if (splice.replacement.defined() && --reads_[slot.variables[0]] == 0) {
      edits_.dropped_parameters.insert(spliced.name);
    }
    Rewiring rewiring{operation.type, std::string(result_of(operation)), occurrence(splice.operation),
                      is_result,      is_result ? 0 : splice.slot,       slot.name};
    if (const auto shared = ends_.find(splice.name); shared != ends_.end()) {
      rewiring.variable = shared->second;
    } else {
      const bool is_pir = operation.dialect == Dialect::kPir;
      rewiring.operators =
          operators_of(splice, is_pir ? without_dequantizers(splice) : splice.links, spliced);
      ends_[splice.name] = rewiring.variable =
          is_result ? rewiring.operators.front().input : rewiring.operators.back().output;
    }
    edits_.rewirings.push_back(std::move(rewiring));
  }

  FileEdits take() && { return std::move(edits_); }

 private:
  std::string_view result_of(const Operation& operation) const {
    if (operation.outputs.empty() || operation.outputs[0].variables.empty()) return {};
    return program_.variables[operation.outputs[0].variables[0]].name;
  }

  int64_t occurrence(size_t index) const {
    const std::span operations = program_.main.operations;
    return std::ranges::count_if(operations.first(index), [&](const Operation& earlier) {
      return earlier.type == operations[index].type && result_of(earlier) == result_of(operations[index]);
    });
  }

  std::vector<AddedOperator> operators_of(const Splice& splice, const std::vector<Link>& links,
                                          const Variable& spliced) {
    constexpr std::array kNumbers{".factor", ".offset", ".scale", ".scale"};
    constexpr std::array kResults{".scaled", ".shifted", ".quantized", ".dequantized", ".float"};
    const bool is_result = splice.slot == Splice::kResult;
    const auto temporary = [&](const char* suffix) {
      return declare({splice.name + suffix, DType::kFloat32, spliced.shape, spliced.lod_level});
    };
    std::string current = is_result ? temporary(".plain")
                          : splice.replacement.defined()
                              ? parameter(splice.name + ".int8", splice.replacement)
                              : "";
    std::vector<AddedOperator> operators;
    for (const Link& link : links) {
      AddedOperator added{link.kind, link.axis, current};
      // Paddle's passes expect the two operators of a pair to name one scale.
      if (link.kind == Link::kDequantize && !operators.empty() && operators.back().kind == Link::kQuantize) {
        added.parameters = operators.back().parameters;
      } else if (link.kind != Link::kToFloat) {
        added.parameters = {parameter(splice.name + kNumbers[link.kind], link.numbers)};
        if (link.kind == Link::kQuantize || link.kind == Link::kDequantize) {
          added.parameters.push_back(
              parameter(splice.name + ".zero_point", Tensor::zeros(DType::kFloat32, link.numbers.shape())));
        }
      }
      current = added.output = is_result && &link == &links.back() ? "" : temporary(kResults[link.kind]);
      operators.push_back(std::move(added));
    }
    return operators;
  }

  std::string parameter(std::string name, const Tensor& tensor) {
    return declare({.name = std::move(name),
                    .dtype = tensor.dtype(),
                    .shape = tensor.shape(),
                    .weight = std::make_shared<const Weight>(tensor)});
  }

  std::string declare(Variable variable) {
    while (!names_.insert(variable.name).second) variable.name += '_';
    return edits_.variables.emplace_back(std::move(variable)).name;
  }

  const Program& program_;
  std::set<std::string> names_;
  std::vector<int> reads_;
  std::unordered_map<std::string, std::string> ends_;
  FileEdits edits_;
};

// Old exporters declare parameters that nothing reads and save no file for them. A combined file needs one.
Tensor stored_tensor(const Variable& parameter) {
  if (parameter.weight) return parameter.weight->tensor();
  Shape shape = parameter.shape.value_or(Shape());
  std::ranges::replace(shape, -1, 0);
  return Tensor::zeros(parameter.dtype.value_or(DType::kFloat32), shape);
}

}  // namespace

struct ModelEditor::Edited {
  std::string bytes;
  Program program;
  std::vector<VariableId> parameters;
};

ModelEditor::ModelEditor(const std::filesystem::path& model, const std::filesystem::path& params)
    : program_file_(find_model_files(model, params).program),
      original_(read_program(model, params)),
      bytes_(read_whole_file(program_file_)) {
  if (file_kind(bytes_) == FileKind::kAnakin) {
    unsupported("{}: Anakin's models cannot be written; give the Paddle model", quoted_path(program_file_));
  }
}

ModelEditor::Edited ModelEditor::edit(std::span<const Splice> splices) const {
  EditPlanner planner(original_);
  for (const Splice& splice : splices) planner.add(splice);
  const FileEdits edits = std::move(planner).take();
  const bool is_pir = file_kind(bytes_) == FileKind::kJson;
  std::string bytes = is_pir ? edit_pir_program(bytes_, edits) : edit_legacy_program(bytes_, edits);

  Draft draft = is_pir ? read_pir_draft(bytes) : read_legacy_draft(bytes);
  std::vector<VariableId> parameters = draft.parameters;
  Program program = to_single_assignment(std::move(draft));
  std::unordered_map<std::string_view, const Variable*> stored;
  for (const std::vector<Variable>* variables : {&original_.variables, &edits.variables}) {
    for (const Variable& variable : *variables) {
      if (variable.weight) stored[variable.name] = &variable;
    }
  }
  for (const VariableId id : parameters) {
    const auto found = stored.find(program.variables[id].name);
    if (found != stored.end()) program.variables[id] = *found->second;
  }
  return {std::move(bytes), std::move(program), std::move(parameters)};
}

Program ModelEditor::edited(std::span<const Splice> splices) const { return edit(splices).program; }

std::filesystem::path ModelEditor::save(std::span<const Splice> splices,
                                        const std::filesystem::path& folder) const {
  Edited model = edit(splices);
  sort_as_stored(model.program, model.parameters);
  std::string weights;
  for (const VariableId id : model.parameters) {
    const Tensor tensor = stored_tensor(model.program.variables[id]);
    weights += record_header(tensor.dtype(), tensor.shape());
    weights.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  }

  const bool is_prefix = program_file_.extension() == ".pdmodel" || program_file_.extension() == ".json";
  const std::string prefix = (folder / (is_prefix ? program_file_.stem() : "model")).string();
  const bool is_json = file_kind(bytes_) == FileKind::kJson;
  const std::string path = prefix + (is_json ? ".json" : ".pdmodel");
  const std::string twin = prefix + (is_json ? ".pdmodel" : ".json");
  require(!is_file(twin), "{} reads the weights that would be replaced; choose another folder", twin);
  write_whole_file(prefix + ".pdiparams", weights);
  write_whole_file(path, model.bytes);
  return path;
}

}  // namespace oarlock
