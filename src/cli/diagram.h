// A diagram of operators. To keep a large model readable, a run of light operators shares the box of the one
// before it.
#pragma once

#include <string>
#include <vector>

namespace oarlock {

class Diagram {
 public:
  enum Kind : uint8_t { kPort, kProduct, kHeavy, kLight, kControl, kUnsupported };

  struct Item {
    Kind kind;
    std::string title;
    std::string result;  // Its type and shape.
    std::string origin;
    std::vector<size_t> sources;
  };

  size_t add(Item item);

  // The items added until the matching `close_group` are framed together.
  void open_group(std::string title);
  void close_group();

  std::string to_dot() const;

 private:
  struct Group {
    std::string title;
    size_t parent;
  };
  using Box = std::vector<size_t>;

  std::vector<Box> gather_boxes() const;
  std::string box_to_dot(const Box& box) const;
  std::string group_to_dot(size_t group, const std::vector<Box>& boxes) const;

  std::vector<Item> items_;
  std::vector<size_t> group_of_;
  std::vector<Group> groups_{{"", 0}};
  size_t open_group_ = 0;
};

}  // namespace oarlock
