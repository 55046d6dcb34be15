// Region proposals, and their way into and out of a feature pyramid.
#include <cmath>

#include "operators/detection/batches.h"
#include "operators/detection/eager.h"
#include "operators/detection/suppression.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// NaN has no place in an order.
float sortable(float score) { return std::isnan(score) ? -INFINITY : score; }

// Best first, and the later of two equal scores first.
void keep_best_and_latest(Candidates& candidates, int64_t limit) {
  std::ranges::reverse(candidates);
  keep_best(candidates, limit);
}

// The first version of the operator has `im_info`, rows of height, width and scale. The second has
// `im_shape`.
class ProposalGenerator {
 public:
  explicit ProposalGenerator(const Op& op)
      : scores_(float_input(op, "scores", "[N,A,H,W]")),
        deltas_(float_input(op, "bbox_deltas", "[N,4A,H,W]")),
        sizes_(float_input(op, "im_shape", "[N,K]")),
        anchors_(float_tensor(op.input("anchors"))),
        variances_(float_tensor(op.input("variances"))),
        is_first_version_(op.type() == (op.is_pir() ? "legacy_generate_proposals" : "generate_proposals")),
        pre_nms_limit_(op.integer("pre_nms_top_n")),
        min_size_(std::max(float_attribute(op, "min_size", 0.1), 1.f)),
        pixel_(op.flag("pixel_offset", true) ? 1 : 0),
        rule_{float_attribute(op, "nms_thresh", 0.5), float_attribute(op, "eta", 1),
              op.integer("post_nms_top_n")} {
    if (rule_.limit == 0) rule_.limit = kNoLimit;
    require(deltas_.shape() ==
                Shape{pictures(), checked_multiply(scores_.dim(1), 4), scores_.dim(2), scores_.dim(3)},
            "the deltas {} must have four channels for each of the scores {}", deltas_.shape(),
            scores_.shape());
    const int64_t numbers = element_count(std::span(deltas_.shape()).subspan(1));
    require(anchors_.size() == numbers && variances_.size() == numbers,
            "the anchors {} and variances {} must be [H,W,A,4] for the scores {}", anchors_.shape(),
            variances_.shape(), scores_.shape());
    require(sizes_.dim(0) >= pictures() && sizes_.dim(1) >= (is_first_version_ ? 3 : 2),
            "the pictures' sizes {} do not describe {} pictures", sizes_.shape(), pictures());
  }

  int64_t pictures() const { return scores_.dim(0); }
  bool is_first_version() const { return is_first_version_; }

  // A picture with no proposal gets one box of zeros.
  void propose(int64_t picture, BatchRows& rois, BatchRows& probabilities) const {
    const float* size = sizes_.data<float>() + picture * sizes_.dim(1);
    std::vector<float> boxes;
    Candidates candidates;
    for (const Candidate& anchor : best_anchors(picture)) {
      const Box box = clip(decode(picture, anchor.index), size[1] - pixel_, size[0] - pixel_);
      if (!is_usable(box, size)) continue;
      candidates.push_back({anchor.score, std::ssize(candidates)});
      boxes.insert(boxes.end(), box.begin(), box.end());
    }
    if (candidates.empty()) {
      candidates.push_back({0, 0});
      boxes.resize(4);
    }
    const Outlines outlines{.numbers = boxes.data(), .pixel = pixel_};
    if (rule_.threshold > 0) {
      keep_best_and_latest(candidates, kNoLimit);
      candidates = suppress(outlines, candidates, rule_);
    }
    for (const Candidate& candidate : candidates) {
      rois.append(outlines[candidate.index]);
      probabilities.append(candidate.score);
    }
    rois.end_picture();
    probabilities.end_picture();
  }

 private:
  int64_t cells() const { return scores_.dim(2) * scores_.dim(3); }

  // Anchors are numbered as [H,W,A]. Flat parts of a picture give equal scores, and these two algorithms
  // leave them in the order that Paddle does.
  Candidates best_anchors(int64_t picture) const {
    const int64_t kinds = scores_.dim(1);
    const int64_t plane = cells();
    Candidates all(anchors_.size() / 4);
    const float* scores = scores_.data<float>() + picture * std::ssize(all);
    for (int64_t i = 0; i < std::ssize(all); ++i)
      all[i] = {sortable(scores[i % kinds * plane + i / kinds]), i};
    if (pre_nms_limit_ <= 0 || pre_nms_limit_ >= std::ssize(all)) {
      std::ranges::sort(all, std::greater(), &Candidate::score);
    } else {
      std::ranges::nth_element(all, all.begin() + pre_nms_limit_, std::greater(), &Candidate::score);
      all.resize(pre_nms_limit_);
    }
    return all;
  }

  Box decode(int64_t picture, int64_t anchor) const {
    const float largest_growth = std::log(1000.f / 16);
    const int64_t kinds = scores_.dim(1);
    const int64_t plane = cells();
    const float* first =
        deltas_.data<float>() + (picture * kinds + anchor % kinds) * 4 * plane + anchor / kinds;
    Box deltas = box_at(variances_.data<float>() + anchor * 4);
    for (int i = 0; i < 4; ++i) deltas[i] *= first[i * plane];
    for (const int i : {2, 3}) deltas[i] = std::min(deltas[i], largest_growth);
    return apply_deltas(box_at(anchors_.data<float>() + anchor * 4), deltas, pixel_);
  }

  // Whether it is large enough in the original picture, and centred within this one.
  bool is_usable(const Box& box, const float* size) const {
    const float scale = is_first_version_ ? size[2] : 1;
    const auto fits = [&](float low, float high, float extent) {
      return (high - low) / scale + pixel_ >= min_size_ && low + (high - low + pixel_) / 2 <= extent;
    };
    return fits(box[0], box[2], size[1]) && fits(box[1], box[3], size[0]);
  }

  Tensor scores_, deltas_, sizes_, anchors_, variances_;
  bool is_first_version_;
  int64_t pre_nms_limit_;
  float min_size_, pixel_;
  Suppression rule_;
};

Results generate_proposals(const Op& op) {
  const ProposalGenerator generator(op);
  BatchRows rois(4);
  BatchRows probabilities(1);
  for (int64_t n = 0; n < generator.pictures(); ++n) generator.propose(n, rois, probabilities);
  const DType dtype = op.input("scores").dtype();
  const bool with_offsets = generator.is_first_version();
  const std::vector<int64_t> ends(rois.offsets().begin() + 1, rois.offsets().end());
  return {rois.tensor(dtype, with_offsets), probabilities.tensor(dtype, with_offsets), rois.counts(),
          Tensor::of(ends)};
}

// Each level's offsets: from its counts, or else from the LoD of its scores.
std::vector<int64_t> level_offsets(const Op& op, size_t level, int64_t rows) {
  if (const Values counts = op.inputs("multi_level_rois_num"); !counts.empty()) {
    require(level < counts.size(), "level {} has no counts of boxes", level);
    return tensor_of(offsets_from_counts(counts[level], rows)).to_vector<int64_t>();
  }
  Lod lod = lod_tensor_of(op.operands("multi_level_scores")[level]).lod;
  require(!lod.empty(), "the scores of level {} have no LoD; set it, or give the counts of boxes", level);
  check_lod(lod, {rows});
  return std::move(lod.back());
}

// The best proposals of all levels and all pictures together, grouped by picture.
Results collect_fpn_proposals(const Op& op) {
  const Values rois = op.inputs("multi_level_rois");
  const Values scores = op.inputs("multi_level_scores");
  require(!rois.empty() && rois.size() == scores.size(), "there are {} levels of boxes but {} of scores",
          rois.size(), scores.size());
  std::vector<float> boxes;
  Candidates candidates;  // The label is the picture.
  int64_t pictures = 0;
  for (size_t level = 0; level < rois.size(); ++level) {
    const Tensor level_boxes = float_tensor(with_axes(rois[level], "multi_level_rois", "[M,4]"));
    const Tensor level_scores = float_tensor(scores[level]);
    require(level_scores.size() == level_boxes.dim(0), "level {} has {} boxes but {} scores", level,
            level_boxes.dim(0), level_scores.size());
    const std::vector<int64_t> offsets = level_offsets(op, level, level_boxes.dim(0));
    pictures = std::max(pictures, std::ssize(offsets) - 1);
    for (int64_t n = 0; n + 1 < std::ssize(offsets); ++n) {
      for (int64_t i = offsets[n]; i < offsets[n + 1]; ++i) {
        candidates.push_back({sortable(level_scores.data<float>()[i]), std::ssize(candidates), n});
      }
    }
    std::ranges::copy(level_boxes.elements<float>(), std::back_inserter(boxes));
  }
  keep_best_and_latest(candidates, op.integer("post_nms_top_n"));
  std::ranges::stable_sort(candidates, {}, &Candidate::label);
  BatchRows rows(4);
  auto next = candidates.begin();
  for (int64_t n = 0; n < pictures; ++n) {
    for (; next != candidates.end() && next->label == n; ++next)
      rows.append(Outlines{boxes.data()}[next->index]);
    rows.end_picture();
  }
  return {rows.tensor(rois[0].dtype()), rows.counts()};
}

// Sends each box to the level that suits its size. The last output gives each box's row in the levels'
// concatenation.
Results distribute_fpn_proposals(const Op& op) {
  const Tensor rois = float_input(op, "fpn_rois", "[M,4]");
  const auto offsets = tensor_of(picture_offsets(op, "fpn_rois")).to_vector<int64_t>();
  const int64_t lowest = op.integer("min_level");
  const int64_t count = op.output_count("multi_fpn_rois");
  require(count > 0 && op.dim("max_level") - lowest + 1 == count,
          "levels {} to {} do not match the {} outputs", lowest, op.dim("max_level"), count);
  const float pixel = op.flag("pixel_offset", true) ? 1 : 0;
  const float refer_scale = float_attribute(op, "refer_scale", 224);
  const float refer_level = float_attribute(op, "refer_level", 4);
  const auto level_of = [&](const Box& box) -> int64_t {
    const float size = std::sqrt(area(box, pixel)) / refer_scale;
    const double level = std::floor(std::log2(size + 1e-6f) + refer_level) - static_cast<double>(lowest);
    return level > 0 ? static_cast<int64_t>(std::min(level, static_cast<double>(count - 1))) : 0;
  };

  std::vector<BatchRows> levels(count, BatchRows(4));
  std::vector<std::vector<int64_t>> members(count);
  for (size_t n = 1; n < offsets.size(); ++n) {
    for (int64_t i = offsets[n - 1]; i < offsets[n]; ++i) {
      const Box box = box_at(rois.data<float>() + i * 4);
      const int64_t level = level_of(box);
      levels[level].append(box);
      members[level].push_back(i);
    }
    for (BatchRows& level : levels) level.end_picture();
  }

  std::vector<Operand> boxes;
  std::vector<Operand> counts;
  const Tensor restore(DType::kInt32, {rois.dim(0), 1});
  int32_t row = 0;
  for (int64_t level = 0; level < count; ++level) {
    boxes.emplace_back(levels[level].tensor(op.input("fpn_rois").dtype()));
    counts.emplace_back(LodTensor{levels[level].counts(), {}});
    for (const int64_t member : members[level]) restore.data<int32_t>()[member] = row++;
  }
  return {boxes, counts, LodTensor{restore, {}}};
}

}  // namespace

void add_proposal_operators(OperatorTable& table) {
  constexpr Evaluation kEager = Evaluation::kEager;
  table.add("generate_proposals,generate_proposals_v2>generate_proposals,legacy_generate_proposals",
            "scores bbox_deltas im_shape|ImInfo anchors variances -> rpn_rois rpn_roi_probs rpn_rois_num "
            "rpn_rois_lod",
            generate_proposals, kEager);
  table.add("collect_fpn_proposals",
            "multi_level_rois multi_level_scores multi_level_rois_num -> fpn_rois rois_num",
            collect_fpn_proposals, kEager);
  table.add("distribute_fpn_proposals",
            "fpn_rois rois_num -> multi_fpn_rois multi_level_rois_num restore_index",
            distribute_fpn_proposals, kEager);
}

}  // namespace oarlock
