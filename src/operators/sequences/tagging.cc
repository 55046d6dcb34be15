// Decoding the best tags of sequences, and scoring them against references.
#include <numeric>

#include "base/run_guard.h"
#include "operators/sequences/lod.h"
#include "operators/sequences/loops.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// The scores of a linear-chain model. The matrix is from-by-to; `start` and `stop` may be null.
template <class T>
struct Chain {
  int64_t tags;
  const T *transitions, *start, *stop;

  // Fills `path`, which is not empty, with the best tags, and returns their score. The first of equals wins.
  // Only the scores go forward: finding each step's choice on the way back costs one column, not a matrix.
  T decode(const T* emissions, std::span<int64_t> path, std::vector<T>& scores) const {
    const int64_t steps = std::ssize(path);
    scores.assign(steps * tags, 0);
    const auto row = [&](int64_t step) { return std::span(scores).subspan(step * tags, tags); };
    if (start != nullptr) std::copy_n(start, tags, scores.begin());
    for (int64_t step = 0; step < steps; ++step) {
      const std::span<T> current = row(step);
      if (step > 0) max_plus_product<T>(row(step - 1), transitions, current);
      for (int64_t tag = 0; tag < tags; ++tag) current[tag] += emissions[step * tags + tag];
    }
    const auto choose = [&](int64_t step, const T* extra, int64_t stride) {
      const std::span<T> totals = row(step);
      for (int64_t tag = 0; extra != nullptr && tag < tags; ++tag) totals[tag] += extra[tag * stride];
      path[step] = std::ranges::max_element(totals) - totals.begin();
    };
    choose(steps - 1, stop, 1);
    for (int64_t step = steps - 1; step-- > 0;) choose(step, transitions + path[step + 1], tags);
    return row(steps - 1)[path.back()];
  }
};

// Inputs: emissions, transitions (start, stop, then the matrix), starts, lengths and perhaps labels.
void decode_crf(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  visit_real(inputs[0].dtype(), [&]<class T>(T) {
    const int64_t tags = inputs[1].dim(1);
    const T* weights = inputs[1].data<T>();
    const Chain<T> chain{tags, weights + 2 * tags, weights, weights + tags};
    std::vector<T> scores;
    for (int64_t i = 0; i < inputs[2].size(); ++i) {
      const int64_t first = inputs[2].data<int64_t>()[i];
      const std::span<int64_t> path =
          outputs[0].elements<int64_t>().subspan(first, inputs[3].data<int64_t>()[i]);
      if (!path.empty()) chain.decode(inputs[0].data<T>() + first * tags, path, scores);
      for (size_t step = 0; inputs.size() > 4 && step < path.size(); ++step) {
        path[step] = path[step] == inputs[4].data<int64_t>()[first + step] ? 1 : 0;
      }
    }
  });
}

Value crf_decoding(const Op& op) {
  const Value emission = real(op.input("emission"));
  const Value transition = cast(op.input("transition"), emission.dtype());
  const bool padded = op.has_input("length");
  require(emission.rank() == (padded ? 3 : 2),
          "the emissions {} must be [rows,tags], or [batch,steps,tags] with lengths", emission);
  const Dim tags = emission.dim(-1);
  require(tags >= 1 && transition.shape() == Dims{tags + 2, tags},
          "{} tags need transitions of [{},{}], not {}", tags, tags + 2, tags, transition);
  const Spans spans = padded_or_lod_spans(op, "emission", "length");
  const Dims shape{emission.dim(0), padded ? emission.dim(1) : 1};
  Values inputs{emission, transition, spans.starts, spans.lengths};
  if (op.has_input("label")) inputs.push_back(reshape(cast(op.input("label"), DType::kInt64), shape));
  return host("crf_decoding", inputs, TensorType{DType::kInt64, shape}, decode_crf);
}

// The path is as long as the longest sequence. With start and stop tags, theirs are the last row of the
// transitions and the one before it.
Results viterbi_decode(const Op& op) {
  const Tensor emissions = tensor_of(real(op.input("potentials")));
  const Tensor transitions = op.tensor("transition").converted(emissions.dtype());
  const Shape lengths = op.tensor("lengths").to_vector<int64_t>();
  const bool bounded = op.flag("include_bos_eos_tag", true);
  require(emissions.rank() == 3 && std::ssize(lengths) == emissions.dim(0),
          "the potentials {} are not [batch,steps,tags] for {} lengths", emissions, lengths.size());
  const int64_t tags = emissions.dim(2);
  require(tags >= (bounded ? 2 : 1) && transitions.shape() == Shape{tags, tags},
          "the transitions {} do not fit the potentials {}", transitions, emissions);
  int64_t longest = 0;
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= emissions.dim(1), "the length {} does not fit {}", length, emissions);
    longest = std::max(longest, length);
  }

  const Tensor best = Tensor::zeros(emissions.dtype(), {emissions.dim(0)});
  const Tensor paths = Tensor::zeros(DType::kInt64, {emissions.dim(0), longest});
  visit_real(emissions.dtype(), [&]<class T>(T) {
    const T* matrix = transitions.data<T>();
    const T* start = bounded ? matrix + (tags - 1) * tags : nullptr;
    std::vector<T> scores;
    for (int64_t i = 0; i < emissions.dim(0) && emissions.dim(1) > 0; ++i) {
      // An empty sequence has no path, but Paddle scores its first step, without a stop.
      int64_t unused = 0;
      const bool empty = lengths[i] == 0;
      const Chain<T> chain{tags, matrix, start, bounded && !empty ? start - tags : nullptr};
      const auto path =
          empty ? std::span(&unused, 1) : paths.elements<int64_t>().subspan(i * longest, lengths[i]);
      best.data<T>()[i] = chain.decode(emissions.data<T>() + i * emissions.dim(1) * tags, path, scores);
    }
  });
  return {best, paths};
}

// The tokens of each sequence, from a host function's three inputs: int64 tokens, starts and lengths.
std::span<const int64_t> tokens_at(std::span<const Tensor> three, int64_t sequence) {
  return three[0].elements<int64_t>().subspan(three[1].data<int64_t>()[sequence],
                                              three[2].data<int64_t>()[sequence]);
}

Values token_inputs(const Op& op, std::string_view name, std::string_view lengths) {
  const Value tokens = cast(op.input(name), DType::kInt64);
  const Spans spans = padded_or_lod_spans(op, name, lengths);
  require(tokens.size() == (op.has_input(lengths) ? tokens.dim(0) * tokens.dim(1) : tokens.dim(0)),
          "each step of {} must be one token", tokens);
  return {tokens, spans.starts, spans.lengths};
}

// The three inputs of one side, then those of the other.
Values paired(Values first, const Values& second) {
  require(first[1].size() == second[1].size(), "{} sequences cannot be compared with {}", first[1].size(),
          second[1].size());
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Appends the tokens that are left without blanks, and perhaps without repeats.
void collapse(std::span<const int64_t> tokens, int64_t blank, bool merge, Shape& kept) {
  int64_t previous = -1;
  for (const int64_t token : tokens) {
    if (token != blank && !(merge && token == previous)) kept.push_back(token);
    previous = token;
  }
}

Results ctc_align(const Op& op) {
  const int64_t blank = op.integer("blank", 0);
  const bool merge = op.flag("merge_repeated", true);
  const DType dtype = op.input("input").dtype();
  if (op.lod("input").empty() && op.has_input("input_length")) {
    const int64_t filler = op.integer("padding_value", 0);
    const auto align = [=](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
      Shape kept;
      for (int64_t i = 0; i < outputs[1].size(); ++i) {
        kept.clear();
        collapse(tokens_at(inputs, i), blank, merge, kept);
        outputs[1].data<int64_t>()[i] = std::ssize(kept);
        kept.resize(inputs[0].dim(1), filler);
        std::ranges::copy(kept, outputs[0].data<int64_t>() + i * inputs[0].dim(1));
      }
    };
    const Values inputs = token_inputs(op, "input", "input_length");
    const Values aligned =
        host("ctc_align", inputs, {inputs[0].type(), {DType::kInt64, {inputs[1].size(), 1}}}, align);
    return {cast(aligned[0], dtype), cast(aligned[1], dtype)};
  }

  const LodTensor input = sequences_of(op, "input");
  const Shape tokens = input.tensor.to_vector<int64_t>();
  require(input.tensor.size() == input.tensor.dim(0), "each row of {} must be one token", input.tensor);
  const Shape bounds = row_offsets(input.lod, 0);
  Shape kept;
  Shape offsets{0};
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    collapse(std::span(tokens).subspan(bounds[i], bounds[i + 1] - bounds[i]), blank, merge, kept);
    offsets.push_back(std::ssize(kept));
  }
  if (kept.empty()) kept.push_back(-1);  // Paddle's sign for no tokens at all.
  return LodTensor{Tensor::of(kept, {std::ssize(kept), 1}).converted(dtype), {offsets}};
}

int64_t levenshtein(std::span<const int64_t> a, std::span<const int64_t> b) {
  Shape costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const int64_t token : a) {
    RunGuard::checkpoint();
    int64_t diagonal = costs[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t replaced = diagonal + (token == b[j] ? 0 : 1);
      diagonal = costs[j + 1];
      costs[j + 1] = std::min(replaced, std::min(diagonal, costs[j]) + 1);
    }
  }
  return costs.back();
}

Results edit_distance(const Op& op) {
  const auto measure = [normalized = op.flag("normalized")](std::span<const Tensor> inputs,
                                                            std::span<const Tensor> outputs) {
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      const std::span<const int64_t> reference = tokens_at(inputs.subspan(3), i);
      require(!normalized || !reference.empty(), "reference {} is empty, so it cannot normalise a distance",
              i);
      const auto distance = static_cast<float>(levenshtein(tokens_at(inputs, i), reference));
      outputs[0].data<float>()[i] = normalized ? distance / static_cast<float>(reference.size()) : distance;
    }
  };
  const Values inputs =
      paired(token_inputs(op, "hyps", "hyps_length"), token_inputs(op, "refs", "refs_length"));
  const Dim count = inputs[1].size();
  const Value distances = host("edit_distance", inputs, TensorType{DType::kFloat32, {count, 1}}, measure);
  return {with_lod(from_dims({count}), {}), with_lod(distances, {})};
}

struct Chunk {
  int64_t first, end, type;
  auto operator<=>(const Chunk&) const = default;
};

// A label is type * roles.size() + the place of its role; the type `types` is outside any chunk.
struct ChunkScheme {
  std::string_view roles;  // Begin, Inside, End, Single; or Plain, which never splits a run of one type.
  int64_t types;
  Shape excluded;  // Sorted.

  std::vector<Chunk> chunks(std::span<const int64_t> labels) const {
    std::vector<Chunk> found;
    bool open = false;
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      const int64_t type = labels[i] / std::ssize(roles);
      require(labels[i] >= 0 && type <= types, "the label {} is not among those of {} chunk types", labels[i],
              types);
      const char role = roles[labels[i] % roles.size()];
      if (open && type == found.back().type && role != 'B' && role != 'S') {
        ++found.back().end;
      } else if (type != types) {
        found.push_back({i, i + 1, type});
      }
      open = type != types && role != 'E' && role != 'S';
    }
    std::erase_if(found,
                  [&](const Chunk& chunk) { return std::ranges::binary_search(excluded, chunk.type); });
    return found;
  }
};

Results chunk_eval(const Op& op) {
  constexpr std::array<std::string_view, 4> kRoles{"BI", "IE", "BIES", "P"};
  ChunkScheme scheme{kRoles[op.choice("chunk_scheme", {"IOB", "IOE", "IOBES", "plain"})],
                     op.integer("num_chunk_types"), op.integers("excluded_chunk_types", {})};
  std::ranges::sort(scheme.excluded);
  const auto count_chunks = [scheme](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    for (int64_t i = 0; i < inputs[1].size(); ++i) {
      const std::vector<Chunk> inferred = scheme.chunks(tokens_at(inputs, i));
      const std::vector<Chunk> labelled = scheme.chunks(tokens_at(inputs.subspan(3), i));
      *outputs[0].data<int64_t>() += std::ssize(inferred);
      *outputs[1].data<int64_t>() += std::ssize(labelled);
      *outputs[2].data<int64_t>() += std::ranges::count_if(inferred, [&](const Chunk& chunk) {
        return std::binary_search(labelled.begin(), labelled.end(), chunk);
      });
    }
  };
  const Values inputs =
      paired(token_inputs(op, "inference", "seq_length"), token_inputs(op, "label", "seq_length"));
  const TensorType one{DType::kInt64, {1}};
  const Values counts = host("chunk_eval", inputs, {one, one, one}, count_chunks);
  const Value correct = cast(counts[2], DType::kFloat32);
  const auto share_of = [&](const Value& all) { return correct / cast(maximum(all, 1), DType::kFloat32); };
  return {share_of(counts[0]), share_of(counts[1]), 2 * share_of(counts[0] + counts[1]),
          counts[0],           counts[1],           counts[2]};
}

}  // namespace

void add_tagging_operators(OperatorTable& table) {
  table.add("crf_decoding", "emission transition label length -> viterbi_path", crf_decoding);
  table.add("viterbi_decode", "potentials|Input transition lengths|Length -> scores path", viterbi_decode,
            Evaluation::kEager);
  table.add("ctc_align", "input input_length -> output output_length", ctc_align);
  table.add("edit_distance", "hyps refs hyps_length refs_length -> sequence_num out", edit_distance);
  table.add("chunk_eval",
            "inference label seq_length -> precision recall F1-Score num_infer_chunks num_label_chunks "
            "num_correct_chunks",
            chunk_eval);
}

}  // namespace oarlock
