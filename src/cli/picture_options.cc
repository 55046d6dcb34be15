#include "cli/picture_options.h"

#include "cli/model_config.h"
#include "cli/numbers.h"
#include "formats/model_files.h"

namespace oarlock {
namespace {

PictureSize parse_size(std::string_view text, std::string_view flag, bool may_be_free) {
  const std::vector<int64_t> sides = parse_integers(text);
  const auto is_side = [&](int64_t side) {
    return (side > 0 && side <= 1 << 20) || (side == -1 && may_be_free);
  };
  require((sides.size() == 1 || sides.size() == 2) && std::ranges::all_of(sides, is_side) &&
              std::ranges::max(sides) > 0,
          "{} takes HEIGHT,WIDTH or one number for both, not \"{}\"", flag, text);
  return {sides.front(), sides.back()};
}

}  // namespace

std::filesystem::path find_model_config(const std::filesystem::path& model) {
  for (const char* name : {"inference.yml", "infer_cfg.yml", "inference.yaml"}) {
    std::filesystem::path path = (is_folder(model) ? model : folder_of(model)) / name;
    if (is_file(path)) return path;
  }
  return {};
}

std::filesystem::path PictureOptions::config_file() const {
  if (no_config) return {};
  return config.empty() ? find_model_config(model) : std::filesystem::path(config);
}

Preparation PictureOptions::preparation() const {
  const std::filesystem::path file = config_file();
  const std::optional<Preparation> configured = file.empty() ? std::nullopt : read_preparation(file);
  require(configured || !mean.empty() || !deviation.empty(),
          "{}; give --config FILE, or --mean and --std (--mean 0 --std 1 gives values from 0 to 1)",
          file.empty() ? "no inference.yml or infer_cfg.yml says how this model's pictures are prepared"
                       : file.string() + " lists no steps that prepare a picture");
  Preparation preparation = configured.value_or(Preparation());
  if (!order.empty()) preparation.bgr = order == "bgr";
  if (!mean.empty() || !deviation.empty()) {
    require(std::ranges::count(deviation, 0) == 0, "--std has a zero");
    preparation.scale = 1. / 255;
    preparation.mean = mean.empty() ? std::vector{0.} : mean;
    preparation.deviation = deviation.empty() ? std::vector{1.} : deviation;
  }
  if (!size.empty()) {
    preparation.resize = [wanted = parse_size(size, "--size", true)](PictureSize given) {
      if (wanted.shorter() > 0) return wanted;
      return rescaled(given, wanted.longer(), wanted.height > 0 ? given.height : given.width);
    };
    preparation.crop.reset();
  } else if (short_side > 0) {
    preparation.resize = [side = short_side](PictureSize given) {
      return rescaled(given, side, given.shorter());
    };
  }
  if (!crop.empty()) preparation.crop = parse_size(crop, "--crop", false);
  return preparation;
}

}  // namespace oarlock
