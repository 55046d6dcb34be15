// The operators that turn scored boxes into detections: rows of label, score and outline.
#include <cmath>
#include <map>
#include <utility>

#include "base/blocks.h"
#include "base/run_guard.h"
#include "operators/detection/batches.h"
#include "operators/detection/eager.h"
#include "operators/detection/suppression.h"
#include "operators/table.h"

namespace oarlock {
namespace {

struct Settings {
  explicit Settings(const Op& op, int64_t default_background = 0)
      : background(op.integer("background_label", default_background)),
        nms_top_k(op.integer("nms_top_k", kNoLimit)),
        keep_top_k(op.integer("keep_top_k", kNoLimit)),
        score_threshold(float_attribute(op, "score_threshold", 0)),
        pixel(op.flag("normalized", true) ? 0 : 1),
        rule{float_attribute(op, "nms_threshold", 0.3), float_attribute(op, "nms_eta", 1)} {}

  int64_t background, nms_top_k, keep_top_k;
  float score_threshold, pixel;
  Suppression rule;
};

// One picture's boxes and scores. Either every class scores the same boxes, with scores [C,M] and boxes
// [M,4], or each has its own, with scores [M,C] and boxes [M,C,4].
struct ScoredBoxes {
  float* boxes;
  float* scores;
  int64_t count, classes, width;
  bool shares_boxes;
  int64_t first;  // The picture's first box, counting through the batch.

  Outlines outlines(int64_t label, float pixel = 0) const {
    if (shares_boxes) return {boxes, width, width, pixel};
    return {boxes + label * width, width, classes * width, pixel};
  }

  Candidates candidates(int64_t label, const Settings& settings) const {
    const float* start = scores + (shares_boxes ? label * count : label);
    return best_above(settings.score_threshold, start, count, shares_boxes ? 1 : classes, settings.nms_top_k);
  }

  int64_t position(const Candidate& box) const {
    return shares_boxes ? first + box.index : (first + box.index) * classes + box.label;
  }
};

// The inputs `bboxes` and `scores`, divided into pictures.
struct ScoredBatch {
  // With `writable`, the pictures lie in copies of the inputs.
  explicit ScoredBatch(const Op& op, bool writable = false)
      : boxes(float_input(op, "bboxes", "[N,M,K]")), scores(float_tensor(op.input("scores"))) {
    if (writable) {
      boxes = boxes.clone();
      scores = scores.clone();
    }
    const int64_t width = boxes.dim(2);
    require(width == 4 || (width >= 8 && width % 8 == 0 && width <= 32),
            "a box must have 4, 8, 16, 24 or 32 numbers, but the boxes are {}", boxes.shape());
    const bool shares_boxes = scores.rank() == 3;
    require((shares_boxes || scores.rank() == 2) && scores.dim(0) == boxes.dim(0) &&
                scores.dim(-1) == boxes.dim(1),
            "the scores {} do not fit the boxes {}: boxes [N,M,4] need [N,C,M], and boxes [M,C,4] need [M,C]",
            scores.shape(), boxes.shape());
    const int64_t classes = scores.size() == 0 ? 0 : scores.dim(1);
    const auto add_picture = [&](int64_t first, int64_t count) {
      pictures.push_back({boxes.data<float>() + first * width * (shares_boxes ? 1 : classes),
                          scores.data<float>() + first * classes, count, classes, width, shares_boxes,
                          first});
    };
    if (shares_boxes) {
      require_room(boxes.dim(0), 2 * sizeof(ScoredBoxes));  // Without boxes, nothing else bounds the batch.
      for (int64_t n = 0; n < boxes.dim(0); ++n) add_picture(n * boxes.dim(1), boxes.dim(1));
      return;
    }
    const auto offsets = tensor_of(picture_offsets(op, "bboxes")).to_vector<int64_t>();
    for (size_t n = 1; n < offsets.size(); ++n) add_picture(offsets[n - 1], offsets[n] - offsets[n - 1]);
  }

  Tensor boxes, scores;
  std::vector<ScoredBoxes> pictures;
};

// The best `keep_top_k` of what `select(label)` gives for each class; best first.
template <class Select>
Candidates best_of_all_classes(int64_t classes, const Settings& settings, const Select& select) {
  Candidates all;
  for (int64_t label = 0; label < classes; ++label) {
    if (label == settings.background) continue;
    for (const Candidate& candidate : select(label)) all.push_back({candidate.score, candidate.index, label});
  }
  keep_best(all, settings.keep_top_k);
  return all;
}

void sort_by_label(Candidates& candidates) { std::ranges::stable_sort(candidates, {}, &Candidate::label); }

void append_detection(BatchRows& rows, const Candidate& candidate, std::span<const float> outline) {
  rows.append(static_cast<float>(candidate.label));
  rows.append(candidate.score);
  rows.append(outline);
}

// The outputs out, index and rois_num, from what `select(picture)` gives for each picture.
template <class Select>
Results detections(const Op& op, const ScoredBatch& batch, bool with_offsets, const Select& select) {
  BatchRows rows(batch.boxes.dim(2) + 2);
  std::vector<int32_t> positions;
  for (const ScoredBoxes& picture : batch.pictures) {
    for (const Candidate& candidate : select(picture)) {
      append_detection(rows, candidate, picture.outlines(candidate.label)[candidate.index]);
      positions.push_back(static_cast<int32_t>(picture.position(candidate)));
    }
    rows.end_picture();
  }
  const DType dtype = op.input("bboxes").dtype();
  if (rows.empty() && op.output_count("index") == 0) {
    return {LodTensor{Tensor::of<float>({-1}, {1, 1}).converted(dtype), {{0, 1}}}, Value(), rows.counts()};
  }
  const LodTensor out = rows.tensor(dtype, with_offsets);
  return {out, LodTensor{Tensor::of(positions, {std::ssize(positions), 1}), out.lod},
          LodTensor{rows.counts(), {}}};
}

Results multiclass_nms(const Op& op) {
  const Settings settings(op);
  return detections(op, ScoredBatch(op), op.type() != "multiclass_nms3", [&](const ScoredBoxes& picture) {
    // Boxes of their own come out in the input's order, which also settles ties. Shared ones come out best
    // first, so no class needs more survivors than the picture keeps.
    Suppression rule = settings.rule;
    if (picture.shares_boxes) rule.limit = settings.keep_top_k;
    const auto in_order = [&](Candidates candidates) {
      if (!picture.shares_boxes) std::ranges::sort(candidates, {}, &Candidate::index);
      return candidates;
    };
    Candidates kept = in_order(best_of_all_classes(picture.classes, settings, [&](int64_t label) {
      return in_order(
          suppress(picture.outlines(label, settings.pixel), picture.candidates(label, settings), rule));
    }));
    sort_by_label(kept);
    return kept;
  });
}

// SOLOv2's Matrix NMS: overlap with a better box lowers a score, unless that box is itself overlapped.
Results matrix_nms(const Op& op) {
  const Settings settings(op);
  const bool gaussian = op.flag("use_gaussian");
  const float sigma = float_attribute(op, "gaussian_sigma", 2);
  const float post_threshold = float_attribute(op, "post_threshold", 0);
  const auto decay_scores = [&](const Outlines& outlines, const Candidates& candidates) {
    Candidates kept;
    std::vector<float> largest(candidates.size());
    for (size_t i = 0; i < candidates.size(); ++i) {
      RunGuard::checkpoint();
      float decay = 1;
      for (size_t j = 0; j < i; ++j) {
        const float shared = outlines.overlap(candidates[i].index, candidates[j].index);
        if (shared == 0 && sigma >= 0) continue;
        largest[i] = std::max(largest[i], shared);
        decay = std::min(decay, gaussian ? std::exp((largest[j] * largest[j] - shared * shared) * sigma)
                                         : (1 - shared) / (1 - largest[j]));
      }
      const float score = decay * candidates[i].score;
      if (score > post_threshold) kept.push_back({score, candidates[i].index});
    }
    return kept;
  };
  input_with_axes(op, "scores", "[N,C,M]");
  return detections(op, ScoredBatch(op), false, [&](const ScoredBoxes& picture) {
    return best_of_all_classes(picture.classes, settings, [&](int64_t label) {
      return decay_scores(picture.outlines(label, settings.pixel), picture.candidates(label, settings));
    });
  });
}

// Merges each run of overlapping outlines into its first: their mean, weighted by score, with the sum of the
// scores. The others are left with a score of NaN, which exceeds no threshold.
void merge_neighbours(const ScoredBoxes& picture, int64_t label, const Settings& settings) {
  const Outlines outlines = picture.outlines(label, settings.pixel);
  float* scores = picture.scores + label * picture.count;
  for (int64_t first = 0, next = 1; next < picture.count; ++next) {
    if (!(outlines.overlap(next, first) > settings.rule.threshold)) {
      first = next;
      continue;
    }
    float* merged = picture.boxes + first * picture.width;
    for (int64_t i = 0; i < picture.width; ++i) {
      merged[i] =
          (outlines[next][i] * scores[next] + merged[i] * scores[first]) / (scores[next] + scores[first]);
    }
    scores[first] += std::exchange(scores[next], NAN);
  }
}

// EAST's NMS, for text boxes that arrive row by row.
Results locality_aware_nms(const Op& op) {
  const Settings settings(op, -1);
  input_with_axes(op, "scores", "[N,C,M]");
  return detections(op, ScoredBatch(op, true), true, [&](const ScoredBoxes& picture) {
    Candidates kept = best_of_all_classes(picture.classes, settings, [&](int64_t label) {
      merge_neighbours(picture, label, settings);
      return suppress(picture.outlines(label, settings.pixel), picture.candidates(label, settings),
                      settings.rule);
    });
    sort_by_label(kept);
    return kept;
  });
}

// The positions of the survivors among boxes that are already in order.
Tensor nms(const Op& op) {
  const Tensor boxes = float_input(op, "x", "[M,4]").clone();
  Candidates all;
  for (int64_t i = 0; i < boxes.dim(0); ++i) {
    // Here, unlike in the operators above, a box whose corners are swapped overlaps nothing.
    float* box = boxes.data<float>() + i * 4;
    for (const int axis : {0, 1}) box[axis + 2] = std::max(box[axis + 2], box[axis]);
    all.push_back({0, i});
  }
  const Suppression rule{.threshold = float_attribute(op, "threshold", 1),
                         .undefined_overlap_suppresses = false};
  std::vector<int64_t> positions;
  for (const Candidate& kept : suppress({boxes.data<float>()}, all, rule)) positions.push_back(kept.index);
  return Tensor::of(positions);
}

// One level of RetinaNet's pyramid: deltas [N,M,4], scores [N,M,C] and anchors [M,4].
struct PyramidLevel {
  Tensor deltas, scores, anchors;
};

std::vector<PyramidLevel> read_pyramid(const Op& op, int64_t pictures) {
  const Values deltas = op.inputs("bboxes");
  const Values scores = op.inputs("scores");
  const Values anchors = op.inputs("anchors");
  require(!deltas.empty() && scores.size() == deltas.size() && anchors.size() == deltas.size(),
          "there are {} levels of boxes, {} of scores and {} of anchors", deltas.size(), scores.size(),
          anchors.size());
  std::vector<PyramidLevel> levels;
  for (size_t i = 0; i < deltas.size(); ++i) {
    const Dim count = with_axes(deltas[i], "bboxes", "[N,M,4]").dim(1);
    require(deltas[i].dim(0) == pictures && scores[i].shape() == Dims{pictures, count, scores[0].dim(-1)} &&
                anchors[i].size() == count * 4,
            "at level {}, the boxes {}, scores {} and anchors {} do not fit each other and {} pictures", i,
            deltas[i].shape(), scores[i].shape(), anchors[i].shape(), pictures);
    levels.push_back({float_tensor(deltas[i]), float_tensor(scores[i]), float_tensor(anchors[i])});
  }
  return levels;
}

// Decodes each level's best boxes into the original picture and suppresses them class by class. Labels count
// from 1.
LodTensor retinanet_detection_output(const Op& op) {
  const Settings settings(op, -1);
  const Tensor info = float_input(op, "im_info", "[N,3]");
  const std::vector<PyramidLevel> levels = read_pyramid(op, info.dim(0));
  const int64_t classes = levels[0].scores.dim(2);
  BatchRows rows(6);
  for (int64_t n = 0; n < info.dim(0); ++n) {
    const float* size = info.data<float>() + n * 3;
    const float scale = size[2];
    std::vector<float> boxes;
    std::map<int64_t, Candidates> by_label;
    for (const PyramidLevel& level : levels) {
      const int64_t count = level.scores.dim(1) * classes;
      const float threshold = &level == &levels.back() ? 0 : settings.score_threshold;
      for (const Candidate& best :
           best_above(threshold, level.scores.data<float>() + n * count, count, 1, settings.nms_top_k)) {
        const int64_t anchor = best.index / classes;
        Box box =
            apply_deltas(box_at(level.anchors.data<float>() + anchor * 4),
                         box_at(level.deltas.data<float>() + (n * level.deltas.dim(1) + anchor) * 4), 1);
        for (float& coordinate : box) coordinate /= scale;
        box = clip(box, std::round(size[1] / scale) - 1, std::round(size[0] / scale) - 1);
        const int64_t label = best.index % classes + 1;
        by_label[label].push_back({best.score, std::ssize(boxes) / 4, label});
        boxes.insert(boxes.end(), box.begin(), box.end());
      }
    }
    const Outlines outlines{.numbers = boxes.data(), .pixel = 1};
    Candidates kept;
    for (auto& [label, candidates] : by_label) {
      keep_best(candidates, kNoLimit);
      std::ranges::copy(suppress(outlines, candidates, settings.rule), std::back_inserter(kept));
    }
    keep_best(kept, settings.keep_top_k);
    for (const Candidate& candidate : kept) append_detection(rows, candidate, outlines[candidate.index]);
    rows.end_picture();
  }
  return rows.tensor(op.inputs("bboxes")[0].dtype());
}

}  // namespace

void add_nms_operators(OperatorTable& table) {
  constexpr Evaluation kEager = Evaluation::kEager;
  table.add("multiclass_nms,multiclass_nms2,multiclass_nms3",
            "bboxes scores rois_num -> out index nms_rois_num", multiclass_nms, kEager);
  table.add("matrix_nms", "bboxes scores -> out index rois_num", matrix_nms, kEager);
  table.add("locality_aware_nms>", "bboxes scores -> out", locality_aware_nms, kEager);
  table.add("nms", "x|Boxes ; threshold|iou_threshold -> out|KeepBoxesIdxs", nms, kEager);
  table.add("retinanet_detection_output>", "bboxes scores anchors im_info -> out", retinanet_detection_output,
            kEager);
}

}  // namespace oarlock
