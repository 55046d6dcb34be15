#include "formats/file_kind.h"

#include <algorithm>

#include "base/error.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view head, size_t offset, std::string_view bytes) {
  return offset <= head.size() && head.substr(offset).starts_with(bytes);
}

// What follows the tag and the length of the field that `head` starts with; nothing if it has another tag.
std::string_view inside_field(std::string_view head, char tag) {
  if (!head.starts_with(tag)) return {};
  size_t end = 1;
  while (end < head.size() && (head[end] & 0x80) != 0) ++end;
  return head.substr(std::min(end + 1, head.size()));
}

// Field 1, a block, whose own field 1 is its index: 0.
bool is_program_desc(std::string_view head) { return inside_field(head, '\x0a').starts_with("\x08\x00"sv); }

// Perhaps field 1, the graph's name. Then field 2, a node, whose own field 1 is its name.
bool is_anakin(std::string_view head) {
  if (const std::string_view name = inside_field(head, '\x0a'); !name.empty()) {
    const size_t length = (head[1] & 0x7f) + ((head[1] & 0x80) != 0 ? static_cast<uint8_t>(head[2]) << 7 : 0);
    head = name.substr(std::min(length, name.size()));
  }
  return inside_field(head, '\x12').starts_with('\x0a');
}

// Field 1, a small IR version, and then the producer, the domain, the model's version or the graph.
bool is_onnx(std::string_view head) {
  return head.size() > 2 && head[0] == '\x08' &&
         "\x12\x1a\x22\x28\x32\x3a"sv.find(head[2]) != std::string_view::npos;
}

// A 16-bit format version, and then the optimiser's version as text.
bool is_paddle_lite(std::string_view head) {
  return head.size() > 2 && (head[0] == 1 || head[0] == 2) && head[1] == 0 && head[2] >= '0';
}

// The first character that is not a byte-order mark or white space.
char first_visible(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  const size_t position = head.find_first_not_of(" \t\r\n");
  return position == std::string_view::npos ? ' ' : head[position];
}

struct Description {
  std::string_view what, remedy;
};

Description describe(FileKind kind) {
  constexpr std::string_view kOrder = "give the program first and the weights second";
  switch (kind) {
    case FileKind::kProgramDesc:
      return {"a Paddle program", kOrder};
    case FileKind::kJson:
      return {"JSON, such as a Paddle 3 program or a server's error message", kOrder};
    case FileKind::kAnakin:
      return {"an Anakin model", "it holds its own weights, so give it alone, as the program"};
    case FileKind::kWeights:
      return {"a weights file", kOrder};
    case FileKind::kEmpty:
      return {"empty, or starts with nothing but zeros", "copy or download it again"};
    case FileKind::kLfsPointer:
      return {"a Git LFS pointer", "run `git lfs pull`, or download the file itself"};
    case FileKind::kWebPage:
      return {"an HTML or XML page", "download the file itself, from its raw or download link"};
    case FileKind::kTar:
      return {"a tar archive", "unpack it with `tar xf` and give the folder"};
    case FileKind::kCompressed:
      return {"a compressed archive", "unpack it and give the folder"};
    case FileKind::kPickle:
      return {
          "a Python pickle, such as a training checkpoint (.pdparams) or a .pdiparams.info",
          "export the model with paddle.jit.save, and give the program and the .pdiparams that it writes"};
    case FileKind::kPaddleLite:
      return {"a Paddle Lite model (.nb)", "give the Paddle model that it was converted from"};
    case FileKind::kOnnx:
      return {"an ONNX model",
              "give the Paddle model that it was converted from, or run it with an ONNX engine"};
    case FileKind::kUtf16:
      return {"text in UTF-16", "use the file as Paddle wrote it, or save it as UTF-8"};
    case FileKind::kUnknown:
      break;
  }
  return {"of an unknown kind", "check the path, and that the file is neither damaged nor encrypted"};
}

}  // namespace

FileKind file_kind(std::string_view head) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> magics) {
    return std::ranges::any_of(magics, [&](std::string_view magic) { return head.starts_with(magic); });
  };
  // A download that reserved its room and then stopped leaves zeros. A tensor record starts with only 16.
  if (head.empty() || head.starts_with(std::string(20, '\0'))) return FileKind::kEmpty;
  if (head.starts_with("\0\0\0\0"sv)) return FileKind::kWeights;
  if (is_program_desc(head)) return FileKind::kProgramDesc;
  if (is_anakin(head)) return FileKind::kAnakin;
  if (has_at(head, 257, "ustar")) return FileKind::kTar;
  if (first_visible(head) == '{') return FileKind::kJson;
  if (first_visible(head) == '<') return FileKind::kWebPage;
  if (head.starts_with("version https://git-lfs")) return FileKind::kLfsPointer;
  if (starts_with_any(
          {"\x1f\x8b", "PK\x03\x04", "BZh", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!"})) {
    return FileKind::kCompressed;
  }
  if (starts_with_any({"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"})) return FileKind::kPickle;
  if (starts_with_any({"\xff\xfe", "\xfe\xff"})) return FileKind::kUtf16;
  if (is_paddle_lite(head)) return FileKind::kPaddleLite;
  if (is_onnx(head)) return FileKind::kOnnx;
  return FileKind::kUnknown;
}

void refuse_file(FileKind kind, std::string_view wanted) {
  const Description description = describe(kind);
  fail("this should be {}, but it is {}; {}", wanted, description.what, description.remedy);
}

}  // namespace oarlock
