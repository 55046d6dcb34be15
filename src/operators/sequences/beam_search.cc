// Beam search: one step of it, and tracing the finished beams back.
//
// A step's LoD has two levels: the prefixes of each source, then the candidates that extend each prefix.
#include <cmath>

#include "base/run_guard.h"
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

struct Candidate {
  int64_t prefix, id;
  float score;
};

// The best `size` of the candidates offered, best first. Ties go to the later prefix, then the earlier offer.
class Beam {
 public:
  explicit Beam(int64_t size) : size_(size) {}

  void offer(const Candidate& candidate) {
    const bool full = std::ssize(best_) == size_;
    if (full && is_better(best_.back(), candidate)) return;
    RunGuard::checkpoint();
    if (full) best_.pop_back();
    auto place = best_.end();
    while (place != best_.begin() && is_better(candidate, place[-1])) --place;
    best_.insert(place, candidate);
  }

  std::vector<Candidate> by_prefix() && {
    std::ranges::stable_sort(best_, {}, &Candidate::prefix);
    return std::move(best_);
  }

 private:
  static bool is_better(const Candidate& a, const Candidate& b) {
    return a.score > b.score || (a.score == b.score && a.prefix > b.prefix);
  }

  int64_t size_;
  std::vector<Candidate> best_;
};

Results selection(const std::vector<Candidate>& selected, const Shape& sources) {
  const int64_t count = std::ssize(selected);
  const Tensor ids(DType::kInt64, {count, 1});
  const Tensor scores(DType::kFloat32, {count, 1});
  const Tensor parents(DType::kInt32, {count});
  Lod lod{sources, Shape(sources.back() + 1)};
  for (int64_t i = 0; i < count; ++i) {
    ids.data<int64_t>()[i] = selected[i].id;
    scores.data<float>()[i] = selected[i].score;
    parents.data<int32_t>()[i] = static_cast<int32_t>(selected[i].prefix);
    ++lod[1][selected[i].prefix + 1];
  }
  for (size_t prefix = 1; prefix < lod[1].size(); ++prefix) lod[1][prefix] += lod[1][prefix - 1];
  return {LodTensor{ids, lod}, LodTensor{scores, lod}, LodTensor{parents, {}}};
}

Results beam_search(const Op& op) {
  const LodTensor offered = sequences_of(op, "scores");
  const Tensor scores = offered.tensor.converted(DType::kFloat32);
  const Tensor ids = op.has_input("ids") ? op.tensor("ids").converted(DType::kInt64) : Tensor();
  const Shape last_ids = op.tensor("pre_ids").to_vector<int64_t>();
  const std::vector<float> last_scores = op.tensor("pre_scores").to_vector<float>();
  const Shape sources = row_offsets(offered.lod, op.integer("level", 0));
  const int64_t beam_size = op.integer("beam_size");
  const int64_t end_id = op.integer("end_id");
  const bool accumulated = op.flag("is_accumulated", true);
  require(beam_size >= 1, "beam_size={} is not positive", beam_size);
  require(std::ssize(last_ids) >= scores.dim(0) && std::ssize(last_scores) >= scores.dim(0),
          "{} previous ids and {} previous scores are too few for {}", last_ids.size(), last_scores.size(),
          scores);
  require(!ids.defined() || ids.size() == scores.size(), "the ids {} do not fit the scores {}", ids, scores);

  const int64_t width = split_at_axis(scores.shape(), 0).inner;
  const float* score = scores.data<float>();
  const int64_t* id = ids.defined() ? ids.data<int64_t>() : nullptr;
  std::vector<Candidate> selected;
  for (size_t source = 0; source + 1 < sources.size(); ++source) {
    Beam beam(beam_size);
    for (int64_t prefix = sources[source]; prefix < sources[source + 1]; ++prefix) {
      if (last_ids[prefix] == end_id) {
        beam.offer({prefix, end_id, last_scores[prefix]});
        continue;
      }
      for (int64_t column = 0, i = prefix * width; column < width; ++column, ++i) {
        beam.offer({prefix, id != nullptr ? id[i] : column,
                    accumulated ? score[i] : last_scores[prefix] + std::log(score[i])});
      }
    }
    const std::vector<Candidate> best = std::move(beam).by_prefix();
    const auto goes_on = [&](const Candidate& each) { return last_ids[each.prefix] != end_id; };
    if (std::ranges::any_of(best, goes_on)) selected.insert(selected.end(), best.begin(), best.end());
  }
  return selection(selected, sources);
}

struct Step {
  Shape ids;
  std::vector<double> scores;
  Shape sources, prefixes;
};

std::vector<Step> read_steps(const TensorArray& ids, const TensorArray& scores) {
  require(!ids.empty() && ids.size() == scores.size(), "there are {} steps of ids and {} of scores",
          ids.size(), scores.size());
  std::vector<Step> steps;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto& [tensor, lod] = ids[i];
    require(tensor.defined() && lod.size() == 2 && lod[0].size() == ids[0].lod[0].size(),
            "step {} needs a LoD of two levels, with as many sources as the first step", i);
    require(scores[i].tensor.defined() && scores[i].tensor.size() == tensor.size(),
            "step {} does not have one score for each id", i);
    check_lod(lod, {tensor.size()});
    steps.push_back({tensor.to_vector<int64_t>(), scores[i].tensor.to_vector<double>(), lod[0], lod[1]});
  }
  return steps;
}

// Last word first.
struct Sentence {
  Shape ids;
  std::vector<double> scores;
  int64_t row;  // Of the next word, in the step before.
};

// A source's sentences end in the last step where it has candidates. Of a run of end ids, one is kept.
std::vector<Sentence> trace_back(const std::vector<Step>& steps, size_t source, int64_t end_id) {
  std::vector<Sentence> sentences;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (sentences.empty()) {
      const int64_t end = step->prefixes[step->sources[source + 1]];
      for (int64_t row = step->prefixes[step->sources[source]]; row < end; ++row)
        sentences.push_back({.row = row});
    }
    for (Sentence& sentence : sentences) {
      require(sentence.row < std::ssize(step->ids),
              "a step extends prefix {}, but the step before has only {}", sentence.row, step->ids.size());
      if (sentence.ids.empty() || step->ids[sentence.row] != end_id) {
        sentence.ids.push_back(step->ids[sentence.row]);
        sentence.scores.push_back(step->scores[sentence.row]);
      }
      sentence.row = std::ranges::upper_bound(step->prefixes, sentence.row) - step->prefixes.begin() - 1;
    }
  }
  std::ranges::stable_sort(sentences, std::greater(), [](const Sentence& sentence) {
    return std::isnan(sentence.scores.front()) ? -HUGE_VAL : sentence.scores.front();
  });
  return sentences;
}

Results beam_search_decode(const Op& op) {
  const auto step_scores = op.array("scores");
  const std::vector<Step> steps = read_steps(*op.array("ids"), *step_scores);
  Shape ids;
  std::vector<double> scores;
  Lod lod{{0}, {0}};
  for (size_t source = 0; source + 1 < steps[0].sources.size(); ++source) {
    for (const Sentence& sentence : trace_back(steps, source, op.integer("end_id"))) {
      ids.insert(ids.end(), sentence.ids.rbegin(), sentence.ids.rend());
      scores.insert(scores.end(), sentence.scores.rbegin(), sentence.scores.rend());
      lod[1].push_back(std::ssize(ids));
    }
    lod[0].push_back(std::ssize(lod[1]) - 1);
  }
  return {LodTensor{Tensor::of(ids), lod},
          LodTensor{Tensor::of(scores).converted(step_scores->front().tensor.dtype()), lod}};
}

// For each step, batch and final beam, the place in the inputs of the id that the beam had then.
void trace_parents(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const int64_t* parents = inputs[0].data<int64_t>();
  const int64_t beams = inputs[0].dim(2);
  const int64_t step_size = inputs[0].dim(1) * beams;
  int64_t* places = outputs[0].data<int64_t>();
  for (int64_t i = outputs[0].size(); i-- > 0;) {
    const int64_t beam = i + step_size < outputs[0].size() ? parents[places[i + step_size]] : i % beams;
    require(beam >= 0 && beam < beams, "the parent {} is not one of {} beams", beam, beams);
    places[i] = i - i % beams + beam;
  }
}

Value gather_tree(const Op& op) {
  const Value ids = op.input("ids");
  const Value parents = cast(op.input("parents"), DType::kInt64);
  require(ids.rank() == 3 && ids.shape() == parents.shape(),
          "the ids {} and parents {} must both be [steps,batch,beams]", ids, parents);
  return gather(flatten(ids), host("trace_parents", {parents}, parents.type(), trace_parents));
}

}  // namespace

void add_beam_search_operators(OperatorTable& table) {
  table.add("beam_search", "pre_ids pre_scores ids scores -> selected_ids selected_scores parent_idx",
            beam_search, Evaluation::kEager);
  table.add("beam_search_decode", "ids scores -> sentence_ids sentence_scores", beam_search_decode,
            Evaluation::kEager);
  table.add("gather_tree", "ids parents -> out", gather_tree);
}

}  // namespace oarlock
