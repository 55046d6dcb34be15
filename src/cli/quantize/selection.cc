#include "cli/quantize/selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/difference.h"
#include "cli/progress.h"
#include "cli/quantize/calibration.h"
#include "runtime/context.h"
#include "runtime/program_edits.h"

namespace oarlock {
namespace {

// A layer with less of the arithmetic has no time to save.
constexpr double kLeastShare = 0.0005;

// Each layer is tried alone on as many samples as make this many multiply-adds, and on at least two.
constexpr double kTrialArithmetic = 1e10;

using Outputs = std::vector<LodTensor>;

template <class Visit>
void run_samples(Program program, const std::vector<Sample>& samples, int threads, const Visit& visit) {
  Context context(std::make_shared<const Model>(std::move(program)), {.threads = threads});
  Outputs outputs;
  for (size_t i = 0; i < samples.size(); ++i) {
    at_place([&] { return samples[i].path; },
             [&] {
               context.run(samples[i].inputs, outputs);
               visit(i, outputs);
             });
  }
}

// The float model's answers, to compare others with.
class Baseline {
 public:
  Baseline(const Program& program, std::vector<Sample> samples, int threads)
      : samples_(std::move(samples)), threads_(threads) {
    run_samples(program, samples_, threads,
                [&](size_t, const Outputs& outputs) { answers_.push_back(outputs); });
  }

  std::vector<TensorError> errors(const Program& program) const {
    std::vector<Difference> differences(program.output_names.size());
    run_samples(program, samples_, threads_, [&](size_t sample, const Outputs& outputs) {
      for (size_t i = 0; i < outputs.size(); ++i) differences[i].add(outputs[i], answers_[sample][i]);
    });
    std::vector<TensorError> errors;
    for (size_t i = 0; i < differences.size(); ++i) {
      errors.push_back({program.output_names[i], differences[i].relative_norm()});
    }
    return errors;
  }

 private:
  std::vector<Sample> samples_;
  int threads_;
  std::vector<Outputs> answers_;
};

double worst(const std::vector<TensorError>& errors) {
  double worst = 0;
  for (const TensorError& each : errors)
    worst = std::isnan(each.error) ? INFINITY : std::max(worst, each.error);
  return worst;
}

class Selector {
 public:
  Selector(const ModelEditor& editor, const std::vector<Sample>& samples, const QuantizeOptions& options)
      : editor_(editor),
        program_(editor.original()),
        samples_(samples),
        options_(options),
        layers_(find_layers(program_)) {
    require(
        !layers_.empty(),
        "the model has no convolution or matrix product with float32 weights outside its loops and branches");
    judged_ = judged_variables(program_, layers_);
  }

  Selection select() && {
    const std::vector<InputStatistics> statistics = observe();
    const double arithmetic = judge_by_size(statistics);
    keep_unjudged();
    keep_named();
    calibrate_candidates(statistics);
    rank_candidates(
        static_cast<size_t>(kTrialArithmetic * static_cast<double>(samples_.size()) / (arithmetic + 1)));
    keep_most_harmful();
    return std::move(selection_);
  }

 private:
  struct Candidate {
    size_t layer;
    std::vector<Splice> splices;
  };

  std::vector<InputStatistics> observe() const {
    std::vector<VariableId> inputs(layers_.size());
    std::ranges::transform(layers_, inputs.begin(), &Layer::input);
    // So that every layer runs, and the engine checks its shapes and settings before they are relied on.
    inputs.insert(inputs.end(), judged_.begin(), judged_.end());
    std::vector<InputStatistics> statistics(layers_.size());
    Progress progress("Measuring ranges");
    run_samples(yielding(program_, inputs), samples_, options_.settings.threads,
                [&](size_t sample, const Outputs& outputs) {
                  for (size_t i = 0; i < layers_.size(); ++i)
                    statistics[i].observe(layers_[i], outputs[i].tensor);
                  progress.show(sample + 1, samples_.size());
                });
    return statistics;
  }

  // Returns the multiply-adds of all layers on all samples.
  double judge_by_size(const std::vector<InputStatistics>& statistics) {
    double total = 0;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      const double arithmetic = static_cast<double>(element_count(layer.weight->shape())) *
                                static_cast<double>(statistics[i].positions) /
                                static_cast<double>(layer.stride_area);
      selection_.layers.push_back(
          {layer.name, program_.main.operations[layer.operation].type, LayerVerdict::kQuantized, arithmetic});
      total += arithmetic;
    }
    for (LayerVerdict& verdict : selection_.layers) {
      verdict.share /= std::max(total, 1.);
      if (verdict.share < kLeastShare) verdict.outcome = LayerVerdict::kSmall;
    }
    return total;
  }

  void keep_unjudged() {
    Program judged = yielding(program_, judged_);
    const std::vector<bool> used = remove_unused(judged, [](const Operation&) { return false; });
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (!used[program_.main.operations[layers_[i].operation].outputs[0].variables[0]]) {
        selection_.layers[i].outcome = LayerVerdict::kUnjudged;
      }
    }
  }

  void keep_named() {
    for (const std::string& name : options_.kept_layers) {
      const auto found = std::ranges::find(selection_.layers, name, &LayerVerdict::name);
      require(found != selection_.layers.end(),
              "the model has no layer \"{}\"; a layer has the name of its weights, as \"{}\"", name,
              layers_[0].name);
      found->outcome = LayerVerdict::kKept;
    }
  }

  void calibrate_candidates(const std::vector<InputStatistics>& all_statistics) {
    std::vector<Layer> layers;
    std::vector<InputStatistics> statistics;
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (selection_.layers[i].outcome != LayerVerdict::kQuantized) continue;
      candidates_.push_back({i});
      layers.push_back(layers_[i]);
      statistics.push_back(all_statistics[i]);
    }
    std::vector<std::vector<Splice>> splices = calibrate(layers, statistics, !options_.plain);
    for (size_t i = 0; i < splices.size(); ++i) candidates_[i].splices = std::move(splices[i]);
  }

  static std::vector<Splice> splices_of(std::span<const Candidate> candidates) {
    std::vector<Splice> splices;
    for (const Candidate& each : candidates)
      splices.insert(splices.end(), each.splices.begin(), each.splices.end());
    std::ranges::stable_sort(splices, {}, &Splice::operation);
    return splices;
  }

  std::vector<TensorError> errors_with(std::span<const Candidate> candidates,
                                       const Baseline& baseline) const {
    Program edited = editor_.edited(splices_of(candidates));
    const std::vector<VariableId> judged = counterparts(edited);
    return baseline.errors(yielding(std::move(edited), judged));
  }

  // The judged variables in an edited program. A name may be assigned many times, but as often in both.
  std::vector<VariableId> counterparts(const Program& edited) const {
    const auto assignments = [](const Program& program, const std::string& name) {
      std::vector<VariableId> found;
      for (const Operation& operation : program.main.operations) {
        for_each_result(operation, [&](VariableId result) {
          if (program.variables[result].name == name) found.push_back(result);
        });
      }
      return found;
    };
    std::vector<VariableId> counterparts;
    for (const VariableId variable : judged_) {
      const std::string& name = program_.variables[variable].name;
      const std::vector<VariableId> before = assignments(program_, name);
      counterparts.push_back(
          assignments(edited, name).at(std::ranges::find(before, variable) - before.begin()));
    }
    return counterparts;
  }

  // Errors of separate layers add as squares, so the best layer adds the least square for its arithmetic.
  void rank_candidates(size_t trial_samples) {
    const Baseline baseline(yielding(program_, judged_),
                            spread_evenly(samples_, std::max<size_t>(trial_samples, 2)),
                            options_.settings.threads);
    Progress progress("Trying each layer");
    for (size_t i = 0; i < candidates_.size(); ++i) {
      selection_.layers[candidates_[i].layer].error = worst(errors_with({&candidates_[i], 1}, baseline));
      progress.show(i + 1, candidates_.size());
    }
    std::ranges::stable_sort(candidates_, {}, [&](const Candidate& candidate) {
      const LayerVerdict& verdict = selection_.layers[candidate.layer];
      return verdict.error * verdict.error / verdict.share;
    });
  }

  // Finds, by halving, how many of the ranked candidates stay within the limit together.
  void keep_most_harmful() {
    const Baseline baseline(yielding(program_, judged_), samples_, options_.settings.threads);
    Progress progress("Choosing layers");
    const size_t count = candidates_.size();
    size_t good = 0;
    size_t bad = count + 1;
    for (size_t tried = count, round = 1; tried > good; tried = (good + bad) / 2, ++round) {
      std::vector<TensorError> errors = errors_with(std::span(candidates_).first(tried), baseline);
      const bool is_within = worst(errors) * 100 <= options_.max_error_percent;
      (is_within ? good : bad) = tried;
      if (is_within && judged_ != program_.main.yields) selection_.judged = std::move(errors);
      progress.show(round, std::bit_width(count) + 1);
    }
    for (const Candidate& each : std::span(candidates_).subspan(good)) {
      selection_.layers[each.layer].outcome = LayerVerdict::kHurts;
    }
    selection_.splices = splices_of(std::span(candidates_).first(good));
  }

  const ModelEditor& editor_;
  const Program& program_;
  const std::vector<Sample>& samples_;
  const QuantizeOptions& options_;
  std::vector<Layer> layers_;
  std::vector<VariableId> judged_;
  std::vector<Candidate> candidates_;
  Selection selection_;
};

}  // namespace

Selection select_layers(const ModelEditor& editor, const std::vector<Sample>& samples,
                        const QuantizeOptions& options) {
  return Selector(editor, samples, options).select();
}

std::vector<TensorError> output_errors(const Program& original, const Program& quantized,
                                       const std::vector<Sample>& samples, int threads) {
  return Baseline(original, samples, threads).errors(quantized);
}

}  // namespace oarlock
