#include "cli/picture.h"

#include <stb_image.h>

#include <memory>

#include "base/whole_file.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;

// More than any camera gives. A small file can claim far more.
constexpr int64_t kMaxPixels = 1 << 28;

// 0 past the end.
size_t number_at(std::string_view bytes, size_t offset, size_t width, bool big_endian = true) {
  size_t number = 0;
  for (size_t i = 0; i < width && offset + width <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : width - 1 - i)]);
  }
  return number;
}

// The TIFF structure in a JPEG's APP1 segment or a PNG's eXIf chunk; empty if there is none.
std::string_view find_exif(std::string_view file) {
  if (file.starts_with("\x89PNG")) {
    for (size_t at = 8; at + 8 <= file.size(); at += 12 + number_at(file, at, 4)) {
      if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, number_at(file, at, 4));
    }
  } else if (file.starts_with("\xff\xd8")) {
    for (size_t at = 2; at + 10 <= file.size() && file[at] == '\xff'; at += 2 + number_at(file, at + 2, 2)) {
      if (file[at + 1] == '\xe1' && file.substr(at + 4, 6) == "Exif\0\0"sv) return file.substr(at + 10);
    }
  }
  return {};
}

// From 1, which is upright, to 8.
size_t orientation_of(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t offset, size_t width) {
    return number_at(exif, offset, width, exif.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

Tensor upright_on_white(const uint8_t* rgba, int64_t height, int64_t width, size_t orientation) {
  const bool transposes = orientation >= 5;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Tensor picture(DType::kUInt8, {transposes ? width : height, transposes ? height : width, 3});
  uint8_t* pixels = picture.data<uint8_t>();
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column, rgba += 4) {
      const int64_t y = flips_rows ? height - 1 - row : row;
      const int64_t x = flips_columns ? width - 1 - column : column;
      uint8_t* pixel = pixels + 3 * (transposes ? x * height + y : y * width + x);
      for (int channel = 0; channel < 3; ++channel) {
        pixel[channel] = (rgba[channel] * rgba[3] + 255 * (255 - rgba[3]) + 127) / 255;
      }
    }
  }
  return picture;
}

Tensor decode(std::string_view file) {
  require(file.size() <= INT32_MAX, "at {} bytes it is too large for a picture", file.size());
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const int size = static_cast<int>(file.size());
  int width = 0, height = 0, channels = 0;
  require(stbi_info_from_memory(bytes, size, &width, &height, &channels) != 0,
          "it is not a .npy file, nor an intact JPEG, PNG, BMP or GIF picture; convert it to one of those");
  require(std::abs(int64_t{width} * height) <= kMaxPixels, "it has {} x {} pixels, but the limit is {}",
          width, height, kMaxPixels);
  const std::unique_ptr<stbi_uc, void (*)(void*)> rgba(
      stbi_load_from_memory(bytes, size, &width, &height, &channels, 4), stbi_image_free);
  const char* reason = stbi_failure_reason();
  require(rgba && width > 0 && height > 0, "the picture is damaged or cut short ({})", reason ? reason : "");
  return upright_on_white(rgba.get(), height, width, orientation_of(find_exif(file)));
}

}  // namespace

Tensor read_picture(const std::filesystem::path& path) {
  const std::string file = read_whole_file(path);
  return at_place([&] { return path.string(); }, [&] { return decode(file); });
}

}  // namespace oarlock
