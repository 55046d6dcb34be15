#include "cli/model_config.h"

#include <map>

#include "base/whole_file.h"
#include "cli/yaml_file.h"

namespace oarlock {
namespace {

constexpr std::string_view kRemedy = "prepare the picture by flags with --no-config, or give a .npy file";

// One number, or two.
PictureSize height_and_width(const Yaml& value) {
  const std::vector<Yaml> sides = value.items();
  if (sides.empty() || sides.size() > 2) value.refuse("must be one number or two");
  return {sides.front().extent(), sides.back().extent()};
}

PictureSize width_and_height(const Yaml& value) {
  const auto [width, height] = height_and_width(value);
  return {height, width};
}

SizeRule exactly(PictureSize size) {
  return [size](PictureSize) { return size; };
}

// Each side times `wanted / side`, truncated.
PictureSize truncated(PictureSize size, int64_t wanted, int64_t side) {
  const double ratio = static_cast<double>(wanted) / static_cast<double>(side);
  return {static_cast<int64_t>(static_cast<double>(size.height) * ratio),
          static_cast<int64_t>(static_cast<double>(size.width) * ratio)};
}

// By OpenCV's number or by name.
Sampling::Method method_of(const Yaml& value) {
  std::string name = value ? value.text() : "linear";
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == "0" || name == "nearest") return Sampling::kNearest;
  if (name == "1" || name == "linear" || name == "bilinear") return Sampling::kLinear;
  if (name == "2" || name == "cubic" || name == "bicubic") return Sampling::kCubic;
  value.refuse(format("is {}, but only nearest, linear and cubic can be done; {}", name, kRemedy));
}

std::vector<double> numbers_of(const Yaml& value, std::vector<double> otherwise) {
  if (!value) return otherwise;
  std::vector<double> numbers;
  for (const Yaml& item : value.items()) numbers.push_back(item.number());
  return numbers;
}

void decode(const Yaml& step, Preparation& preparation) {
  preparation.bgr =
      (step["img_mode"] && step["img_mode"].text() == "BGR") || (step["to_rgb"] && !step["to_rgb"].flag());
}

void resize_for_classifier(const Yaml& step, Preparation& preparation) {
  if (step["backend"] && step["backend"].text() != "cv2") {
    step["backend"].refuse(
        format("is {}, but only cv2's way of resizing can be done; {}", step["backend"].text(), kRemedy));
  }
  preparation.method = method_of(step["interpolation"]);
  if (!step["resize_short"]) {
    preparation.resize = exactly(width_and_height(step["size"]));
    return;
  }
  preparation.resize = [side = step["resize_short"].extent()](PictureSize size) {
    return rescaled(size, side, size.shorter());
  };
}

void resize_for_detector(const Yaml& step, Preparation& preparation) {
  if (step["max_size"]) step["max_size"].refuse(format("is from before PaddleDetection 2; {}", kRemedy));
  preparation.method = method_of(step["interp"]);
  const PictureSize target = height_and_width(step["target_size"]);
  preparation.resize = exactly(target);
  if (step["keep_ratio"] && !step["keep_ratio"].flag()) return;
  preparation.resize = [target](PictureSize size) {
    const PictureSize filling = rescaled(size, target.shorter(), size.shorter());
    return filling.longer() <= target.longer() ? filling : rescaled(size, target.longer(), size.longer());
  };
}

void resize_for_text_detector(const Yaml& step, Preparation& preparation) {
  if (step["image_shape"]) {
    if (step["keep_ratio"] && step["keep_ratio"].flag())
      step["keep_ratio"].refuse(format("cannot be done; {}", kRemedy));
    preparation.resize = exactly(height_and_width(step["image_shape"]));
  } else if (step["resize_long"] && !step["limit_side_len"]) {
    preparation.resize = [side = step["resize_long"].extent()](PictureSize size) {
      const auto [height, width] = truncated(size, side, size.longer());
      return PictureSize{round_up(std::max<int64_t>(height, 1), 128),
                         round_up(std::max<int64_t>(width, 1), 128)};
    };
  } else {
    const int64_t limit = step["limit_side_len"] ? step["limit_side_len"].extent() : 736;
    const std::string type = step["limit_type"] ? step["limit_type"].text() : "min";
    if (type != "min" && type != "max" && type != "resize_long") {
      step["limit_type"].refuse("is not min, max or resize_long");
    }
    preparation.resize = [=](PictureSize size) {
      const int64_t side = type == "min" ? size.shorter() : size.longer();
      const bool is_within = (type == "min" && side >= limit) || (type == "max" && side <= limit);
      const auto [rows, columns] = rescaled(is_within ? size : truncated(size, limit, side), 1, 32);
      return PictureSize{32 * std::max<int64_t>(rows, 1), 32 * std::max<int64_t>(columns, 1)};
    };
  }
}

// A line of text keeps its proportions, and is padded if it is narrower than the model's usual width.
void prepare_line(const Yaml& step, Preparation& preparation) {
  const std::vector<Yaml> shape = step["image_shape"].items();
  if (shape.size() != 3) step["image_shape"].refuse("must be channels, height and width");
  const PictureSize usual{shape[1].extent(), shape[2].extent()};
  preparation.resize = [usual](PictureSize size) {
    return PictureSize{usual.height, ceil_div(usual.height * size.width, size.height)};
  };
  preparation.scale = 1. / 255;
  preparation.mean = preparation.deviation = {0.5};
  preparation.pad = exactly(usual);
}

void normalize(const Yaml& step, Preparation& preparation) {
  const bool is_scaled = !step["is_scale"] || step["is_scale"].flag();
  preparation.scale = step["scale"] ? step["scale"].number() : is_scaled ? 1. / 255 : 1;
  if (step["norm_type"] && step["norm_type"].text() != "mean_std") return;
  preparation.mean = numbers_of(step["mean"], {0.485, 0.456, 0.406});
  preparation.deviation = numbers_of(step["std"], {0.229, 0.224, 0.225});
  if (std::ranges::count(preparation.deviation, 0) != 0) step["std"].refuse("has a zero");
}

void pad_to_stride(const Yaml& step, Preparation& preparation) {
  if (!step["stride"] || step["stride"].number() <= 0) return;
  preparation.pad = [stride = step["stride"].extent()](PictureSize size) {
    return PictureSize{round_up(size.height, stride), round_up(size.width, stride)};
  };
}

// In the order in which a Preparation takes them.
enum Stage : uint8_t { kNone, kDecode, kResize, kCrop, kNormalize, kPad };

struct Step {
  Stage stage;
  void (*read)(const Yaml&, Preparation&);
};

const std::map<std::string_view, Step>& known_steps() {
  static const std::map<std::string_view, Step> steps{
      {"DecodeImage", {kDecode, decode}},
      {"ResizeImage", {kResize, resize_for_classifier}},
      {"Resize", {kResize, resize_for_detector}},
      {"DetResizeForTest", {kResize, resize_for_text_detector}},
      {"RecResizeImg", {kResize, prepare_line}},
      {"ResizeTableImage",
       {kResize,
        [](const Yaml& step, Preparation& preparation) {
          preparation.resize = [side = step["max_len"].extent()](PictureSize size) {
            return truncated(size, side, size.longer());
          };
        }}},
      {"CropImage",
       {kCrop, [](const Yaml& step,
                  Preparation& preparation) { preparation.crop = width_and_height(step["size"]); }}},
      {"NormalizeImage", {kNormalize, normalize}},
      {"PadStride", {kPad, pad_to_stride}},
      {"PaddingTableImage",
       {kPad, [](const Yaml& step,
                 Preparation& preparation) { preparation.pad = exactly(height_and_width(step["size"])); }}},
  };
  return steps;
}

// The input's declared shape settles the order of axes, and the rest of these serve training.
bool changes_nothing(std::string_view name, const Yaml& step) {
  if (name == "Permute") return !step["to_bgr"] || !step["to_bgr"].flag();
  return name == "ToCHWImage" || name == "KeepKeys" || name.ends_with("Encode");
}

std::vector<std::pair<std::string, Yaml>> list_steps(const Yaml& root) {
  std::vector<std::pair<std::string, Yaml>> steps;
  for (const Yaml& step : root["Preprocess"].items()) steps.emplace_back(step["type"].text(), step);
  for (const Yaml& step : root["PreProcess"]["transform_ops"].items()) {
    if (step.entries().size() != 1)
      step.refuse("has a step that is not NAME: SETTINGS; check the indentation");
    steps.push_back(step.entries().front());
  }
  return steps;
}

template <class Read>
auto read_config(const std::filesystem::path& path, const Read& read) {
  const std::string text = read_whole_file(path);
  return at_place([&] { return path.string(); }, [&] { return read(Yaml::parse(text)); });
}

}  // namespace

std::optional<Preparation> read_preparation(const std::filesystem::path& config) {
  return read_config(config, [](const Yaml& root) -> std::optional<Preparation> {
    const auto steps = list_steps(root);
    if (steps.empty()) return std::nullopt;
    Preparation preparation;
    Stage reached = kNone;
    for (const auto& [name, step] : steps) {
      if (changes_nothing(name, step)) continue;
      const auto known = known_steps().find(name);
      if (known == known_steps().end()) unsupported("the step {} cannot be done; {}", name, kRemedy);
      if (known->second.stage <= reached)
        unsupported("the step {} cannot be done so late; {}", name, kRemedy);
      reached = known->second.stage;
      known->second.read(step, preparation);
    }
    return preparation;
  });
}

Labels read_labels(const std::filesystem::path& config) {
  return read_config(config, [](const Yaml& root) {
    const Yaml post = root["PostProcess"];
    Labels labels;
    Yaml names = post["Topk"]["label_list"];
    if (root["label_list"]) {
      labels.kind = Labels::kBoxes;
      names = root["label_list"];
      if (root["draw_threshold"]) labels.threshold = root["draw_threshold"].number();
    } else if (post["name"] && post["name"].text() == "CTCLabelDecode") {
      labels.kind = Labels::kCharacters;
      names = post["character_dict"];
    }
    for (const Yaml& name : names.items()) labels.names.push_back(name.text());
    return labels;
  });
}

}  // namespace oarlock
