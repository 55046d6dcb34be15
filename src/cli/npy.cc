#include "cli/npy.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/whole_file.h"
#include "cli/numbers.h"

namespace oarlock {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 16;

// In the order of DType.
constexpr std::array<std::string_view, 12> kTypeCodes{"b1", "u1", "i1", "i2", "i4", "i8",
                                                      "f2", "u2", "f4", "f8", "c8", "c16"};

struct Header {
  DType dtype;
  Shape shape;
  bool big_endian, fortran_order;
};

std::string read_bytes(std::istream& file, int64_t count) {
  std::string bytes(count, '\0');
  require(file.read(bytes.data(), count).good(), "it is not a .npy file, or it ends inside its header");
  return bytes;
}

// The header is a Python dictionary. Returns what follows `key` and its colon.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  require(start != std::string_view::npos, "its header has no {}", key);
  return header.substr(start);
}

// The text between the first character of `value` and the next of `closers`.
std::string_view enclosed(std::string_view value, std::string_view closers) {
  return value.substr(1, value.find_first_of(closers, 1) - 1);
}

Header read_header(std::istream& file) {
  const std::string start = read_bytes(file, kMagic.size() + 2);
  require(start.starts_with(kMagic), "it is not a .npy file; make one with numpy.save");
  uint32_t length = 0;
  const std::string length_bytes = read_bytes(file, start[kMagic.size()] == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  require(length <= kMaxHeaderBytes, "its header claims {} bytes, but the limit is {}", length,
          kMaxHeaderBytes);
  const std::string header = read_bytes(file, length);

  const std::string_view type = enclosed(value_of(header, "descr"), "'\"");
  const auto* code = std::ranges::find(kTypeCodes, type.substr(std::min<size_t>(type.size(), 1)));
  require(code != kTypeCodes.end(),
          "its type \"{}\" is not bool, uint8, a signed integer, a float or complex", type);
  Shape shape = parse_integers(enclosed(value_of(header, "shape"), ")"));
  require(std::ssize(shape) <= kMaxRank, "it has {} axes, but the limit is {}", shape.size(), kMaxRank);
  return {static_cast<DType>(code - kTypeCodes.begin()), std::move(shape), type.starts_with('>'),
          value_of(header, "fortran_order").starts_with("True")};
}

void swap_bytes(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype()) / (is_complex(tensor.dtype()) ? 2 : 1);
  for (int64_t offset = 0; offset < tensor.byte_size(); offset += width) {
    std::reverse(tensor.bytes() + offset, tensor.bytes() + offset + width);
  }
}

// In `stored`, the first axis varies fastest.
Tensor to_row_major(const Tensor& stored) {
  Tensor result(stored.dtype(), stored.shape());
  const Shape strides = contiguous_strides(stored.shape());
  const int64_t width = size_of(stored.dtype());
  for (int64_t source = 0; source < stored.size(); ++source) {
    int64_t target = 0;
    int64_t rest = source;
    for (int axis = 0; axis < stored.rank(); ++axis) {
      target += rest % stored.shape()[axis] * strides[axis];
      rest /= stored.shape()[axis];
    }
    std::memcpy(result.bytes() + target * width, stored.bytes() + source * width, width);
  }
  return result;
}

Tensor read_array(std::istream& file) {
  const Header header = read_header(file);
  const Tensor tensor(header.dtype, header.shape);
  file.read(reinterpret_cast<char*>(tensor.bytes()), tensor.byte_size());
  require(file.good(), "it is cut short: {} needs {} bytes, but {} are there", tensor, tensor.byte_size(),
          file.gcount());
  if (header.big_endian) swap_bytes(tensor);
  return header.fortran_order ? to_row_major(tensor) : tensor;
}

}  // namespace

bool is_npy(const std::filesystem::path& path) {
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

Tensor read_npy(const std::filesystem::path& path) {
  return at_place([&] { return path.string(); },
                  [&] {
                    std::ifstream file(path, std::ios::binary);
                    if (!file) fail("it cannot be opened: {}", std::strerror(errno));
                    return read_array(file);
                  });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  std::string extents;
  for (const int64_t extent : tensor.shape()) extents += format("{},", extent);
  std::string header = format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                              kTypeCodes[static_cast<size_t>(tensor.dtype())], extents);
  // After the magic come the version and the header's length. The elements start at a multiple of 64.
  constexpr int64_t kLeadBytes = kMagic.size() + 4;
  header.resize(round_up(kLeadBytes + std::ssize(header) + 1, 64) - kLeadBytes, ' ');
  header.back() = '\n';

  std::string file(kMagic);
  file += {'\1', '\0', static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  file += std::string_view(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  write_whole_file(path, file);
}

}  // namespace oarlock
