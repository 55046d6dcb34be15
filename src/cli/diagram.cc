#include "cli/diagram.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"

namespace oarlock {
namespace {

constexpr size_t kLineLength = 44;
constexpr size_t kMostInBox = 12;

// For Graphviz's HTML-like labels, and for its quoted strings, where entities also hold.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == '\\') {
      result += ' ';
    } else if (std::string_view("&<>\"[]").find(letter) != std::string_view::npos) {
      result += format("&#{};", static_cast<int>(letter));
    } else {
      result += letter;
    }
  }
  return result;
}

}  // namespace

size_t Diagram::add(Item item) {
  items_.push_back(std::move(item));
  group_of_.push_back(open_group_);
  return items_.size() - 1;
}

void Diagram::open_group(std::string title) {
  groups_.push_back({std::move(title), open_group_});
  open_group_ = groups_.size() - 1;
}

void Diagram::close_group() { open_group_ = groups_[open_group_].parent; }

// A box grows for as long as only its last item is read from outside it.
std::vector<Diagram::Box> Diagram::gather_boxes() const {
  std::vector<std::set<size_t>> readers(items_.size());
  for (size_t i = 0; i < items_.size(); ++i) {
    for (const size_t source : items_[i].sources) readers[source].insert(i);
  }
  std::vector<bool> is_placed(items_.size());
  std::vector<Box> boxes;
  for (size_t first = 0; first < items_.size(); ++first) {
    if (is_placed[first]) continue;
    Box box{first};
    size_t closed = 1;
    std::set<size_t> waiting = readers[first];
    while (items_[first].kind != kPort && !waiting.empty() && box.size() < kMostInBox) {
      const size_t next = waiting.extract(waiting.begin()).value();
      const auto is_inside = [&](size_t source) { return std::ranges::count(box, source) != 0; };
      if (items_[next].kind != kLight || group_of_[next] != group_of_[first] ||
          !std::ranges::all_of(items_[next].sources, is_inside)) {
        break;
      }
      box.push_back(next);
      if (waiting.empty()) closed = box.size();
      waiting.insert(readers[next].begin(), readers[next].end());
    }
    box.resize(closed);
    for (const size_t item : box) is_placed[item] = true;
    boxes.push_back(std::move(box));
  }
  return boxes;
}

std::string Diagram::box_to_dot(const Box& box) const {
  constexpr std::array kColours{"#d9ead3", "#cfe2f3", "#fff2cc", "#f3f3f3", "#e4d7f5", "#f4a6a0"};
  const Item& head = items_[box.front()];
  std::vector<std::string> lines;
  std::vector<std::string> origins{escaped(head.origin)};
  for (const size_t item : std::span(box).subspan(1)) {
    const std::string& title = items_[item].title;
    if (!lines.empty()) lines.back() += ", ";
    if (lines.empty() || lines.back().size() + title.size() > kLineLength) lines.emplace_back();
    lines.back() += title;
    if (origins.back() != escaped(items_[item].origin)) origins.push_back(escaped(items_[item].origin));
  }
  std::string label = format("<b>{} </b>", escaped(head.title));
  for (const std::string& line : lines) label += "<br/>" + escaped(line);
  if (const std::string& result = items_[box.back()].result; !result.empty()) {
    label += format(R"(<br/><font color="#555555" point-size="9">{}</font>)", escaped(result));
  }
  return format("n{} [label=<{}> fillcolor=\"{}\" tooltip=\"{}\"]\n", box.front(), label, kColours[head.kind],
                join(origins, "&#10;"));
}

std::string Diagram::group_to_dot(size_t group, const std::vector<Box>& boxes) const {
  std::string text;
  for (const Box& box : boxes) {
    if (group_of_[box.front()] == group) text += box_to_dot(box);
  }
  for (size_t inner = group + 1; inner < groups_.size(); ++inner) {
    if (groups_[inner].parent != group) continue;
    text += format("subgraph cluster{} {{\nlabel=\"{}\"\n{}}}\n", inner, escaped(groups_[inner].title),
                   group_to_dot(inner, boxes));
  }
  return text;
}

std::string Diagram::to_dot() const {
  const std::vector<Box> boxes = gather_boxes();
  std::vector<size_t> head_of(items_.size());
  std::string edges;
  for (const Box& box : boxes) {
    for (const size_t item : box) head_of[item] = box.front();
  }
  for (const Box& box : boxes) {
    std::set<size_t> heads;
    for (const size_t source : items_[box.front()].sources) heads.insert(head_of[source]);
    for (const size_t head : heads) edges += format("n{} -> n{}\n", head, box.front());
  }
  return format(
      "digraph model {{\n"
      "graph [ranksep=0.22 nodesep=0.25 fontname=Helvetica style=rounded color=\"#999999\" labeljust=l]\n"
      "node [shape=box style=\"rounded,filled\" color=\"#888888\" fontname=Helvetica fontsize=10 height=0.3 "
      "margin=\"0.14,0.04\"]\n"
      "edge [color=\"#555555\" arrowsize=0.6]\n{}{}}}\n",
      group_to_dot(0, boxes), edges);
}

}  // namespace oarlock
